//! Decides which tasks are sampled.

use aya_ebpf::helpers::generated::bpf_get_current_task;
use profiler_common::{Counter, Follow};

use crate::maps::{CGROUPS, DESCENDANTS, FOLLOWED, count, settings};
use crate::pid;

/// The running process's pid, if it is a target.
#[inline(always)]
pub fn current_target() -> Option<u32> {
    let pid = pid::current()?;
    let settings = settings();
    let is_followed =
        || followed(pid) == Some(Follow::ProcessAndChildren as u32) || current_is_descendant();
    let is_in_cgroup = |index| CGROUPS.current_task_under_cgroup(index) == Ok(true);
    let is_target = settings.whole_host != 0
        || (settings.follows_processes != 0 && is_followed())
        || (0..settings.cgroups).any(is_in_cgroup);
    is_target.then_some(pid)
}

/// Runs in the parent, before the child's first instruction.
#[inline(always)]
pub fn inherit(child: u64) {
    let is_followed = pid::current().and_then(followed).is_some() || current_is_descendant();
    if is_followed && DESCENDANTS.insert(child, 0, 0).is_err() {
        count(Counter::UnfollowedTasks);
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

#[inline(always)]
fn current_is_descendant() -> bool {
    // SAFETY: the helper takes no arguments.
    DESCENDANTS.get_ptr(unsafe { bpf_get_current_task() }).is_some()
}
