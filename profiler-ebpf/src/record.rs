//! A sample while it is being put together. It is too large for the 512-byte eBPF stack.

use core::hint::black_box;
use profiler_common::wait::WaitCause;

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use profiler_common::unwind::Cursor;
use profiler_common::{MAX_DEPTH, SHORT_WALK_FRAMES, SampleRecord, python, unwind};

use crate::maps::{SAMPLES, settings};

/// A runtime's frames are three words each, and leave less room for Python's.
const TAIL_WORDS: usize =
    size_of::<WaitCause>() / 8 + unwind::MAX_FRAMES + MAX_DEPTH + 2 * python::MAX_FRAMES;

/// Slots of the per-CPU maps that hold work in progress. A tick can interrupt the walk of a wait,
/// and either can interrupt the task iterator, but none of them interrupts itself.
pub const TICK_SLOT: u32 = 0;
pub const WAIT_SLOT: u32 = 1;
pub const ITERATOR_SLOT: u32 = 2;

#[map]
static SCRATCH: PerCpuArray<Record> = PerCpuArray::with_max_entries(1, 0);

#[repr(C)]
pub struct Record {
    pub sample: SampleRecord,
    tail: [u64; TAIL_WORDS],
    /// How much of `tail` is filled.
    pub words: u64,
    /// How many steps our own walkers have taken.
    pub steps: u64,
    /// The process whose unwind tables are used.
    pub tables_of: u64,
    /// See [`announce::prepare`](crate::announce::prepare).
    pub salt: u64,
    /// A bit for each [`Trouble`].
    pub troubles: u64,
    /// The entry of the outermost frame that our own walkers have found.
    pub last_entry: u64,
}

/// Why something is missing from the profile. [`explain`](crate::explain) has the words for each.
#[derive(Clone, Copy)]
pub enum Trouble {
    RingFull,
    OverBudget,
    NamesDropped,
    WaitDropped,
    Unfollowed,
    TooDeep,
    Shortened,
    NoFramePointer,
    RuleFailed,
    UnknownFrame,
    PythonChainBroken,
    PythonThreadUnproved,
}

impl Trouble {
    /// The bits of those that end a walk at [`Record::last_entry`].
    pub const AT_A_FRAME: u64 = 1 << Self::NoFramePointer as u32
        | 1 << Self::RuleFailed as u32
        | 1 << Self::UnknownFrame as u32;
}

impl Record {
    /// One without frames.
    #[inline(always)]
    pub fn begin(slot: u32) -> Option<&'static mut Self> {
        let record = Self::last(slot)?;
        (record.words, record.steps, record.sample.python.frames) = (0, 0, 0);
        record.troubles = 0;
        Some(record)
    }

    /// The record that was last begun in that slot.
    #[inline(always)]
    pub fn last(slot: u32) -> Option<&'static mut Self> {
        // SAFETY: the slot is this CPU's own, and the caller's alone.
        Some(unsafe { &mut *SCRATCH.get_ptr_mut(slot)? })
    }

    #[inline(always)]
    pub fn mark(&mut self, trouble: Trouble) {
        self.troubles |= 1 << trouble as u32;
    }

    /// Notes that a walk has taken as many frames as [`Self::frame_limit`] allows.
    #[inline(always)]
    pub fn mark_limit(&mut self) {
        let is_short = self.sample.flags & SampleRecord::SHORT_WALK != 0;
        self.mark(if is_short { Trouble::Shortened } else { Trouble::TooDeep });
    }

    /// Notes how a walk by `cursor` has ended, which could have taken `limit` frames.
    #[inline(always)]
    pub fn end_walk(&mut self, cursor: &Cursor, limit: u32) {
        if self.sample.user.inline_frames >= limit {
            return self.mark_limit();
        }
        if cursor.had_rule() {
            self.sample.flags |= SampleRecord::RULE_FAILED;
        }
        if settings().explains != 0 && !cursor.is_at_root() {
            self.mark(if cursor.had_rule() {
                Trouble::RuleFailed
            } else {
                Trouble::NoFramePointer
            });
        }
    }

    /// Puts a walk's end down to a frame of the runtime, of which the cursor knows nothing.
    #[inline(always)]
    pub fn blame_runtime(&mut self) {
        self.troubles &= !Trouble::AT_A_FRAME;
        self.mark(Trouble::UnknownFrame);
    }

    /// Sends the record to the agent. None if the ring buffer is full.
    #[inline(always)]
    pub fn submit(&mut self) -> Option<()> {
        submit(self.bytes()).or_else(|| {
            self.mark(Trouble::RingFull);
            None
        })
    }

    /// The slot that a walker may use in its own per-CPU map, for as long as it works on this record.
    #[inline(always)]
    pub fn slot(&self) -> u32 {
        if self.sample.flags & SampleRecord::WAITING == 0 { TICK_SLOT } else { WAIT_SLOT }
    }

    /// The most frames that one of our walkers may take, if it has room for `usual`.
    #[inline(always)]
    pub fn frame_limit(&self, usual: usize) -> u32 {
        if self.sample.flags & SampleRecord::SHORT_WALK == 0 {
            usual as u32
        } else {
            SHORT_WALK_FRAMES
        }
    }

    /// The free space, if there is this much. The verifier must see the bound right here.
    #[inline(always)]
    pub fn room(&mut self, words: usize) -> Option<*mut u64> {
        let used = black_box(self.words) as usize;
        (used <= TAIL_WORDS - words).then(|| self.tail.as_mut_ptr().wrapping_add(used))
    }

    /// `T` is made of whole words.
    #[inline(always)]
    pub fn push<T>(&mut self, value: T) -> Option<()> {
        let words = size_of::<T>() / size_of::<u64>();
        // SAFETY: there is room, and it is aligned for words.
        unsafe { self.room(words)?.cast::<T>().write(value) };
        self.words += words as u64;
        Some(())
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        let length =
            size_of::<SampleRecord>() + 8 * (black_box(self.words) as usize).min(TAIL_WORDS);
        // SAFETY: `Record` has no padding, and the length stays within it.
        unsafe { core::slice::from_raw_parts((&raw const *self).cast::<u8>(), length) }
    }
}

/// Sends a record to the agent. None if the ring buffer is full.
#[inline(always)]
pub fn submit(bytes: &[u8]) -> Option<()> {
    // A wake-up costs more than a sample, so the agent polls unless the buffer is filling.
    let waiting = SAMPLES.query(BPF_RB_AVAIL_DATA.into());
    let filling = waiting >= settings().wakeup_bytes.into();
    let wakeup = if filling { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    SAMPLES.output::<[u8]>(bytes, wakeup.into()).ok()
}
