//! The parked goroutines of a process, read while it runs.
//!
//! ```text
//! allgs -> g: status, wait reason, saved registers -> stack
//! ```
//!
//! A round takes the goroutines in small batches, and first reads a batch's records. Most goroutines
//! of a large program have not run since the round before, and one copy of the stack shows that
//! nothing has changed. Every other goroutine is sampled by the [`Copies`] that follow.

mod copies;
mod list;
mod reasons;
mod record;
mod traceback;

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use indexmap::IndexMap;

use self::copies::{Copies, Reading, used_stack};
pub use self::list::{Candidates, GoroutineList};
use self::reasons::Wait;
use self::record::{RECORD_BYTES, Record};
pub use self::traceback::Traceback;
use super::table::GoTable;
use crate::runtime::interface::{TaskRound, TaskStack};
use crate::sys::budget::Charge;
use crate::sys::remote_memory::RemoteMemory;
use crate::sys::remote_ranges::{CopyId, RemoteRanges};

const MAX_GOROUTINES: u64 = 1 << 20;
/// The limit on a process's distinct stacks.
const MAX_STACKS_BYTES: usize = 16 << 20;
/// How many entries of the list are read at once.
const LIST_CHUNK: u64 = 4096;
/// A goroutine that ends between a batch's records and its copies is dropped, so a batch is short.
const BATCH_GOROUTINES: usize = 32;
/// Copies are made as soon as this many bytes have been asked for.
const BATCH_BYTES: usize = 256 << 10;
const COPIES: usize = 2;
/// The record of a coroutine does not show that it has run, so only the stacks can.
const COROUTINE_COPIES: usize = 8;

/// The goroutines of one process, from round to round.
pub struct Goroutines {
    list: GoroutineList,
    traceback: Traceback,
    /// Each distinct stack of recent rounds, with the number of goroutines that have it in this one.
    stacks: IndexMap<TaskStack, u32, RandomState>,
    stacks_bytes: usize,
    /// By a goroutine's place in the list, what it was last proved to be.
    proved: Vec<Option<Proved>>,
    hasher: RandomState,
    charge: Charge,
}

#[derive(Clone, Copy)]
struct Proved {
    record_hash: u64,
    stack_hash: u64,
    /// The index in [`Goroutines::stacks`].
    stack: u32,
}

/// What one round works with.
struct Round<'a> {
    memory: RemoteMemory,
    table: &'a GoTable,
    ranges: RemoteRanges,
    asked: Vec<(Listed, Asked)>,
    dropped: u64,
}

/// A goroutine, as the start of its batch has found it.
struct Listed {
    index: usize,
    address: u64,
    record: Record,
}

enum Asked {
    /// The record is as it was, so the stack should be too.
    Renewal(Proved, CopyId),
    Proof(Copies),
}

impl Goroutines {
    pub fn new(list: GoroutineList, traceback: Traceback) -> Self {
        Self {
            list,
            traceback,
            stacks: IndexMap::default(),
            stacks_bytes: 0,
            proved: Vec::new(),
            hasher: RandomState::default(),
            charge: Charge::default(),
        }
    }

    /// None if the process's memory cannot be read.
    pub fn read(&mut self, memory: RemoteMemory, table: &GoTable) -> Option<TaskRound> {
        let listed = self.list.length(memory)?;
        let length = listed.min(MAX_GOROUTINES);
        let mut round = Round {
            memory,
            table,
            ranges: RemoteRanges::default(),
            asked: Vec::new(),
            dropped: (listed - length).min(u32::MAX.into()),
        };
        // Without room to remember them, goroutines are proved anew in each round.
        let more = (length as usize).saturating_sub(self.proved.len());
        if self.has_room(more * size_of::<Option<Proved>>()) {
            self.proved.reserve_exact(more);
            self.proved.resize(length as usize, None);
        }
        for start in (0..length).step_by(LIST_CHUNK as usize) {
            let addresses = self.list.entries(memory, start..length.min(start + LIST_CHUNK));
            let firsts = (start as usize..).step_by(BATCH_GOROUTINES);
            for (batch, first) in addresses.unwrap_or_default().chunks(BATCH_GOROUTINES).zip(firsts)
            {
                self.read_batch(batch, first, &mut round);
            }
        }
        Some(self.end_round(round.dropped))
    }

    /// `first` is the place of the batch in the list.
    fn read_batch(&mut self, addresses: &[u64], first: usize, round: &mut Round<'_>) {
        let ask = |&at: &u64| round.ranges.add_nearby(at..at.saturating_add(RECORD_BYTES));
        let copies = Vec::from_iter(addresses.iter().map(ask));
        round.ranges.read(round.memory);
        let living =
            addresses.iter().zip(copies).zip(first..).filter_map(|((&address, copy), index)| {
                Some(Listed {
                    index,
                    address,
                    record: self.list.layout.parse(address, &round.ranges[copy])?,
                })
            });
        let living = Vec::from_iter(living);
        round.ranges.clear();
        let unproved = self.sample(living, round);
        round.dropped += self.sample(unproved, round).len() as u64;
    }

    /// Counts the stacks of the goroutines. Returns those that take a further try.
    fn sample(&mut self, goroutines: Vec<Listed>, round: &mut Round<'_>) -> Vec<Listed> {
        let mut unproved = Vec::new();
        for listed in goroutines {
            let Listed { index, address, ref record } = listed;
            let proved = self.proved.get(index).copied().flatten();
            let proved = proved.filter(|it| it.record_hash == self.hasher.hash_one(record));
            let asked = match proved.zip(used_stack(record)) {
                Some((proved, stack)) => Asked::Renewal(proved, round.ranges.add(stack)),
                None => {
                    let times = self.copies_needed(record);
                    Asked::Proof(Copies::ask(&mut round.ranges, address, record, times))
                }
            };
            round.asked.push((listed, asked));
            if round.ranges.wanted_bytes() >= BATCH_BYTES {
                self.settle(round, &mut unproved);
            }
        }
        self.settle(round, &mut unproved);
        unproved
    }

    /// Reads and judges all that has been asked for.
    fn settle(&mut self, round: &mut Round<'_>, unproved: &mut Vec<Listed>) {
        round.ranges.read(round.memory);
        for (listed, asked) in round.asked.drain(..) {
            let index = listed.index;
            let mut proved = None;
            match asked {
                Asked::Renewal(earlier, stack)
                    if earlier.stack_hash == self.hasher.hash_one(&round.ranges[stack]) =>
                {
                    proved = Some(earlier);
                }
                Asked::Renewal(..) => unproved.push(listed),
                Asked::Proof(copies) => match copies.judge(&round.ranges, self.list.layout) {
                    Reading::Parked { record, .. }
                        if copies.times() < self.copies_needed(&record) =>
                    {
                        unproved.push(Listed { record, ..listed });
                    }
                    Reading::Parked { record, stack } => {
                        proved = self.walk(round.table, &record, stack);
                        round.dropped += u64::from(proved.is_none());
                    }
                    Reading::Changed => round.dropped += 1,
                    Reading::Ended => round.dropped += u64::from(listed.record.parked().is_some()),
                    Reading::OnThread => {}
                },
            }
            if let Some(Proved { stack, .. }) = proved {
                self.stacks[stack as usize] += 1;
            }
            if let Some(remembered) = self.proved.get_mut(index) {
                *remembered = proved;
            }
        }
        round.ranges.clear();
    }

    fn copies_needed(&self, record: &Record) -> usize {
        match record.parked().map(|parked| self.list.reasons.wait(parked)) {
            Some(Wait::Coroutine) => COROUTINE_COPIES,
            _ => COPIES,
        }
    }

    /// None if there is no room for another distinct stack.
    fn walk(&mut self, table: &GoTable, record: &Record, stack: &[u8]) -> Option<Proved> {
        let steps = self.traceback.walk(table, record, stack);
        let wait = self.list.reasons.wait(record.parked()?);
        let reason = wait.reason(|| self.traceback.waiter(table, &steps));
        let found = TaskStack::native(steps.into(), reason);
        let index = self.stacks.get_index_of(&found).or_else(|| {
            let bytes = 2 * size_of_val(&found) + found.heap_bytes();
            (self.stacks_bytes + bytes <= MAX_STACKS_BYTES && self.has_room(bytes)).then_some(())?;
            self.stacks_bytes += bytes;
            Some(self.stacks.insert_full(found, 0).0)
        })?;
        let (record_hash, stack_hash) = (self.hasher.hash_one(record), self.hasher.hash_one(stack));
        Some(Proved { record_hash, stack_hash, stack: index as u32 })
    }

    fn end_round(&mut self, dropped: u64) -> TaskRound {
        let seen = self.stacks.iter_mut().filter(|(_, count)| **count > 0);
        let stacks = seen.map(|(stack, count)| (stack.clone(), std::mem::take(count)));
        let round = TaskRound { stacks: stacks.collect(), changed: dropped };
        // Stacks that no goroutine has any longer must not crowd out new ones.
        let needed_bytes = round.stacks.keys().map(|it| 2 * size_of_val(it) + it.heap_bytes());
        if self.stacks_bytes - needed_bytes.sum::<usize>() > MAX_STACKS_BYTES / 16 {
            (self.stacks, self.stacks_bytes) = Default::default();
            self.proved.fill(None);
        }
        round
    }

    /// Charges all that is held, and that many bytes more.
    fn has_room(&mut self, more_bytes: usize) -> bool {
        let held = self.stacks_bytes + size_of_val(&*self.proved) + self.traceback.bytes();
        self.charge.resize((held + more_bytes) as u64).is_ok()
    }
}
