//! Follows one memory recording from its first poll to its totals.

use std::mem;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;
use profiler_common::allocation::{AllocationId, BYTES_PER_SAMPLE, BlockKey, MAX_BLOCKS};
use profiler_common::unwind::ADDRESS_MASK;

use super::ledger::{FirstSample, Ledger};
use super::live_chart::LiveChart;
use super::members::{BlockState, LAST_MOMENTS, Members};
use super::probes::Probes;
use super::slowdown::{Reading, Slowdown};
use crate::address::{RuntimeAddress, StackEntry};
use crate::process::{FileCache, Location, Snapshot};
use crate::profile::{Heap, HeapTotals, Note};
use crate::resolve::Batch;
use crate::runtime::{Runtimes, code_objects};
use crate::sampler::{AllocationMaps, SiteBytes, Uprobes};
use crate::sys::clock::Time;
use crate::text::is_shared_library;

/// A sample that is newer than this may be of a call that has yet to return.
const CALL_NS: u64 = 2_000_000_000;
/// A look at all blocks, or at a runtime's profile, is followed by this many times as long without one.
const REST: u32 = 20;
/// Less unattributed growth than this, or than a quarter of it all, gets no note.
const NOTABLE_BYTES: u64 = 4 << 20;

pub struct MemoryRecorder {
    maps: AllocationMaps,
    runtimes: Runtimes,
    ledger: Ledger,
    members: Members,
    slowdown: Slowdown,
    /// Whether each file is an allocator's library.
    allocators: FileCache<bool>,
    notes: mpsc::Receiver<Note>,
    first_poll: Option<Time>,
    next_look: Time,
    /// The bytes that the agent has taken out of the table.
    removed_bytes: u64,
    /// The bytes of the blocks that may have been freed unseen.
    unknown_bytes: u64,
    /// The bytes of the stacks that have left the ledger early.
    passed_on_bytes: u64,
    chart: LiveChart,
}

pub struct MemoryReport {
    pub heap: Heap,
    /// Each note has its count, which is zero for one that counts nothing.
    pub notes: Vec<(Note, u64)>,
}

impl MemoryRecorder {
    pub fn new(
        uprobes: Uprobes,
        maps: AllocationMaps,
        runtimes: Runtimes,
    ) -> Result<(Self, Probes)> {
        let (sender, notes) = mpsc::channel();
        let recorder = Self {
            maps,
            runtimes,
            ledger: Ledger::default(),
            members: Members::default(),
            slowdown: Slowdown::default(),
            allocators: FileCache::default(),
            notes,
            first_poll: None,
            next_look: Time::default(),
            removed_bytes: 0,
            unknown_bytes: 0,
            passed_on_bytes: 0,
            chart: LiveChart::default(),
        };
        Ok((recorder, Probes::new(uprobes, sender)?))
    }

    /// `process` is None once it has exited.
    pub fn update(&mut self, pid: u32, process: Option<&Arc<Snapshot>>) {
        self.members.update(pid, process, &self.runtimes);
    }

    /// In percent, over the last few seconds.
    pub fn slowdown(&self) -> f64 {
        self.slowdown.lately()
    }

    pub fn live_bytes(&self) -> u64 {
        self.chart.peak_of_last(Duration::ZERO)
    }

    /// Takes the samples out of each poll's batch, and puts in those that are ready to be named.
    /// Returns the processes that need new probes.
    pub fn absorb(&mut self, batch: &mut Batch) -> Result<Vec<Arc<Snapshot>>> {
        for site in mem::take(&mut batch.samples) {
            if !self.makes_arena(&site) {
                self.ledger.add(site);
            }
        }
        self.maps.take_remappings().for_each(|it| self.ledger.remap(it));
        let now = Time::now();
        let may_look = now >= self.next_look;
        let unprobed = self.members.read(now, may_look);
        if may_look && (self.members.has_stale_blocks || self.ledger.has_grown()) {
            let live = self.live_blocks();
            batch.samples =
                self.ledger.retain(|id| live.contains_key(id) || id[0] + CALL_NS > now.0);
            self.passed_on_bytes += sum(&batch.samples).allocated;
        }
        if may_look {
            self.next_look = Time(now.0 + (Time::now().since(now) * REST).as_nanos() as u64);
        }
        if code_objects::is_expiry(batch.epoch) {
            batch.waiting_code = self.ledger.code_in_use();
        }
        self.note_levels(now)?;
        Ok(unprobed)
    }

    /// Comes once the probes have stopped. The batch has every stack.
    pub fn finish(mut self, mut batch: Batch) -> Result<(Batch, MemoryReport)> {
        self.members.read(Time::now(), true);
        self.members.end();
        let (mut live, counts) = (self.live_blocks(), self.maps.counts()?);
        let in_doubt = live.extract_if(|&id, _| self.ledger.may_be_freed_unseen(id));
        let in_doubt = in_doubt.map(|(_, bytes)| bytes).sum();
        let without_stack;
        batch.waiting_code = self.ledger.code_in_use();
        (batch.samples, without_stack) = mem::take(&mut self.ledger).close(live.into_iter());
        for member in self.members.iter() {
            let stacks = member.own_profile.iter().flat_map(|own| own.stacks(&member.process));
            batch.heap_stacks.extend(stacks);
        }

        let (totals, freed_at_exit) = self.totals(&batch, in_doubt + without_stack);
        let growth = totals.rss_end_bytes.saturating_sub(totals.rss_start_bytes);
        let if_notable =
            |bytes: u64| if bytes >= NOTABLE_BYTES.max(growth / 4) { bytes } else { 0 };
        let elsewhere = Note::MemoryElsewhere { runtime: self.main_runtime() };
        let counted = [
            (Note::FreedAtExit, if_notable(freed_at_exit)),
            (elsewhere, if_notable(totals.unattributed_bytes)),
            (Note::BlocksLeftOut { limit: MAX_BLOCKS }, counts.bytes_left_out),
            (Note::BlocksWithoutStack, without_stack),
            (Note::FreesUnseen, in_doubt),
            (Note::ProbesLost, self.unknown_bytes),
            (Note::RemappingsLost, counts.lost_remappings),
        ];
        let readings = || self.members.own_profiles().map(|it| &it.latest);
        let others = self.notes.try_iter().chain(readings().filter_map(|it| it.note.clone()));
        let notes =
            counted.into_iter().filter(|it| it.1 > 0).chain(others.map(|note| (note, 0))).collect();
        let bytes_per_sample = readings().map(|it| it.bytes_per_sample).max().unwrap_or(0);
        let heap = Heap {
            bytes_per_sample: bytes_per_sample.max(BYTES_PER_SAMPLE),
            totals: Some(totals),
            live_over_time: self.chart.0,
        };
        Ok((batch, MemoryReport { heap, notes }))
    }

    /// Also returns the bytes that a target which has exited has let go of in its last moments.
    /// The chart has `left_out` bytes that no stack has.
    fn totals(&self, batch: &Batch, left_out: u64) -> (HeapTotals, u64) {
        let (probed, members) = (sum(&batch.samples), &self.members);
        let own = batch.heap_stacks.iter().map(|it| it.bytes);
        let live_bytes = probed.live + own.clone().map(|it| it.live).sum::<u64>();
        let has_exited = members.have_exited();
        // The last look at the resident set was before the exit, so those bytes were still in it.
        let last_peak = if has_exited { self.chart.peak_of_last(LAST_MOMENTS) } else { 0 };
        let last_peak = last_peak.saturating_sub(left_out);
        let older: u64 = members.own_profiles().map(|it| it.at_start.live_bytes()).sum();
        let rss_start_bytes = members.iter().map(|it| it.rss.start).sum();
        let rss_end_bytes: u64 = members.iter().map(|it| it.rss.end).sum();
        let gained_bytes = live_bytes.max(last_peak).saturating_sub(older);
        let totals = HeapTotals {
            live_bytes,
            allocated_bytes: own.map(|it| it.allocated).sum::<u64>()
                + probed.allocated
                + self.passed_on_bytes,
            rss_start_bytes,
            rss_end_bytes,
            unattributed_bytes: rss_end_bytes.saturating_sub(rss_start_bytes + gained_bytes),
            gained_bytes,
            slowdown_percent: self.slowdown.overall(),
            has_exited,
        };
        (totals, last_peak.saturating_sub(live_bytes))
    }

    /// An allocator or a runtime maps an arena for whichever call finds the last one full, and then
    /// fills it for all. To give the arena to that call would be as wrong as to count page faults.
    fn makes_arena(&mut self, (sample, process): &FirstSample) -> bool {
        if sample.allocation.is_none_or(|it| it.is_mapping == 0) {
            return false;
        }
        let caller = sample.user.entries.get(1).map_or(0, |entry| entry & ADDRESS_MASK);
        let Location::Binary { file, binary, .. } =
            process.locate(StackEntry::ReturnAddress(RuntimeAddress(caller)))
        else {
            return true;
        };
        let is_allocator =
            || is_shared_library(&file.shown_path) && binary.elf.export_hashes().may_have("malloc");
        *self.allocators.get_or_insert_with(file, is_allocator)
            || self.runtimes.describe(process).iter().any(|runtime| runtime.file == file.shown_path)
    }

    /// The sampled blocks and mappings that are live. Clears the table of all else.
    fn live_blocks(&mut self) -> HashMap<AllocationId, u64> {
        self.members.has_stale_blocks = false;
        let (mut live, now) = (HashMap::default(), Time::now());
        for (key, block) in Vec::from_iter(self.maps.blocks()) {
            let is_noted = match key.pid {
                BlockKey::FAILED => Some(self.ledger.cancel(block.id)),
                BlockKey::FREED_UNSEEN => Some(self.ledger.note_unseen_free(block.id)),
                _ => None,
            };
            if let Some(is_noted) = is_noted {
                if is_noted || block.id[0] + CALL_NS < now.0 {
                    self.maps.remove(key);
                }
                continue;
            }
            match self.state_of(key.pid as u32, block.id) {
                BlockState::Live => drop(live.insert(block.id, block.bytes)),
                state if self.maps.remove(key) => {
                    self.removed_bytes += block.bytes;
                    self.unknown_bytes +=
                        if state == BlockState::Unknown { block.bytes } else { 0 };
                }
                _ => {}
            }
        }
        let has_lost_track = self.maps.counts().is_ok_and(|it| it.lost_remappings > 0);
        self.ledger.forget_mappings(|pid| has_lost_track || !self.members.has(pid));
        for (id, bytes) in self.ledger.mappings() {
            let pid = self.ledger.process_of(id).map_or(0, |it| it.key().pid);
            if self.state_of(pid, id) == BlockState::Live {
                *live.entry(id).or_default() += bytes;
            }
        }
        live
    }

    fn state_of(&self, pid: u32, id: AllocationId) -> BlockState {
        self.members.state_of(pid, self.ledger.process_of(id).map(Snapshot::key), Time(id[0]))
    }

    fn note_levels(&mut self, now: Time) -> Result<()> {
        let (elapsed, counts) =
            (now.since(*self.first_poll.get_or_insert(now)), self.maps.counts()?);
        self.slowdown.add(Reading { elapsed, cpu: self.members.cpu(), counts });
        let in_table =
            counts.live_bytes.wrapping_sub(self.removed_bytes).cast_signed().max(0).cast_unsigned();
        let mapped: u64 = self.ledger.mappings().map(|(_, bytes)| bytes).sum();
        let own: u64 = self.members.own_profiles().map(|it| it.latest.live_bytes()).sum();
        self.chart.add(elapsed, in_table + mapped + own);
        Ok(())
    }

    /// The runtime of the largest process, or else nothing.
    fn main_runtime(&self) -> String {
        let largest = self.members.iter().max_by_key(|it| it.rss.end);
        let runtimes = largest.map(|it| self.runtimes.describe(&it.process)).unwrap_or_default();
        runtimes.first().map_or_else(String::new, |runtime| runtime.name.into())
    }
}

fn sum(sites: &[FirstSample]) -> SiteBytes {
    let all = sites.iter().filter_map(|(sample, _)| sample.site_bytes);
    all.fold(SiteBytes::default(), |sum, it| SiteBytes {
        live: sum.live + it.live,
        allocated: sum.allocated.saturating_add(it.allocated),
    })
}
