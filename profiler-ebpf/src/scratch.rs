//! What one stage leaves for the next. A sample is also too large for the 512-byte eBPF stack.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use profiler_common::SampleDraft;
use profiler_common::wait::WaitRecord;

#[map]
static SCRATCH: PerCpuArray<Scratch> = PerCpuArray::with_max_entries(1, 0);

/// An index of the per-CPU maps that hold work in progress. A tick can interrupt the walk of a wait,
/// and either can interrupt the task iterator, but none of them interrupts itself. A waker borrows
/// the slot of waits, unless that [is in use](Scratch::is_in_use).
#[derive(Clone, Copy)]
pub enum Slot {
    Tick,
    Wait,
    Iterator,
}

#[repr(C)]
pub struct Scratch {
    pub draft: SampleDraft,
    /// The process whose unwind tables are used.
    pub tables_of: u64,
    /// The address that [`stack_copy`](crate::stack_copy) has come to.
    pub next_page: u64,
    /// Non-zero if that page is to wake the agent.
    pub wakes_agent: u64,
    /// See [`announce::prepare`](crate::announce::prepare).
    pub salt: u64,
    /// The wait whose stack the sample is.
    pub wait: WaitRecord,
    /// Non-zero from the start of a wait's sample to its end.
    pub is_in_use: u64,
}

impl Scratch {
    /// Starts a sample of that process, without frames.
    #[inline(always)]
    pub fn begin(slot: Slot, pid: u32) -> Option<&'static mut Self> {
        let scratch = Self::of(slot)?;
        scratch.draft.begin();
        (scratch.draft.record.pid, scratch.tables_of) = (pid, pid.into());
        Some(scratch)
    }

    /// The sample that was last begun in that slot.
    #[inline(always)]
    pub fn of(slot: Slot) -> Option<&'static mut Self> {
        // SAFETY: the slot is this CPU's own, and the caller's alone.
        Some(unsafe { &mut *SCRATCH.get_ptr_mut(slot as u32)? })
    }
}
