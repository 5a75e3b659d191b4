//! Finds the running thread's state in the interpreters' lists.
//!
//! CPython's own pointer to it is null while the GIL is released, and stripping hides where it is.

use bytemuck::{Pod, Zeroable};

use super::{FrameWalk, Process};
use crate::Memory;

/// A C frame this close above the stack pointer is on the running thread's own stack.
const NEARBY_STACK_BYTES: u64 = 1 << 20;
/// `py_recursion_remaining` in 3.12's `PyThreadState`, which `py_recursion_limit` follows.
const RECURSION_BUDGET: u16 = 28;

/// The thread that was sampled.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct RunningThread {
    /// As its own PID namespace numbers it.
    pub id: u32,
    /// Its process, numbered likewise.
    pub process: u32,
    /// In user space.
    pub stack_pointer: u64,
}

/// A position in the lists.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ThreadSearch {
    /// The thread to find.
    pub wanted: RunningThread,
    next_interpreter: u64,
    /// The thread state to look at, and in the end the one that was found.
    pub state: u64,
    /// Not over once a state has been found.
    pub frames: FrameWalk,
}

impl ThreadSearch {
    /// Tries `hint`, the state that was found last time. None if there is nothing left to search.
    #[inline(always)]
    pub fn begin(
        &mut self,
        process: &Process,
        memory: &(impl Memory + ?Sized),
        hint: u64,
    ) -> Option<()> {
        self.frames = FrameWalk::zeroed();
        self.next_interpreter = memory.field(process.runtime, process.layout.first_interpreter)?;
        // With several interpreters a thread has several states, and the newest runs innermost.
        let second: u64 = memory.field(self.next_interpreter, process.layout.next_interpreter)?;
        self.state = hint;
        if second == 0 && self.try_state(process, memory).is_some() {
            return None;
        }
        self.state = 0;
        Some(())
    }

    /// Looks at one more interpreter or thread. None once the search is over.
    #[inline(always)]
    pub fn step(&mut self, process: &Process, memory: &(impl Memory + ?Sized)) -> Option<()> {
        let layout = &process.layout;
        if self.state == 0 {
            self.state = memory.field(self.next_interpreter, layout.first_thread)?;
            self.next_interpreter = memory.field(self.next_interpreter, layout.next_interpreter)?;
        } else if self.try_state(process, memory).is_some() {
            return None;
        } else {
            self.state = memory.field(self.state, layout.next_thread)?;
        }
        Some(())
    }

    /// A state without frames never matches, as it may have been freed.
    #[inline(always)]
    fn try_state(&mut self, process: &Process, memory: &(impl Memory + ?Sized)) -> Option<()> {
        let (layout, wanted) = (&process.layout, &self.wanted);
        let mut c_frame: u64 =
            if layout.c_frame == 0 { 0 } else { memory.field(self.state, layout.c_frame)? };
        // 3.11 leaves the parent's id in the state of a thread that has forked, which is the oldest.
        let has_forked = || {
            wanted.id == wanted.process
                && c_frame.wrapping_sub(wanted.stack_pointer) < NEARBY_STACK_BYTES
                && memory.field::<u64>(self.state, layout.next_thread) == Some(0)
        };
        if memory.field::<u64>(self.state, layout.thread_id)? != wanted.id.into() && !has_forked() {
            return None;
        }
        let holder = if layout.c_frame == 0 { self.state } else { c_frame };
        let mut frame: u64 = memory.field(holder, layout.current_frame)?;
        let caller: u64 = memory.field(frame, layout.previous_frame)?;
        // For a dozen instructions of each resume and yield, 3.12 shows a generator without a caller.
        // The evaluation before it goes on, and the depth tells if that passes over any frame.
        let mut expected_depth = 0;
        if caller == 0 && layout.outer_c_frame != 0 {
            let [remaining, limit]: [i32; 2] = memory.field(self.state, RECURSION_BUDGET)?;
            expected_depth = limit.wrapping_sub(remaining).into();
            c_frame = memory.field(c_frame, layout.outer_c_frame)?;
            frame = memory.field(c_frame, layout.current_frame)?;
        }
        (caller != 0 || layout.has_base_frame == 0)
            .then(|| self.frames = FrameWalk::from_innermost(frame, c_frame, expected_depth))
    }
}
