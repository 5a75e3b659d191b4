//! Decides which tasks are sampled.

use core::hint::black_box;

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::helpers::generated::{bpf_get_current_task_btf, bpf_task_pt_regs};
use aya_ebpf::programs::PerfEventContext;
use profiler_common::{Ancestors, Counter, Follow, Trouble};

use crate::maps::{CGROUPS, DESCENDANTS, FOLLOWED, count, settings};
use crate::{explain, pid, registers};

/// The idle loop takes far less of its stack, and no stack is smaller.
const IDLE_STACK_BYTES: u64 = 16 << 10;

/// The running process's pid, if it is a target.
#[inline(always)]
pub fn current_target() -> Option<u32> {
    let pid = pid::current()?;
    let settings = settings();
    let mut cgroups =
        (0..settings.cgroups).map_while(|index| CGROUPS.current_task_under_cgroup(index).ok());
    (is_followed(pid, pid::current_task()) || cgroups.any(|is_inside| is_inside)).then_some(pid)
}

/// Whether a task is a target regardless of its cgroup.
#[inline(always)]
pub fn is_followed(pid: u32, task: u64) -> bool {
    let is_listed =
        || followed(pid) == Some(Follow::ProcessAndChildren as u32) || ancestors(task).is_some();
    settings().whole_host != 0 || (settings().follows_processes != 0 && is_listed())
}

/// Softirqs run on a stack of their own, which tells them from the idle loop that they interrupt.
#[inline(always)]
pub fn is_interrupt_work_on_idle_cpu(context: &PerfEventContext) -> bool {
    if settings().idle_interrupts == 0 || bpf_get_current_pid_tgid() != 0 {
        return false;
    }
    // SAFETY: the pointer is only compared. A task's saved registers are at the top of its stack.
    let top = unsafe { bpf_task_pt_regs(bpf_get_current_task_btf()) } as u64;
    let stack_pointer = registers::interrupted_stack_pointer(context);
    // The verifier lets a pointer be compared with a number, but not be subtracted from.
    stack_pointer > top || black_box(stack_pointer.wrapping_add(IDLE_STACK_BYTES)) <= top
}

/// Runs in the parent, before the child's first instruction.
#[inline(always)]
pub fn inherit(child: u64) {
    let is_parent_followed =
        |&pid: &u32| followed(pid).is_some_and(|how| how != Follow::EarlierChildren as u32);
    let inherited =
        match (pid::current().filter(is_parent_followed), ancestors(pid::current_task())) {
            // The tracepoint for a freed task is sometimes missed, so its address may still be there.
            (None, None) => return forget(child),
            (Some(parent), None) => [parent, parent],
            (parent, Some([nearest, furthest])) => [parent.unwrap_or(nearest), furthest],
        };
    if DESCENDANTS.insert(child, inherited, 0).is_err() {
        count(Counter::UnfollowedTasks, 1);
        explain::at_once(Trouble::Unfollowed, inherited[0]);
    }
}

#[inline(always)]
pub fn forget(task: u64) {
    // Most tasks were never there.
    let _ = DESCENDANTS.remove(task);
}

#[inline(always)]
fn followed(pid: u32) -> Option<u32> {
    // SAFETY: the map is preallocated, so the value stays readable if it is deleted meanwhile.
    unsafe { FOLLOWED.get(pid) }.copied()
}

/// A task's followed ancestors, if one of them is still a target.
#[inline(always)]
fn ancestors(task: u64) -> Option<Ancestors> {
    // SAFETY: this map is preallocated too.
    let [nearest, furthest] = *unsafe { DESCENDANTS.get(task) }?;
    (followed(nearest).is_some() || followed(furthest).is_some()).then_some([nearest, furthest])
}
