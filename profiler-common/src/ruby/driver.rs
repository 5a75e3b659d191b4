//! Finds a thread's execution context, and walks all its frames into a sample.

use bytemuck::{Pod, Zeroable};

use super::Process;
use super::frames::FrameWalk;
use super::gvl::Gvl;
use super::threads::ThreadSearch;
use crate::interpreted::{Frame, MAX_FRAMES, Walked};
use crate::{Memory, RuntimeWalker, WalkHost, Walker};

/// The state of [`Walker::Ruby`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct RubyWalker {
    search: ThreadSearch,
    frames: FrameWalk,
}

impl RuntimeWalker for RubyWalker {
    const WALKER: Walker = Walker::Ruby;
    type Layout = Process;

    #[inline(always)]
    fn add_frames<H: WalkHost>(
        &mut self,
        process: &Process,
        host: &mut H,
        code: &mut H::CodeBuffer,
    ) {
        let stack_pointer = host.draft().record.registers.stack_pointer(host.settings().arch());
        let steps = self.search.run(process, host, stack_pointer, host.thread_hint());
        host.draft_mut().steps += steps;
        if self.search.thread == 0 {
            return;
        }
        host.set_thread_hint(self.search.thread);
        self.walk_thread(process, host, code);
        if host.settings().tracks_waits()
            && let Some(gvl) = Gvl::of(process, host, self.search.thread)
        {
            let [futex, _] = host.draft().record.registers.arguments(host.settings().arch());
            let flags = gvl.flags(host, futex);
            host.draft_mut().record.flags |= flags;
        }
    }

    fn list_threads(process: &Process, memory: &impl Memory, mut add: impl FnMut(u64, u64)) {
        for thread in process.threads(memory) {
            process.thread_id(memory, thread).into_iter().for_each(|id| add(id.into(), thread));
        }
    }
}

impl RubyWalker {
    #[inline(always)]
    fn walk_thread<H: WalkHost>(
        &mut self,
        process: &Process,
        host: &mut H,
        code: &mut H::CodeBuffer,
    ) {
        self.frames.begin(&self.search.context);
        let limit = host.draft().frame_limit(MAX_FRAMES);
        host.draft_mut().open_section();
        let (frames, walked) = (&mut self.frames, &mut *host);
        let steps = H::repeat(limit, move || frames.step(process, walked, code));
        let draft = host.draft_mut();
        draft.steps += steps;
        let (frames, reached_end) = (draft.close_section::<Frame>(), self.frames.is_over().into());
        Walked { runtime: process.evaluation, frames, reached_end, ..Walked::zeroed() }
            .add_to(draft, Self::WALKER);
    }
}
