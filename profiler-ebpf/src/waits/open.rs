//! Lists the target's threads that are waiting right now, as some never wake.
//!
//! Only a program that may sleep can read another process's memory, so the agent walks their user
//! stacks itself.

use aya_ebpf::bindings::{seq_file, task_struct};
use aya_ebpf::helpers::generated::{bpf_seq_write, bpf_task_pt_regs};
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use profiler_common::SampleRecord;
use profiler_common::wait::{OpenWait, Wait};

use super::object::{self, Caller, Reader};
use super::{gil, task, tracking};
use crate::helpers::{as_number, field};
use crate::maps::settings;
use crate::scratch::{Scratch, Slot};
use crate::{filter, pid, stacks};

/// The pids in the target's cgroups. The kernel's own test only works for the running task.
#[map]
static CGROUP_MEMBERS: HashMap<u32, u8> = HashMap::with_max_entries(1, 0);

/// `struct bpf_iter__task`
#[repr(C)]
pub struct Context {
    /// `struct bpf_iter_meta`, which starts with the output.
    meta: *const *mut seq_file,
    /// Null after the last task.
    task: *mut task_struct,
}

#[inline(always)]
pub fn list(context: &Context) -> Option<()> {
    let task = Some(context.task).filter(|task| !task.is_null())?;
    let (address, [pid, _]) = (task as u64, pid::ids_of(task as u64)?);
    let is_target = filter::is_followed(pid, address) || CGROUP_MEMBERS.get_ptr(pid).is_some();
    let state = is_target.then(|| task::state(address))?;
    if state == task::TASK_DEAD || field::<u8>(address, settings().task_offsets.on_cpu)? != 0 {
        return None;
    }
    let now = tracking::now();
    // This fails unless the thread has waited since before we attached.
    tracking::add(address, &Wait { since: now, woken: if state == 0 { now } else { 0 }, state });
    let wait = match tracking::wait_of(address) {
        Some(wait) => Some(*wait).filter(|wait| wait.since != 0)?,
        None => Wait { since: 0, woken: 0, state },
    };
    let [own_pid, own_tid] = pid::own_ids_of(address)?;
    let open =
        OpenWait { record: task::report(address, wait, now)?, task: address, own_pid, own_tid };

    let draft = &mut Scratch::begin(Slot::Iterator, pid)?.draft;
    // SAFETY: the task is the iterator's own.
    task::describe(draft, address, &open.record, || unsafe { bpf_task_pt_regs(task) as u64 });
    if gil::has_waiter(pid, wait.since) {
        draft.record.flags |= SampleRecord::GIL_IS_WANTED;
    }
    if settings().kernel_stacks != 0 {
        stacks::walk_task(task, draft);
    }
    let detail = object::begin(Reader::Iterator, open.record.tid, &wait)?;
    if settings().wait_details != 0 {
        // SAFETY: the task is the iterator's own.
        let registers = as_number(unsafe { bpf_task_pt_regs(task) as u64 })?;
        object::describe(detail, Caller { task: address, registers }, &wait);
    }
    // If the output fills up, the kernel takes all three back and calls us again for this task.
    write(context, bytemuck::bytes_of(&open));
    write(context, draft.finish());
    write(context, detail.finish());
    Some(())
}

#[inline(always)]
fn write(context: &Context, bytes: &[u8]) {
    // SAFETY: the kernel has set up the context, and the buffer is as long as stated.
    unsafe { bpf_seq_write(*context.meta, bytes.as_ptr().cast(), bytes.len() as u32) };
}
