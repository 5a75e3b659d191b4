//! Notes when each target thread leaves a CPU, is woken, and is back. This runs at every context
//! switch on the host, so it does as little as it can.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::helpers::bpf_ktime_get_ns;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, PerCpuArray};
use profiler_common::wait::{Wait, WaitRecord, WalkAt, ticks_between};
use profiler_common::{Counter, EPOCH_OFF, Trouble};

use super::task::{self, TASK_DEAD};
use crate::maps::{count, epoch, settings};
use crate::{explain, filter, pid, ring};

/// Each thread's wait, by the address of the `task_struct`.
#[map]
static WAITS: HashMap<u64, Wait> = HashMap::with_max_entries(1, 0);
/// The task and the wait whose stack is walked next. The scheduler cannot be preempted in between.
#[map]
static TO_WALK: PerCpuArray<(u64, Wait)> = PerCpuArray::with_max_entries(1, 0);

/// Runs as `previous`. Returns its pid and its new wait, if it is a target.
#[inline(always)]
pub fn switch(is_preempted: bool, previous: u64, next: u64) -> Option<(u32, Wait)> {
    let (ending, target) = (wait_of(next).filter(|wait| wait.since != 0), filter::current_target());
    if ending.is_none() && target.is_none() {
        return None;
    }
    let now = now();
    if let Some(wait) = ending {
        let ended = *wait;
        wait.since = 0;
        if ticks_between(ended.since, now, settings().period_ns) != 0 {
            if walks_at_end() {
                ask_for_walk(next, ended)
            } else {
                send_end(next, ended, now)
            };
        }
    }
    let pid = target?;
    // A thread can be preempted after it has set a sleeping state.
    let state = if is_preempted { 0 } else { task::state(previous) };
    let begun = Wait { since: now, woken: if state == 0 { now } else { 0 }, state };
    match wait_of(previous) {
        Some(wait) => *wait = begun,
        None => add(previous, &begun)?,
    }
    if !walks_at_end() && state != TASK_DEAD {
        ask_for_walk(previous, begun);
    }
    Some((pid, begun))
}

/// Returns the task's wait, if the task was blocked until now.
#[inline(always)]
pub fn wake(task: u64) -> Option<Wait> {
    let wait = wait_of(task).filter(|wait| wait.woken == 0)?;
    wait.woken = now();
    Some(*wait)
}

/// Runs in the parent. A new task waits for a CPU.
#[inline(always)]
pub fn fork(child: u64) {
    // The tracepoint for a freed task is sometimes missed, so its address may still be there.
    forget(child);
    if filter::current_target().is_some() {
        let now = now();
        add(child, &Wait { since: now, woken: now, state: 0 });
    }
}

#[inline(always)]
pub fn forget(task: u64) {
    // Most tasks were never there.
    let _ = WAITS.remove(task);
}

#[inline(always)]
pub fn wait_of(task: u64) -> Option<&'static mut Wait> {
    // SAFETY: the map is preallocated, and the scheduler's locks order the writes to one task's wait.
    Some(unsafe { &mut *WAITS.get_ptr_mut(task)? })
}

/// None if the map is full, or has the task.
#[inline(always)]
pub fn add(task: u64, wait: &Wait) -> Option<()> {
    WAITS.insert(task, wait, BPF_NOEXIST.into()).ok()
}

/// The running thread's wait, if its stack is wanted.
#[inline(always)]
pub fn take_wait_to_walk() -> Option<Wait> {
    let (task, wait) = to_walk().filter(|(task, _)| *task != 0)?;
    (core::mem::take(task) == pid::current_task()).then_some(*wait)
}

#[inline(always)]
pub fn walks_at_end() -> bool {
    settings().waits == WalkAt::End as u32
}

/// Tells the agent that a wait is over. None if the ring buffer is full.
#[inline(always)]
pub fn send(report: &WaitRecord) -> Option<()> {
    ring::send(bytemuck::bytes_of(report)).or_else(|| {
        let ticks = ticks_between(report.wait.since, report.until, settings().period_ns);
        count(Counter::WaitsDropped, ticks);
        None
    })
}

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }
}

#[inline(always)]
fn send_end(task: u64, wait: Wait, until: u64) {
    if let Some(report) = task::report(task, wait, until).filter(|_| epoch() != EPOCH_OFF)
        && send(&report).is_none()
    {
        explain::at_once(Trouble::WaitDropped, report.pid);
    }
}

#[inline(always)]
fn ask_for_walk(task: u64, wait: Wait) {
    if let Some(slot) = to_walk() {
        *slot = (task, wait);
    }
}

#[inline(always)]
fn to_walk() -> Option<&'static mut (u64, Wait)> {
    // SAFETY: the slot is this CPU's own, and no caller holds it across another call.
    Some(unsafe { &mut *TO_WALK.get_ptr_mut(0)? })
}
