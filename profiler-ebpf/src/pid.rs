//! Pids as the agent's PID namespace sees them.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::helpers::generated::bpf_get_current_task;

use crate::helpers::field;
use crate::maps::settings;

/// How deep the agent's own namespace may be nested.
const MAX_LEVEL: u32 = 8;
/// `struct upid { int nr; struct pid_namespace *ns; }`
const UPID_SIZE: u32 = 16;
const UPID_NAMESPACE: u32 = 8;

/// The running process's pid. None for the idle task, and for a task that the agent cannot see.
#[inline(always)]
pub fn current() -> Option<u32> {
    let pid = match settings().pid_namespace {
        0 => (bpf_get_current_pid_tgid() >> 32) as u32,
        namespace => id_in(field(current_task(), settings().pid_offsets.group_leader)?, namespace)?,
    };
    (pid != 0).then_some(pid)
}

/// The running thread's id. Zero where [`current`] is None.
#[inline(always)]
pub fn current_thread() -> u32 {
    match settings().pid_namespace {
        0 => bpf_get_current_pid_tgid() as u32,
        namespace => id_in(current_task(), namespace).unwrap_or(0),
    }
}

/// The pid and the thread id of any task.
#[inline(always)]
pub fn ids_of(task: u64) -> Option<[u32; 2]> {
    Some([id_of(field(task, settings().pid_offsets.group_leader)?)?, id_of(task)?])
}

/// The pid and the thread id of any task, as its own namespace numbers them.
#[inline(always)]
pub fn own_ids_of(task: u64) -> Option<[u32; 2]> {
    let offsets = &settings().pid_offsets;
    let id = |task| {
        let pid = field(task, offsets.thread_pid)?;
        let level: u32 = field(pid, offsets.level)?;
        field(pid, offsets.numbers.wrapping_add(level.wrapping_mul(UPID_SIZE)))
    };
    Some([id(field(task, offsets.group_leader)?)?, id(task)?])
}

#[inline(always)]
pub fn current_task() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_get_current_task() }
}

#[inline(always)]
fn id_of(task: u64) -> Option<u32> {
    let offsets = &settings().pid_offsets;
    match settings().pid_namespace {
        0 => field(field(task, offsets.thread_pid)?, offsets.numbers),
        namespace => id_in(task, namespace),
    }
}

/// `bpf_get_ns_current_pid_tgid` would fail for a task in a namespace below the agent's.
#[inline(always)]
fn id_in(task: u64, namespace: u32) -> Option<u32> {
    let offsets = &settings().pid_offsets;
    let pid = field(task, offsets.thread_pid)?;
    let deepest: u32 = field(pid, offsets.level)?;
    for level in 1..=MAX_LEVEL {
        if level > deepest {
            break;
        }
        let upid = offsets.numbers + level * UPID_SIZE;
        if field::<u32>(field(pid, upid + UPID_NAMESPACE)?, offsets.namespace_inode)? == namespace {
            return field(pid, upid);
        }
    }
    None
}
