//! Samples, and the profile that sums them. No I/O.

mod frame;
#[cfg(test)]
pub mod golden;
mod heap;
pub mod label;
mod label_sets;
pub mod language;
mod log;
mod merge;
mod notes;
mod rewrite;
mod sample;
mod stacks;
mod state;
mod thinning;
mod verdict;
mod window;
mod workload;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

pub use self::frame::{Blame, ByFrame, Frame, FrameId, JIT, Origin, Role, SourceLine, Unnamed};
pub use self::heap::{Heap, HeapTotals};
pub use self::label::{KnownLabel, Label, Labels};
use self::label_sets::LabelSets;
pub use self::language::Language;
pub use self::log::MAX_LOGGED_SAMPLES;
use self::log::SampleLog;
pub use self::merge::{Scale, View};
pub use self::notes::{Audience, Extent, Note, Notes, SourceMapFault};
pub use self::sample::{LabelsId, Sample, SampleKey, StackId};
pub use self::stacks::Stack;
use self::stacks::Stacks;
pub use self::state::{GOROUTINES, Mode, Reason, State, TASK_ROOTS, TASKS};
pub use self::thinning::{RARE_FUNCTIONS, RARE_STACKS, StackLimit};
pub use self::verdict::{Effect, Marker, Verdict};
pub use self::window::{Window, WindowKind};
#[cfg(any(test, feature = "fuzz"))]
pub use self::workload::workload_of;
use crate::sys::clock::Time;
use crate::text::printable;

#[derive(Default)]
pub struct Profile {
    frames: IndexSet<Frame, RandomState>,
    stacks: Stacks,
    label_sets: LabelSets,
    entries: IndexMap<SampleKey, u64, RandomState>,
    /// The single samples, which are only kept if an output needs them.
    log: Option<SampleLog>,
    pub mode: Mode,
    /// Samples that were taken but are in no stack.
    pub lost: u64,
    /// Zero if the frequency is not known, as for folded stacks.
    pub frequency_hz: u32,
    pub started: Option<SystemTime>,
    pub duration: Duration,
    /// How many runs of a launched command the profile holds, each from its start to its exit. Zero if
    /// it holds anything else.
    pub command_runs: u32,
    /// Whether one of those runs has ended with an error or by a signal.
    pub has_failed_run: bool,
    pub notes: Notes,
    pub heap: Heap,
}

/// The sum of the samples that have the same [`SampleKey`].
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub stack: Stack<'a>,
    pub labels: &'a Labels,
    pub pid: Option<u32>,
    pub state: State,
    /// In a memory profile, bytes.
    pub samples: u64,
}

impl Profile {
    /// An empty profile that also keeps each sample, for [`Self::logged_samples`].
    pub fn with_log() -> Self {
        Self { log: Some(SampleLog::default()), ..Self::default() }
    }

    pub fn intern(&mut self, frame: Frame) -> FrameId {
        FrameId(self.frames.insert_full(frame).0 as u32)
    }

    pub fn intern_stack(&mut self, stack: Stack<'_>) -> StackId {
        self.stacks.intern(stack)
    }

    pub fn intern_labels(&mut self, labels: &Labels) -> LabelsId {
        self.label_sets.intern(labels, &mut self.notes)
    }

    pub fn record(&mut self, sample: Sample) {
        let entry = self.add_to_entry(sample.key(), sample.weight.into());
        if let Some(log) = &mut self.log {
            log.push(&sample, entry);
        }
    }

    /// Adds samples of which only the sum is known, as in a file.
    pub fn add(&mut self, key: SampleKey, samples: u64) {
        self.add_to_entry(key, samples);
    }

    /// Says that the note holds for the whole profile. Adding it again changes nothing.
    pub fn add_note(&mut self, note: Note) {
        self.notes.add(note, Extent::default());
    }

    /// Adds to the note's count. Zero adds no note.
    pub fn count_note(&mut self, note: Note, count: u64) {
        if count > 0 {
            self.notes.add(note, Extent { count, ..Extent::default() });
        }
    }

    pub fn note_texts(&self, audience: Audience) -> Vec<String> {
        self.notes.texts(self.mode, self.duration, audience)
    }

    /// False if the kernel that the profile was recorded on is known not to run repair.
    pub fn can_be_repaired(&self) -> bool {
        !self.notes.has(&Note::NoRepair)
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize]
    }

    pub fn stack(&self, id: StackId) -> Stack<'_> {
        self.stacks.get(id)
    }

    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.frames.iter()
    }

    pub fn by_frame<'a, T>(&'a self, value: impl FnMut(&'a Frame) -> T) -> ByFrame<T> {
        ByFrame(self.frames.iter().map(value).collect())
    }

    /// The key of each label of each distinct set, so with repeats.
    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.label_sets.iter().flat_map(Labels::iter).map(|label| label.key)
    }

    pub fn frame_count(&self) -> usize {
        self.frames.len()
    }

    pub fn entry_count(&self) -> usize {
        self.entries.len()
    }

    pub fn process_name(&self, stack: Stack<'_>) -> &str {
        stack.frames.first().map_or("", |&id| &self.frame(id).name)
    }

    /// The [root](TASK_ROOTS) of a task's stack. None for a thread's.
    pub fn task_root(&self, stack: Stack<'_>) -> Option<&'static str> {
        let second = self.frame(*stack.frames.get(1)?);
        TASK_ROOTS.into_iter().find(|&root| second.role == Role::State && &*second.name == root)
    }

    /// The entries, in the order in which they were first added.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.entries.iter().map(|(key, &samples)| Entry {
            stack: self.stack(key.stack),
            labels: &self.label_sets[key.labels],
            pid: key.pid,
            state: key.state,
            samples,
        })
    }

    /// The frames of each entry from root to leaf, with its samples.
    pub fn stacks(&self) -> impl Iterator<Item = (impl DoubleEndedIterator<Item = &Frame>, u64)> {
        self.entries().map(|it| (it.stack.frames.iter().map(|&id| self.frame(id)), it.samples))
    }

    /// The samples in order of time. Empty unless the profile was made [with a log](Self::with_log).
    pub fn logged_samples(&self) -> impl Iterator<Item = Sample> {
        self.logged_entries().map(|(sample, _)| sample)
    }

    /// The logged samples, each with the index of the entry that counts it.
    pub fn logged_entries(&self) -> impl Iterator<Item = (Sample, usize)> {
        self.log.iter().flat_map(|log| log.samples(|entry| self.entries.keys()[entry]))
    }

    pub fn has_log(&self) -> bool {
        self.log.is_some()
    }

    /// Only a profile with a log keeps the name.
    pub fn name_thread(&mut self, pid: u32, tid: u32, name: &[u8]) {
        let names = self.log.as_mut().map(|log| &mut log.names);
        let is_new = |names: &&mut HashMap<_, Arc<str>>| {
            names.get(&[pid, tid]).is_none_or(|it| it.as_bytes() != name)
        };
        if let Some(names) = names.filter(is_new) {
            names.insert([pid, tid], printable(name).into());
        }
    }

    pub fn thread_name(&self, pid: u32, tid: u32) -> Option<&str> {
        self.log.as_ref()?.names.get(&[pid, tid]).map(|name| &**name)
    }

    pub fn set_start(&mut self, start: Time) {
        self.started = Some(start.on_wall_clock());
        self.log.iter_mut().for_each(|log| log.start = start);
    }

    /// How long after the start a logged sample's last period is.
    pub fn offset_of(&self, sample: &Sample) -> Duration {
        self.log.as_ref().map_or(Duration::ZERO, |log| sample.time.since(log.start))
    }

    /// The time that one sample stands for. Zero if the frequency is not known.
    pub fn period(&self) -> Duration {
        Duration::from_secs(1).checked_div(self.frequency_hz).unwrap_or_default()
    }

    /// How many samples are summed but not logged, because the log was full.
    pub fn omitted_from_log(&self) -> u64 {
        self.log.as_ref().map_or(0, |log| log.omitted)
    }

    pub fn samples(&self) -> u64 {
        self.entries.values().sum()
    }

    pub fn samples_with(&self, verdict: Verdict) -> u64 {
        self.entries().filter(|it| it.stack.verdict == verdict).map(|it| it.samples).sum()
    }

    pub fn samples_in(&self, state: State) -> u64 {
        self.entries.iter().filter(|(key, _)| key.state == state).map(|(_, samples)| samples).sum()
    }

    /// The entries that are not those of [tasks](Self::task_root).
    pub fn thread_entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.entries().filter(|entry| self.task_root(entry.stack).is_none())
    }

    /// The samples of threads alone. A task waits while its thread does something else.
    pub fn thread_samples(&self) -> u64 {
        self.thread_entries().map(|entry| entry.samples).sum()
    }

    /// As [`Self::samples_in`], but of threads alone.
    pub fn thread_samples_in(&self, state: State) -> u64 {
        self.thread_entries().filter(|it| it.state == state).map(|it| it.samples).sum()
    }

    pub fn has_tasks(&self) -> bool {
        self.entries().any(|entry| self.task_root(entry.stack).is_some())
    }

    /// Whether no sample is running. An off-CPU profile reads as wall-clock from folded stacks.
    pub fn only_waits(&self) -> bool {
        self.mode.has_waits() && self.samples_in(State::Running) == 0 && !self.lacks_states()
    }

    /// Whether some samples do not say if their thread ran or waited.
    pub fn lacks_states(&self) -> bool {
        self.entries.keys().any(|key| key.state == State::Unknown)
    }

    /// The average number of CPU cores in use. None if the profile does not say.
    pub fn cores(&self) -> Option<f64> {
        let is_known = self.mode != Mode::OffCpu && !self.lacks_states();
        self.threads_for(self.samples_in(State::Running)).filter(|_| is_known)
    }

    /// How many threads give that many samples. None without a duration and a frequency.
    pub fn threads_for(&self, samples: u64) -> Option<f64> {
        let periods = self.duration.as_secs_f64() * f64::from(self.frequency_hz);
        (periods > 0.0).then(|| samples as f64 / periods)
    }

    /// The percentage of samples that have every frame. Tasks can lower it but not raise it, as
    /// thousands of parked ones would hide that the threads' stacks are broken.
    pub fn percent_whole(&self) -> f64 {
        let is_whole = |entry: &Entry<'_>| entry.stack.verdict.is_whole();
        let of_all =
            percent(self.entries().filter(is_whole).map(|it| it.samples).sum(), self.samples());
        match self.thread_samples() {
            0 => of_all,
            all => of_all.min(percent(
                self.thread_entries().filter(is_whole).map(|it| it.samples).sum(),
                all,
            )),
        }
    }

    /// Drops all samples and notes. Frame ids stay valid.
    pub fn clear_samples(&mut self) {
        let log = self.log.as_ref().map(|_| SampleLog::default());
        *self = Self { frames: std::mem::take(&mut self.frames), log, ..Self::default() };
    }

    /// Drops all samples and all frames.
    pub fn clear(&mut self) {
        self.clear_samples();
        self.frames = IndexSet::default();
    }

    /// Returns the entry's index.
    fn add_to_entry(&mut self, key: SampleKey, samples: u64) -> usize {
        let entry = self.entries.entry(key);
        let index = entry.index();
        *entry.or_default() += samples;
        index
    }
}

pub fn percent(part: u64, total: u64) -> f64 {
    100.0 * part as f64 / total.max(1) as f64
}

#[cfg(test)]
mod tests;
