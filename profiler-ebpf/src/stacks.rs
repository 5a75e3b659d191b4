//! Has the kernel walk the user and kernel stacks.

use core::ffi::c_void;
use core::hint::black_box;

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::{BPF_F_USER_STACK, task_struct};
use aya_ebpf::helpers::generated::{bpf_get_stack, bpf_get_task_stack};
use aya_ebpf::programs::PerfEventContext;
use aya_ebpf::programs::tracing::StackIdContext;
use profiler_common::section::{KernelEntry, SectionItem};
use profiler_common::{Counter, NO_STACK_ID, SampleDraft};

use crate::maps::{STACKS_EVEN, STACKS_ODD, count, epoch, settings};

/// What `bpf_get_stackid` returns when that side has no frames.
const NO_FRAMES: i32 = -14;

/// Has both stacks walked, and drops their ids.
#[inline(always)]
pub fn walk_only(context: &PerfEventContext) {
    let _ = [BPF_F_USER_STACK.into(), 0].map(|side| context.get_stackid(&STACKS_EVEN, side));
}

/// Returns the id of one of the running thread's stacks, or else adds its frames as a section of `T`.
#[inline(always)]
pub fn walk_by_id<T: SectionItem>(
    context: &PerfEventContext,
    draft: &mut SampleDraft,
    side: u64,
) -> i32 {
    let sample_epoch = draft.record.epoch;
    let map = if sample_epoch.is_multiple_of(2) { &STACKS_EVEN } else { &STACKS_ODD };
    match context.get_stackid(map, side) {
        // Once the epoch has moved on the agent may be clearing this map, and the id is not safe.
        Ok(id) if epoch() == sample_epoch => return id as i32,
        Ok(_) => {}
        Err(NO_FRAMES) => return NO_STACK_ID,
        Err(_) => count(Counter::Collisions, 1),
    }
    walk_inline::<T>(context, draft, side);
    NO_STACK_ID
}

/// Adds one of the running thread's stacks as a section of `T`.
#[inline(always)]
pub fn walk_inline<T: SectionItem>(context: &impl EbpfContext, draft: &mut SampleDraft, side: u64) {
    // SAFETY: the buffer is as long as stated.
    append::<T>(draft, |frames, size| unsafe {
        bpf_get_stack(context.as_ptr(), frames, size, side)
    });
}

/// Adds the kernel stack of a task, which the verifier must know to be one. The scheduler's own
/// frames are left out.
#[inline(always)]
pub fn walk_task(task: *mut task_struct, draft: &mut SampleDraft) {
    // SAFETY: the buffer is as long as stated.
    append::<KernelEntry>(draft, |frames, size| unsafe {
        bpf_get_task_stack(task, frames, size, 0)
    });
}

#[inline(always)]
fn append<T: SectionItem>(draft: &mut SampleDraft, helper: impl FnOnce(*mut c_void, u32) -> i64) {
    draft.add_addresses::<T>(|room| {
        let size = black_box(settings().depth as usize).min(room.len()) * size_of::<u64>();
        helper(room.as_mut_ptr().cast(), size as u32).max(0) as u32 / size_of::<u64>() as u32
    });
}
