//! Walks the user and kernel stacks.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_F_USER_STACK;
use aya_ebpf::helpers::generated::bpf_get_stack;
use aya_ebpf::programs::PerfEventContext;
use aya_ebpf::programs::tracing::StackIdContext;
use profiler_common::{Counter, MAX_DEPTH, Sample, StackRef};

use crate::maps::{Record, STACKS_EVEN, STACKS_ODD, count, epoch, settings};

const USER: u64 = BPF_F_USER_STACK as u64;
const KERNEL: u64 = 0;
/// What `bpf_get_stackid` returns when that side has no frames.
const NO_FRAMES: i32 = -14;

/// Fills in `user` and `kernel`, and returns the size of the inline frames in bytes.
#[inline(always)]
pub fn capture(context: &PerfEventContext, record: &mut Record) -> usize {
    let sample = &mut record.sample;
    let frames = record.frames.as_mut_ptr();
    sample.user = walk(context, sample.epoch, USER, frames);
    let user_frames = bounded(sample.user.inline_frames);
    sample.kernel = StackRef::EMPTY;
    if settings().kernel_stacks != 0 && sample.flags & Sample::IN_KERNEL != 0 {
        sample.kernel = walk(context, sample.epoch, KERNEL, frames.wrapping_add(user_frames));
    }
    (user_frames + bounded(sample.kernel.inline_frames)) * size_of::<u64>()
}

#[inline(always)]
fn walk(context: &PerfEventContext, sample_epoch: u32, side: u64, frames: *mut u64) -> StackRef {
    let map = if sample_epoch.is_multiple_of(2) { &STACKS_EVEN } else { &STACKS_ODD };
    match context.get_stackid(map, side) {
        // Once the epoch has moved on the agent may be clearing this map, and the id is not safe.
        Ok(id) if epoch() == sample_epoch => return StackRef { id: id as i32, inline_frames: 0 },
        Ok(_) => {}
        Err(NO_FRAMES) => return StackRef::EMPTY,
        Err(_) => count(Counter::Collisions),
    }
    let room = bounded(settings().depth) * size_of::<u64>();
    // SAFETY: the record has room for two stacks of `MAX_DEPTH`.
    let written = unsafe { bpf_get_stack(context.as_ptr(), frames.cast(), room as u32, side) };
    StackRef { id: -1, inline_frames: written.max(0) as u32 / size_of::<u64>() as u32 }
}

/// Restates a bound right where the verifier needs to see it.
#[inline(always)]
fn bounded(frames: u32) -> usize {
    core::hint::black_box(frames as usize).min(MAX_DEPTH)
}
