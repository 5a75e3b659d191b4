//! The trigger that samples the running thread's wait, which is just beginning or just over.

use core::hint::black_box;

use aya_ebpf::bindings::BPF_F_USER_STACK;
use aya_ebpf::helpers::generated::bpf_get_current_task_btf;
use aya_ebpf::maps::ProgramArray;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::section::{KernelEntry, UserEntry};
use profiler_common::{EPOCH_OFF, SampleDraft, SampleRecord, Trouble};

use super::{task, tracking};
use crate::helpers::UserMemory;
use crate::maps::{epoch, settings};
use crate::scratch::{Scratch, Slot};
use crate::stages::{self, Trigger, WAIT_STAGES};
use crate::{budget, filter, pid, registers, stacks, title};

#[inline(always)]
pub fn sample(context: &RawTracePointContext) -> Option<()> {
    let wait = tracking::take_wait_to_walk()?;
    // The thread may have left the target while it waited. A wait that only begins may last into the run.
    if tracking::walks_at_end() && (epoch() == EPOCH_OFF || filter::current_target().is_none()) {
        return None;
    }
    let report = task::report(pid::current_task(), wait, tracking::now())?;
    Scratch::of(Slot::Wait).map(|scratch| {
        scratch.is_in_use = 1;
        // The mark must be in memory before anything else is written.
        black_box(scratch)
    })?;
    let scratch = Scratch::begin(Slot::Wait, report.pid)?;
    scratch.wait = report;
    let draft = &mut scratch.draft;
    task::describe(draft, pid::current_task(), &report, registers::saved_on_entry);
    if budget::admit_wait(&mut draft.record).is_none() {
        draft.mark(Trouble::OverBudget);
        stages::end(context, scratch);
        return None;
    }
    draft.record.copy_user_memory(settings().arch(), &UserMemory);
    title::add(draft);
    if settings().kernel_stacks != 0 {
        walk_kernel_stack(context, draft);
    }
    stages::walk_user_stack(context, scratch);
    Some(())
}

/// Uses the same helper as the task iterator, where it can, so that one wait has one stack.
#[inline(always)]
fn walk_kernel_stack(context: &RawTracePointContext, draft: &mut SampleDraft) {
    match settings().has_task_registers {
        0 => stacks::walk_inline::<KernelEntry>(context, draft, 0),
        // SAFETY: the helper takes no arguments.
        _ => stacks::walk_task(unsafe { bpf_get_current_task_btf() }, draft),
    }
}

impl Trigger for RawTracePointContext {
    const SLOT: Slot = Slot::Wait;

    #[inline(always)]
    fn stages() -> &'static ProgramArray {
        &WAIT_STAGES
    }

    /// Stack ids are reused at each poll and a wait can last longer, so its sample has the addresses.
    #[inline(always)]
    fn walk_in_kernel(&self, scratch: &mut Scratch) {
        stacks::walk_inline::<UserEntry>(self, &mut scratch.draft, BPF_F_USER_STACK.into());
    }

    /// A wait whose sample was not sent is still reported, and counted without a stack.
    #[inline(always)]
    fn conclude(scratch: &mut Scratch) {
        let is_wait = scratch.draft.record.flags & SampleRecord::WAKER == 0;
        if is_wait && tracking::walks_at_end() && tracking::send(&scratch.wait).is_none() {
            scratch.draft.mark(Trouble::WaitDropped);
        }
        scratch.is_in_use = 0;
    }
}
