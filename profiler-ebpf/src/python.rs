//! Adds the interpreter frames of a Python thread to its sample.

use aya_ebpf::bindings::bpf_pidns_info;
use aya_ebpf::helpers::generated::bpf_get_ns_current_pid_tgid;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, PerCpuArray};
use profiler_common::python::{MAX_FRAMES, MAX_SEARCH_STEPS, Process, RunningThread, ThreadSearch};

use crate::announce::{self, Announcement};
use crate::helpers::{UserMemory, repeat};
use crate::maps::{arch, settings};
use crate::record::{Record, Trouble};

const HINT_SLOTS: u32 = 4096;

#[map]
static INTERPRETERS: HashMap<u32, Process> = HashMap::with_max_entries(1, 0);
/// Each thread's state as it was last found. Threads may share a slot, as a hint is checked.
#[map]
static THREAD_HINTS: Array<u64> = Array::with_max_entries(HINT_SLOTS, 0);
#[map]
static THREAD_SEARCH: PerCpuArray<ThreadSearch> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
pub fn interpreter_of(pid: u32) -> Option<&'static Process> {
    // SAFETY: the map is preallocated, so the value stays readable if it is deleted meanwhile.
    unsafe { INTERPRETERS.get(pid) }
}

/// Fills in `python`, and appends the frames. Returns the thread's state.
#[inline(always)]
pub fn capture(process: &Process, record: &mut Record) -> Option<u64> {
    // SAFETY: see `Record::slot`.
    let search = unsafe { &mut *THREAD_SEARCH.get_ptr_mut(record.slot())? };
    let announcement = announce::prepare(record)?;
    let hint = find_thread(process, record, search)?;

    let (limit, words) = (record.frame_limit(MAX_FRAMES), record.words);
    let (walking, writing) = (&mut *search, &mut *record);
    record.steps += repeat(limit, move || add_frame(process, walking, announcement, writing));

    if !search.is_confirmed() {
        (*hint, record.sample.python.frames, record.words) = (0, 0, words);
        record.mark(Trouble::PythonThreadUnproved);
        return None;
    }
    *hint = search.found.state;
    search.describe(process, &mut record.sample.python);
    if settings().explains != 0 && record.sample.python.reached_end == 0 {
        match record.sample.python.frames < limit {
            true => record.mark(Trouble::PythonChainBroken),
            false => record.mark_limit(),
        }
    }
    Some(search.found.state)
}

/// Returns the thread's slot among the hints.
#[inline(always)]
fn find_thread(
    process: &Process,
    record: &mut Record,
    search: &mut ThreadSearch,
) -> Option<&'static mut u64> {
    let ([device, inode], mut ids) = (process.pid_namespace, bpf_pidns_info { pid: 0, tgid: 0 });
    // SAFETY: the buffer is as long as stated.
    if unsafe { bpf_get_ns_current_pid_tgid(device, inode, &mut ids, size_of_val(&ids) as u32) }
        != 0
    {
        return None;
    }
    let stack_pointer = record.sample.registers.stack_pointer(arch());
    search.wanted = RunningThread { id: ids.pid, process: ids.tgid, stack_pointer };
    let slot = ids.pid.wrapping_add(record.sample.pid.wrapping_mul(64)) % HINT_SLOTS;
    // SAFETY: the pointer is into the map. A race with another CPU only spoils a hint.
    let hint = unsafe { &mut *THREAD_HINTS.get_ptr_mut(slot)? };
    if search.begin(process, &UserMemory, *hint).is_some() {
        let searching = &mut *search;
        record.steps += repeat(MAX_SEARCH_STEPS, move || searching.step(process, &UserMemory));
    }
    (!search.found.frames.is_over()).then_some(hint)
}

#[inline(always)]
fn add_frame(
    process: &Process,
    search: &mut ThreadSearch,
    announcement: &mut Announcement,
    record: &mut Record,
) -> Option<()> {
    let (code, with_lines) = (&mut announcement.code, settings().python_lines != 0);
    let frame = search.found.frames.step(&process.layout, &UserMemory, code, with_lines)?;
    record.push(frame)?;
    record.sample.python.frames += 1;
    if frame.code != 0 {
        announce::send(announcement, record);
    }
    Some(())
}
