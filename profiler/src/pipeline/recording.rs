//! The result of one window of sampling.

use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use profiler_common::wait::MAX_THREADS;

use super::analysis::AnalyzedWindow;
use super::queue;
use super::tracker::WaitLosses;
use crate::memory::MemoryReport;
use crate::profile::{MAX_LOGGED_SAMPLES, Mode, Note, Profile, Verdict};
use crate::repair::RepairReport;
use crate::runtime::FoundRuntime;
use crate::sampler::{Counts, MAX_DESCENDANTS};
use crate::sys::clock::Time;
use crate::sys::panics;
use crate::sys::usage::Usage;

pub struct Recording {
    pub profile: Profile,
    pub counts: Counts,
    pub symbolizer_usage: Usage,
    pub runtimes: Vec<FoundRuntime>,
    /// The most kernel memory that the tables of `--repair` have taken.
    pub table_bytes: u64,
}

/// A closed window, which the analysis thread may still be working on.
pub struct PendingRecording {
    pub(super) analyzed: mpsc::Receiver<AnalyzedWindow>,
    pub(super) stats: WindowStats,
}

pub(super) struct WindowStats {
    pub counts: Counts,
    pub mode: Mode,
    pub memory: Option<MemoryReport>,
    pub wait_losses: WaitLosses,
    /// The longest time that one reading of asyncio tasks stands for.
    pub oldest_tasks: Duration,
    pub frequency_hz: u32,
    pub time: Range<Time>,
    /// The kernel cannot run repair, whether or not that was asked for.
    pub lacks_repair: bool,
    pub missing_features: Vec<Note>,
    pub tables: RepairReport,
}

impl PendingRecording {
    pub fn wait(self) -> Result<Recording> {
        let AnalyzedWindow { mut profile, symbolizer_usage, runtimes } =
            self.analyzed.recv().context(queue::FAILED)?;
        let mut stats = self.stats;
        if let Some(MemoryReport { heap, notes }) = stats.memory.take() {
            // What a lost sample has cost is known in bytes, and has a note of its own.
            (stats.frequency_hz, stats.counts.ring_full) = (0, 0);
            profile.heap = heap;
            for (note, count) in notes {
                if count == 0 { profile.add_note(note) } else { profile.count_note(note, count) }
            }
        }
        profile.lost = stats.counts.lost();
        (profile.mode, profile.frequency_hz) = (stats.mode, stats.frequency_hz);
        profile.duration = stats.time.end.since(stats.time.start);
        profile.set_start(stats.time.start);
        stats.note_losses(&mut profile);
        let notes = (stats.missing_features.into_iter().chain(stats.tables.notes))
            .chain(panics::failed_thread().map(|thread| Note::ThreadFailed { thread }));
        notes.for_each(|note| profile.add_note(note));
        Ok(Recording {
            profile,
            counts: stats.counts,
            symbolizer_usage,
            runtimes,
            table_bytes: stats.tables.peak_bytes,
        })
    }
}

impl WindowStats {
    fn note_losses(&self, profile: &mut Profile) {
        let counts = &self.counts;
        profile.count_note(Note::SamplesLost, counts.lost() - counts.overrun);
        profile.count_note(Note::Throttled, counts.throttles);
        profile.count_note(
            Note::ThreadsUnfollowed { limit: MAX_DESCENDANTS },
            counts.unfollowed_tasks,
        );
        profile.count_note(Note::TasksDropped, counts.dropped_tasks);
        profile.count_note(
            Note::WaitsLeftOut { limit: MAX_THREADS },
            self.wait_losses.threads_left_out,
        );
        let is_broken = |verdict| verdict > Verdict::Unverified;
        let notes = [
            // This note keeps every reader of the profile from advising repair.
            (
                self.lacks_repair && profile.entries().any(|it| is_broken(it.stack.verdict)),
                Note::NoRepair,
            ),
            (counts.cpus_added > 0, Note::CpuCameOnline),
            (counts.shortened > 0, Note::WalksShortened),
            // One slow walk can delay a tick, however cheap the others are.
            (counts.overrun * 100 > profile.samples(), Note::TicksMissed),
            (self.wait_losses.stackless * 100 > profile.samples(), Note::WaitsWithoutStack),
            (self.oldest_tasks > Duration::from_secs(1), Note::FewTaskReadings),
            (profile.omitted_from_log() > 0, Note::SampleLogFull { limit: MAX_LOGGED_SAMPLES }),
        ];
        notes.into_iter().filter(|&(holds, _)| holds).for_each(|(_, note)| profile.add_note(note));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Audience, golden};

    #[test]
    fn a_rare_missed_tick_is_not_blamed_on_slow_walks() {
        let has_note = |overrun| {
            let profiles = golden::profiles().into_values();
            let mut profile = profiles.max_by_key(Profile::samples).unwrap();
            profile.scale_to(100 * profile.frequency_hz);
            let stats = WindowStats {
                counts: Counts { overrun, ..Counts::default() },
                mode: Mode::Cpu,
                memory: None,
                wait_losses: WaitLosses::default(),
                oldest_tasks: Duration::ZERO,
                frequency_hz: profile.frequency_hz,
                time: Time(0)..Time(1),
                lacks_repair: false,
                missing_features: Vec::new(),
                tables: RepairReport::default(),
            };
            stats.note_losses(&mut profile);
            profile.note_texts(Audience::Command).concat().contains("ticks were missed")
        };
        assert_eq!([1, 1_000_000].map(has_note), [false, true]);
    }
}
