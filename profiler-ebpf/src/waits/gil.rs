//! Knows whether a thread is blocked on a process's GIL, so that its holder's samples can say so.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::python::{Gil, PythonWalker};
use profiler_common::wait::{GIL_WAITER_SLOTS, Wait};
use profiler_common::{Placement, Registers};

use super::tracking;
use crate::helpers::{UserMemory, field};
use crate::maps::{arch, settings};
use crate::{registers, stages};

/// The last thread that blocked on the main interpreter's GIL, by pid modulo the map's size. Every
/// waiter blocks anew after each switch interval, so one that is overwritten soon comes back.
#[map]
static GIL_WAITERS: Array<Waiter> = Array::with_max_entries(1, 0);

#[derive(Clone, Copy)]
#[repr(C)]
struct Waiter {
    task: u64,
    since: u64,
    pid: u64,
}

/// Notes the running thread if it is leaving its CPU to wait for the GIL.
#[inline(always)]
pub fn note_waiter(task: u64, pid: u32, wait: Wait) -> Option<()> {
    if settings().has_task_registers == 0 || wait.woken != 0 {
        return None;
    }
    let process = stages::assignment(pid, Placement::Interleaved)?.layout::<PythonWalker>()?;
    let gil = Gil::of(process, &UserMemory, 0)?;
    let offset = 8 * Registers::first_argument_index(arch()) as u32;
    if gil.contains(field(registers::saved_on_entry(), offset)?) {
        *waiter(pid)? = Waiter { task, since: wait.since, pid: pid.into() };
    }
    Some(())
}

/// Whether the process's last waiter is still in that wait, or has begun it after `held_since`.
/// Such a waiter cannot have got the GIL, and only runs for a moment between two of its waits.
#[inline(always)]
pub fn has_waiter(pid: u32, held_since: u64) -> bool {
    waiter(pid).copied().is_some_and(|Waiter { task, since, pid: its_pid }| {
        its_pid == pid.into()
            && (since > held_since || tracking::wait_of(task).is_some_and(|it| it.since == since))
    })
}

#[inline(always)]
fn waiter(pid: u32) -> Option<&'static mut Waiter> {
    // SAFETY: the pointer is into the map. A value torn by a race matches no wait.
    Some(unsafe { &mut *GIL_WAITERS.get_ptr_mut(pid % GIL_WAITER_SLOTS)? })
}
