//! Reads what the kernel knows about a waiting task.

use profiler_common::wait::{Wait, WaitCause, WaitRecord};
use profiler_common::{Registers, SampleDraft, SampleRecord};

use crate::helpers::field;
use crate::maps::{arch, epoch, settings};
use crate::{pid, registers};

pub const TASK_DEAD: u64 = 0x80;

/// A task's `__state`, which is zero if the task is runnable.
#[inline(always)]
pub fn state(task: u64) -> u64 {
    field::<u32>(task, settings().task_offsets.state).unwrap_or(0).into()
}

/// None for a task that the agent cannot see.
#[inline(always)]
pub fn report(task: u64, wait: Wait, until: u64) -> Option<WaitRecord> {
    let (offsets, [pid, tid]) = (&settings().task_offsets, pid::ids_of(task)?);
    let cgroup = field(field(task, offsets.cgroups)?, offsets.cgroup)?;
    let cgroup_id = field(field(cgroup, offsets.cgroup_node)?, offsets.cgroup_id)?;
    let comm = field(task, offsets.comm)?;
    Some(WaitRecord { header: WaitRecord::HEADER, wait, until, cgroup_id, pid, tid, comm })
}

/// Fills in the sample of a wait, and adds its cause. `saved` finds the user registers.
#[inline(always)]
pub fn describe(
    draft: &mut SampleDraft,
    task: u64,
    report: &WaitRecord,
    saved: impl FnOnce() -> u64,
) {
    let (offsets, sample) = (&settings().task_offsets, &mut draft.record);
    (sample.tid, sample.comm) = (report.tid, report.comm);
    (sample.time_ns, sample.cgroup_id, sample.epoch) = (report.until, report.cgroup_id, epoch());
    sample.parent = field(task, offsets.parent).and_then(pid::ids_of).map_or(0, |[pid, _]| pid);
    sample.flags = SampleRecord::WAITING | SampleRecord::IN_KERNEL;
    let bit = |offset: u32| field::<u8>(task, offset / 8).unwrap_or(0) >> (offset % 8) & 1;
    let mut cause = WaitCause {
        since: report.wait.since,
        system_call: -1,
        file_mode: 0,
        is_io: bit(offsets.in_iowait_bit),
        is_frozen: bit(offsets.frozen_bit),
    };
    if settings().has_task_registers != 0 {
        let saved = saved();
        if registers::copy(saved, &mut sample.registers) {
            sample.flags |= SampleRecord::HAS_REGISTERS;
            let number = field(saved, 8 * Registers::system_call_index(arch()) as u32);
            cause.system_call = number.unwrap_or(-1);
            let descriptor = sample.registers.arguments(arch())[0] as u32;
            cause.file_mode = file(task, descriptor).and_then(mode).unwrap_or(0);
        }
    }
    if alarm_state(task) == Some(0) {
        sample.flags |= SampleRecord::NO_ALARM;
    }
    draft.add_section(cause);
}

/// Non-zero while the process has an `alarm` pending, which `/proc` does not show.
#[inline(always)]
fn alarm_state(task: u64) -> Option<u8> {
    let offsets = &settings().task_offsets;
    field(field(task, offsets.signal)?, Some(offsets.alarm_state).filter(|&offset| offset != 0)?)
}

/// The `struct file` that a descriptor stands for now.
#[inline(always)]
pub fn file(task: u64, descriptor: u32) -> Option<u64> {
    let offsets = &settings().task_offsets;
    let table = field(field(task, offsets.files)?, offsets.file_table)?;
    if descriptor >= field(table, offsets.file_count)? {
        return None;
    }
    field(field(table, offsets.file_array)?, descriptor.wrapping_mul(8))
}

/// A file's `i_mode`.
#[inline(always)]
pub fn mode(file: u64) -> Option<u16> {
    let offsets = &settings().task_offsets;
    field(field(file, offsets.inode)?, offsets.mode)
}
