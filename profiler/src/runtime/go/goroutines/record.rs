//! The start of the runtime's `g`, which describes one goroutine.
//!
//! ```text
//!   0 stack.lo    8 stack.hi    48 m
//!  56 sched.sp   64 sched.pc    72 sched.g    88 or 96 sched.lr
//!     fields that come and go with the version
//!  +0 stktopsp  +16 status     +24 goid      +48 waitreason, flags and trackingSeq
//! ```

use std::ops::Range;

/// How much of a `g` is read.
pub const RECORD_BYTES: u64 = 256;
/// A goroutine's first frame is at most this far below the top of its stack.
pub const MAX_TOP_GAP: u64 = 64;

/// Where `stktopsp` may be. Go 1.18 to 1.27 have it at 128 or 136.
const TAIL_OFFSETS: Range<usize> = 112..184;
/// The collector adds this bit to the status while it scans the stack.
const SCANNED: u32 = 0x1000;
const RUNNABLE: u32 = 1;
const WAITING: u32 = 4;
const DEAD: u32 = 6;
const PREEMPTED: u32 = 9;
const LEAKED: u32 = 10;
const DEAD_EXTRA: u32 = 11;

/// The one offset of a `g` that differs between versions.
#[derive(Clone, Copy)]
pub struct RecordLayout {
    tail: usize,
}

/// Two equal records show that the goroutine has not run in between, short of a counter's wrapping.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Record {
    pub stack: Range<u64>,
    pub stack_pointer: u64,
    pub instruction_pointer: u64,
    /// One of these is arm64's link register, and the other is no code address.
    pub link_candidates: [u64; 2],
    /// Zero unless a thread has the goroutine.
    thread: u64,
    status: u32,
    id: u64,
    /// The wait reason, and among what follows a byte that counts how often the goroutine has stopped running.
    reason_and_counter: [u64; 3],
}

/// Why a goroutine is on no thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parked {
    Runnable,
    /// Holds the runtime's number for the reason.
    Waiting(u8),
}

impl RecordLayout {
    /// None unless exactly one layout fits most of `records`. A goroutine that is being set up fits none.
    pub fn of(records: &[Vec<u8>]) -> Option<Self> {
        let with_stack = Vec::from_iter(records.iter().filter(|bytes| word(bytes, 8) != 0));
        let fits = |tail: usize, bytes: &[u8]| {
            (1..=MAX_TOP_GAP).contains(&word(bytes, 8).wrapping_sub(word(bytes, tail)))
                && (1..=DEAD_EXTRA).contains(&(word(bytes, tail + 16) as u32 & !SCANNED))
                && (1..1 << 48).contains(&word(bytes, tail + 24))
        };
        let mut fitting = TAIL_OFFSETS.step_by(8).filter(|&tail| {
            2 * with_stack.iter().filter(|bytes| fits(tail, bytes)).count() > with_stack.len()
        });
        fitting.next().filter(|_| fitting.next().is_none()).map(|tail| Self { tail })
    }

    /// `bytes` were read at `address`. None if they are no `g`, or that of a goroutine that has ended.
    pub fn parse(self, address: u64, bytes: &[u8]) -> Option<Record> {
        let (at, tail) = (|offset| word(bytes, offset), self.tail);
        let status = at(tail + 16) as u32 & !SCANNED;
        (is_record(address, bytes) && !matches!(status, 0 | DEAD | DEAD_EXTRA)).then(|| Record {
            stack: at(0)..at(8),
            thread: at(48),
            stack_pointer: at(56),
            instruction_pointer: at(64),
            link_candidates: [at(88), at(96)],
            status,
            id: at(tail + 24),
            reason_and_counter: [48, 56, 64].map(|offset| at(tail + offset)),
        })
    }
}

impl Record {
    /// None if the goroutine is its thread's sample. The collector's workers "wait" while they run.
    pub fn parked(&self) -> Option<Parked> {
        match self.status {
            _ if self.thread != 0 => None,
            RUNNABLE | PREEMPTED => Some(Parked::Runnable),
            WAITING | LEAKED => Some(Parked::Waiting(self.reason_and_counter[0] as u8)),
            _ => None,
        }
    }
}

/// A `g` has its own address among its saved registers.
pub fn is_record(address: u64, bytes: &[u8]) -> bool {
    address != 0 && word(bytes, 72) == address
}

fn word(bytes: &[u8], offset: usize) -> u64 {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).map_or(0, |&word| u64::from_le_bytes(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDRESS: u64 = 0xc000_0100;

    fn bytes(tail: usize, status: u32, thread: u64) -> Vec<u8> {
        let mut words = [0_u64; RECORD_BYTES as usize / 8];
        [words[0], words[1], words[6], words[9]] = [0x1000, 0x1800, thread, ADDRESS];
        words[tail / 8..][..7].copy_from_slice(&[0x17e0, 0, status.into(), 5, 0, 0, 0x100 + 14]);
        bytemuck::cast_slice(&words).to_vec()
    }

    #[test]
    fn the_layout_is_that_which_the_records_bear_out() {
        for tail in [128, 136] {
            let records = [WAITING, RUNNABLE, 0].map(|status| bytes(tail, status, 0));
            assert_eq!(RecordLayout::of(&records).map(|it| it.tail), Some(tail));
        }
        assert!(RecordLayout::of(&[bytes(128, 77, 0)]).is_none());
        assert!(RecordLayout::of(&[]).is_none());
    }

    #[test]
    fn a_goroutine_that_a_thread_has_is_not_parked() {
        let layout = RecordLayout { tail: 128 };
        let parked = |status, thread| layout.parse(ADDRESS, &bytes(128, status, thread))?.parked();
        assert!(parked(WAITING | SCANNED, 0) == Some(Parked::Waiting(14)));
        assert!(parked(PREEMPTED, 0) == Some(Parked::Runnable));
        assert!([parked(WAITING, 8), parked(2, 8), parked(3, 8), parked(DEAD, 0)] == [None; 4]);
        assert!(layout.parse(ADDRESS + 8, &bytes(128, WAITING, 0)).is_none());
    }
}
