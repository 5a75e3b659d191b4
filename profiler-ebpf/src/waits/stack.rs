//! Walks the stack of the running thread's wait, which is just beginning or just over.

use aya_ebpf::helpers::generated::bpf_get_current_task_btf;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::EPOCH_OFF;
use profiler_common::wait::WaitRecord;

use super::{task, tracking};
use crate::maps::{epoch, settings};
use crate::record::{Record, Trouble, WAIT_SLOT};
use crate::{budget, explain, filter, pid, registers, stacks};

#[inline(always)]
pub fn walk(
    context: &RawTracePointContext,
    walk_user_stack: impl FnOnce(&mut Record),
    walk_interpreter: impl FnOnce(&mut Record),
) -> Option<()> {
    let wait = tracking::take_wait_to_walk()?;
    // It may have left the target while it waited. A wait that only begins may last into the run.
    if tracking::walks_at_end() && (epoch() == EPOCH_OFF || filter::current_target().is_none()) {
        return None;
    }
    let report = task::report(pid::current_task(), wait, tracking::now())?;
    if let Some(record) = begin_record(&report) {
        walk_user_stack(record);
        capture_kernel(context, record);
        walk_interpreter(record);
        budget::charge(record);
        // If there is no room, the wait is counted without a stack.
        record.submit();
    }
    if tracking::walks_at_end() && tracking::send(&report).is_none() {
        Record::last(WAIT_SLOT)?.mark(Trouble::WaitDropped);
    }
    explain::hand_over(context, &explain::WAIT_EXPLAINER, WAIT_SLOT);
    Some(())
}

#[inline(always)]
fn begin_record(report: &WaitRecord) -> Option<&'static mut Record> {
    let record = Record::begin(WAIT_SLOT)?;
    task::describe(record, pid::current_task(), report, registers::saved_on_entry)?;
    if budget::admit_wait(&mut record.sample).is_none() {
        record.mark(Trouble::OverBudget);
        return None;
    }
    registers::copy_user_memory(&mut record.sample);
    Some(record)
}

/// By the same helper as the task iterator, where it can, so that one wait has one stack.
#[inline(always)]
fn capture_kernel(context: &RawTracePointContext, record: &mut Record) {
    if settings().kernel_stacks != 0 {
        record.sample.kernel = match settings().has_task_registers {
            0 => stacks::walk_inline(context, record, 0),
            // SAFETY: the helper takes no arguments.
            _ => stacks::walk_task(unsafe { bpf_get_current_task_btf() }, record),
        };
    }
}
