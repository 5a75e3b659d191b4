//! The trigger that reports what a long wait was on, and samples the thread that ends it.
//!
//! The waker is the running thread at `sched_waking`, unless that thread is only a bystander of an
//! interrupt. By `sched_wakeup`, the work has often passed to the woken thread's CPU.

use aya_ebpf::EbpfContext;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::wait::{Wait, ticks_between};
use profiler_common::wait_detail::{CallKind, ObjectKind, WaitDetail, WokenThread};
use profiler_common::{EPOCH_OFF, SampleRecord};

use super::object::{self, Caller, Reader};
use super::{socket, task, tracking};
use crate::helpers::{UserMemory, as_number, field};
use crate::maps::{epoch, settings};
use crate::scratch::{Scratch, Slot};
use crate::{budget, filter, pid, registers, ring, stages};

const PF_EXITING: u32 = 0x4;
const PF_KTHREAD: u32 = 0x20_0000;
/// The bit of a preemption count that is set while a softirq is served.
const SOFTIRQ_OFFSET: u32 = 0x100;
const SIGKILL_BIT: u64 = 1 << 8;

#[inline(always)]
pub fn sample(context: &RawTracePointContext) -> Option<()> {
    let (offsets, woken) = (&settings().detail_offsets, context.arg(0));
    let wait = tracking::wake(woken)?;
    if ticks_between(wait.since, wait.woken, settings().period_ns) == 0
        || wait.since == 0
        || epoch() == EPOCH_OFF
    {
        return None;
    }
    let waker =
        Caller { task: pid::current_task(), registers: as_number(registers::saved_on_entry())? };
    // All kernel stacks have the same size.
    let height = waker.registers.wrapping_sub(field(waker.task, offsets.stack)?);
    let registers = field::<u64>(woken, offsets.stack)?.wrapping_add(height);
    let waiter = Caller { task: woken, registers };

    let [_, tid] = pid::ids_of(woken)?;
    let detail = object::begin(Reader::Waking, tid, &wait)?;
    object::describe(detail, waiter, &wait);
    if check_waker(context, waker, waiter, detail).is_some() {
        name_waker(detail, waker.task);
    }
    if detail.waker_tid != 0 || detail.kind != ObjectKind::Unknown as u32 {
        ring::send_quietly(detail.finish())?;
    }
    if detail.waker_tid != 0 {
        walk(context, &wait, tid)?;
    }
    Some(())
}

/// Some if the running thread ends the wait by its own doing.
#[inline(always)]
fn check_waker(
    context: &RawTracePointContext,
    waker: Caller,
    waiter: Caller,
    detail: &WaitDetail,
) -> Option<()> {
    let offsets = &settings().detail_offsets;
    let flags = field::<u32>(waker.task, offsets.task_flags).filter(|it| it & PF_KTHREAD == 0)?;
    // An interrupt of user code may run on the thread's own stack, but is in no system call.
    let call = waker.call_kind()?;
    // A thread that is killed, as when another exits the process, has not got what it waited for.
    field::<u64>(waiter.task, offsets.pending_signals).filter(|it| it & SIGKILL_BIT == 0)?;
    let is = |kind: ObjectKind| detail.kind == kind as u32;
    if is(ObjectKind::IpSocket) || is(ObjectKind::ReadyIpSocket) {
        // Any thread may process anyone's packets, so only a call on the other end is proof.
        let file = waker.file_of_argument().filter(|_| call == CallKind::Descriptor as u32)?;
        return socket::check_peer(&detail.socket, socket::sock_of(object::socket_of(file)?)?);
    }
    // A signal only interrupts a wait for some object, which then mostly begins again.
    if call == CallKind::Signal as u32 && !is(ObjectKind::Unknown) {
        return None;
    }
    // Only a futex call releases a lock, but a thread's exit wakes the futex that `join` waits on.
    if is(ObjectKind::Futex) && call != CallKind::Futex as u32 && flags & PF_EXITING == 0 {
        return None;
    }
    // An interrupt of kernel code runs on another stack. So does a softirq, or else it is counted.
    let (bottom, here) = (field(waker.task, offsets.stack)?, as_number(context.as_ptr() as u64)?);
    let is_in_softirq = offsets.softirq_count != 0
        && field::<u32>(waker.task, offsets.softirq_count)? & SOFTIRQ_OFFSET != 0;
    ((bottom..waker.registers).contains(&here) && !is_in_softirq).then_some(())
}

#[inline(always)]
fn name_waker(detail: &mut WaitDetail, task: u64) -> Option<()> {
    let leader = field(task, settings().pid_offsets.group_leader)?;
    detail.waker_process = field(leader, settings().task_offsets.comm)?;
    detail.waker_tid = pid::current_thread();
    Some(())
}

/// Samples the running thread, if it is a target, through the stages and in the slot of waits.
#[inline(always)]
fn walk(context: &RawTracePointContext, wait: &Wait, woken_tid: u32) -> Option<()> {
    filter::current_target()?;
    // A softirq can interrupt the walk of the running thread's own wait.
    if Scratch::of(Slot::Wait)?.is_in_use != 0 || !budget::has_time_for_waker(wait.woken)? {
        return None;
    }
    let report = task::report(pid::current_task(), *wait, wait.woken)?;
    let scratch = Scratch::begin(Slot::Wait, report.pid)?;
    let draft = &mut scratch.draft;
    task::describe(draft, pid::current_task(), &report, registers::saved_on_entry);
    draft.record.flags |= SampleRecord::WAKER;
    draft.add_section(WokenThread(woken_tid.into()));
    draft.record.copy_user_memory(settings().arch(), &UserMemory);
    stages::walk_user_stack(context, scratch);
    Some(())
}
