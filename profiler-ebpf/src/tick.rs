//! The trigger that samples the thread which a CPU's clock has interrupted.

use aya_ebpf::bindings::BPF_F_USER_STACK;
use aya_ebpf::helpers::bpf_ktime_get_ns;
use aya_ebpf::maps::ProgramArray;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::section::{KernelEntry, UserEntry};
use profiler_common::{Counter, EPOCH_OFF, SampleRecord, Trouble};

use crate::maps::{count, epoch, settings};
use crate::scratch::{Scratch, Slot};
use crate::stages::{self, TICK_STAGES, Trigger};
use crate::{budget, filter, helpers, pid, registers, stacks, title};

#[inline(always)]
pub fn sample(context: &PerfEventContext) -> Option<()> {
    let epoch = Some(epoch()).filter(|&epoch| epoch != EPOCH_OFF)?;
    let pid = match filter::current_target() {
        Some(pid) => pid,
        None if filter::is_interrupt_work_on_idle_cpu(context) => 0,
        None => return None,
    };
    let scratch = Scratch::begin(Slot::Tick, pid)?;
    let (draft, tid) = (&mut scratch.draft, pid::current_thread());
    let record = &mut draft.record;
    (record.tid, record.epoch) = (tid, epoch);
    // SAFETY: the helper takes no arguments.
    record.time_ns = unsafe { bpf_ktime_get_ns() };
    helpers::add_cgroup_and_name(record);
    registers::capture(context, record);
    if budget::admit_tick(record).is_none() {
        draft.mark(Trouble::OverBudget);
        stages::end(context, scratch);
        return None;
    }
    title::add(draft);
    if settings().kernel_stacks != 0 && draft.record.flags & SampleRecord::IN_KERNEL != 0 {
        draft.record.kernel_stack_id = stacks::walk_by_id::<KernelEntry>(context, draft, 0);
    }
    stages::walk_user_stack(context, scratch);
    Some(())
}

impl Trigger for PerfEventContext {
    const SLOT: Slot = Slot::Tick;

    #[inline(always)]
    fn stages() -> &'static ProgramArray {
        &TICK_STAGES
    }

    #[inline(always)]
    fn walk_in_kernel(&self, Scratch { draft, .. }: &mut Scratch) {
        draft.record.user_stack_id =
            stacks::walk_by_id::<UserEntry>(self, draft, BPF_F_USER_STACK.into());
    }

    #[inline(always)]
    fn conclude(scratch: &mut Scratch) {
        if scratch.draft.has(Trouble::RingFull) {
            count(Counter::RingFull, 1);
        }
    }
}
