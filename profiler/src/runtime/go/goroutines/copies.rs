//! Copies the stack of a goroutine that nothing holds still.
//!
//! One system call copies, within microseconds: record, stack, record, stack, record. The record
//! changes when the goroutine runs, when it has run and parked again, and before its old stack is
//! freed. The counter that shows the second is a single byte, so the stacks must agree as well.

use std::ops::Range;

use super::record::{RECORD_BYTES, Record, RecordLayout};
use crate::sys::remote_ranges::{CopyId, RemoteRanges};

/// Frames that are further from the stack pointer than this are too deep.
const MAX_STACK_BYTES: u64 = 256 << 10;
/// By the time of the copy, a goroutine that was parked may have parked this much deeper.
const SLACK_BYTES: u64 = 4 << 10;
/// The stack pointer of a running goroutine is not known, so this much of its stack is copied.
const RUNNING_STACK_BYTES: u64 = 64 << 10;

/// The copies of one goroutine that have been asked for.
pub struct Copies {
    address: u64,
    stack: Range<u64>,
    first_record: CopyId,
    /// Each copy of the stack, with the copy of the record that follows it.
    pairs: Vec<[CopyId; 2]>,
}

pub enum Reading<'a> {
    /// `stack` holds [`used_stack`].
    Parked {
        record: Record,
        stack: &'a [u8],
    },
    OnThread,
    Ended,
    Changed,
}

impl Copies {
    /// `recent` is the record at `address` as it was a moment ago.
    pub fn ask(ranges: &mut RemoteRanges, address: u64, recent: &Record, times: usize) -> Self {
        let Range { start: bottom, end: top } = recent.stack;
        let stack = match used_stack(recent).filter(|_| recent.parked().is_some()) {
            Some(used) => used.start.saturating_sub(SLACK_BYTES).max(bottom)..used.end,
            None => top.saturating_sub(RUNNING_STACK_BYTES).max(bottom)..top,
        };
        let record = || address..address.saturating_add(RECORD_BYTES);
        let first_record = ranges.add(record());
        let pairs = (0..times).map(|_| [ranges.add(stack.clone()), ranges.add(record())]).collect();
        Self { address, stack, first_record, pairs }
    }

    /// Whether the copies prove the stack. `ranges` have been read.
    pub fn judge<'a>(&self, ranges: &'a RemoteRanges, layout: RecordLayout) -> Reading<'a> {
        let record_in = |copy: CopyId| layout.parse(self.address, &ranges[copy]);
        let Some(record) = record_in(self.first_record) else { return Reading::Ended };
        if record.parked().is_none() {
            return Reading::OnThread;
        }
        let agreed = || {
            let used = used_stack(&record)?;
            let start = used.start.checked_sub(self.stack.start)? as usize;
            let stack_in =
                |copy: CopyId| ranges[copy].get(start..)?.get(..(used.end - used.start) as usize);
            let first = stack_in(self.pairs.first()?[0])?;
            let agrees = |&[stack, after]: &[CopyId; 2]| {
                stack_in(stack) == Some(first) && record_in(after).as_ref() == Some(&record)
            };
            self.pairs.iter().all(agrees).then_some(first)
        };
        agreed().map_or(Reading::Changed, |stack| Reading::Parked { record, stack })
    }

    pub fn times(&self) -> usize {
        self.pairs.len()
    }
}

/// The part of a parked goroutine's stack that is walked. None while the stack is being moved.
pub fn used_stack(record: &Record) -> Option<Range<u64>> {
    let start = record.stack_pointer;
    let end = record.stack.end.min(start.saturating_add(MAX_STACK_BYTES));
    record.stack.contains(&start).then_some(start..end)
}
