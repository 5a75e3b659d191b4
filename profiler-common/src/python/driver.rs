//! Finds a thread's state, and walks all its frames into a sample.

use core::borrow::BorrowMut;

use bytemuck::{Pod, Zeroable};

use super::Process;
use super::gil::Gil;
use super::thread::{RunningThread, ThreadSearch};
use crate::interpreted::{Frame, MAX_FRAMES};
use crate::{Memory, OwnIds, RuntimeWalker, SampleRecord, Trouble, WalkHost, Walker};

/// The most steps of a search for the running thread: one for each state, and each frame followed.
const MAX_SEARCH_STEPS: u32 = 8192;

/// The state of [`Walker::Python`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct PythonWalker {
    search: ThreadSearch,
}

impl RuntimeWalker for PythonWalker {
    const WALKER: Walker = Walker::Python;
    type Layout = Process;

    #[inline(always)]
    fn add_frames<H: WalkHost>(
        &mut self,
        process: &Process,
        host: &mut H,
        code: &mut H::CodeBuffer,
    ) {
        let state = match self.find_thread(process, host) {
            Some(()) => self.walk_thread(process, host, code).unwrap_or(0),
            None => 0,
        };
        if host.settings().tracks_waits() {
            mark_gil(process, host, state);
        }
    }

    fn list_threads(process: &Process, memory: &impl Memory, mut add: impl FnMut(u64, u64)) {
        process.states_by_thread(memory).for_each(|(thread, state)| add(thread, state));
    }
}

impl PythonWalker {
    #[inline(always)]
    fn find_thread<H: WalkHost>(&mut self, process: &Process, host: &mut H) -> Option<()> {
        let OwnIds { pid, tid } = host.own_ids(process.pid_namespace)?;
        let stack_pointer = host.draft().record.registers.stack_pointer(host.settings().arch());
        self.search.wanted = RunningThread { id: tid, process: pid, stack_pointer };
        if self.search.begin(process, host, host.thread_hint()).is_some() {
            let (search, memory) = (&mut self.search, &*host);
            let steps = H::repeat(MAX_SEARCH_STEPS, move || search.step(process, memory));
            host.draft_mut().steps += steps;
        }
        (!self.search.found.frames.is_over()).then_some(())
    }

    /// Returns the address of the thread's state. None if the frames may be another thread's.
    #[inline(always)]
    fn walk_thread<H: WalkHost>(
        &mut self,
        process: &Process,
        host: &mut H,
        code: &mut H::CodeBuffer,
    ) -> Option<u64> {
        let limit = host.draft().frame_limit(MAX_FRAMES);
        host.draft_mut().open_section();
        let (walker, walked) = (&mut *self, &mut *host);
        let steps = H::repeat(limit, move || walker.add_frame(process, walked, code));
        let (search, draft) = (&self.search, host.draft_mut());
        draft.steps += steps;
        let frames = draft.close_section::<Frame>();
        if !search.is_confirmed() {
            draft.discard_section();
            draft.mark(Trouble::ThreadUnproved);
            host.set_thread_hint(0);
            return None;
        }
        search.summary(process, frames).add_to(draft, Self::WALKER);
        host.set_thread_hint(search.found.state);
        Some(search.found.state)
    }

    #[inline(always)]
    fn add_frame<H: WalkHost>(
        &mut self,
        process: &Process,
        host: &mut H,
        code: &mut H::CodeBuffer,
    ) -> Option<()> {
        let (frames, with_lines) =
            (&mut self.search.found.frames, host.settings().interpreter_lines);
        let frame = frames.step(&process.layout, host, code.borrow_mut(), with_lines != 0)?;
        host.draft_mut().push(frame)?;
        if frame.code != 0 {
            host.send_code(code);
        }
        Some(())
    }
}

/// Sets the sample's flags about the GIL. `state` is the thread's, or zero if it has none.
#[inline(always)]
fn mark_gil(process: &Process, host: &mut impl WalkHost, state: u64) -> Option<()> {
    let gil = Gil::of(process, host, state)?;
    let [futex, _] = host.draft().record.registers.arguments(host.settings().arch());
    let flags = gil.flags(process, host, state, futex);
    host.draft_mut().record.flags |= flags;
    if host.has_gil_waiter() && Gil::of(process, host, 0)? == gil {
        host.draft_mut().record.flags |= SampleRecord::GIL_IS_WANTED;
    }
    Some(())
}
