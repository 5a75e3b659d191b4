//! Finds the running thread's state in the interpreters' lists.
//!
//! CPython's own pointer to it is null while the GIL is released, and stripping hides where it is.
//! A state has the id of the thread that made it, but any thread can run it, and `fork` changes the
//! id. So the id only picks a candidate. What proves it is that its innermost evaluation keeps a
//! record on the running thread's C stack:
//!
//! ```text
//!         | pthread_t  |   top of the stack, except in the main thread
//!         | evaluation |   of an outer state
//!         | evaluation |   <- the nearest above sp is the one that runs
//!   sp -> | ...        |
//! ```

use bytemuck::{Pod, Zeroable};

use super::frames::{ANY_FRAME, FIRST_SHIM_OWNER, FrameWalk};
use super::{Layout, Process};
use crate::Memory;
use crate::interpreted::{MAX_FRAMES, Walked};

/// Addresses this close above the stack pointer may be on the same stack.
const NEARBY_STACK_BYTES: u64 = 1 << 20;
/// `py_recursion_remaining` in 3.12's `PyThreadState`, which `py_recursion_limit` follows.
const RECURSION_BUDGET: u16 = 28;

/// The thread that was sampled.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RunningThread {
    /// The thread's id, as its own PID namespace numbers it.
    pub id: u32,
    /// The thread's process, numbered likewise.
    pub process: u32,
    /// The user stack pointer.
    pub stack_pointer: u64,
}

/// A thread state that has frames.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Candidate {
    /// Where the state is.
    pub state: u64,
    /// The walk of the state's frames, which is over from the start if there is no candidate.
    pub frames: FrameWalk,
    /// The `pthread_t` of the state, if it has the running thread's id. Otherwise zero.
    own_pthread: u64,
    /// Non-zero if this may be the state that a forked process has inherited, with its parent's id.
    may_be_inherited: u64,
}

/// A position in the lists, which are searched by id, and then if need be by stack address.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ThreadSearch {
    /// The thread to find.
    pub wanted: RunningThread,
    /// The best candidate so far.
    pub found: Candidate,
    /// Non-zero if `found` is only the nearest by address, and so may be on the next stack up.
    pub is_unproven: u64,
    first_interpreter: u64,
    next_interpreter: u64,
    next_state: u64,
    has_subinterpreters: u64,
    is_by_address: u64,
    /// A candidate whose innermost evaluation is being looked for, and how far that has got.
    pending: Candidate,
    pending_frame: u64,
    frames_followed: u64,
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
        let layout = &process.layout;
        self.found.frames = FrameWalk::zeroed();
        (self.is_unproven, self.is_by_address, self.next_state, self.pending_frame) = (0, 0, 0, 0);
        self.first_interpreter = memory.field(process.runtime, layout.first_interpreter)?;
        self.next_interpreter = self.first_interpreter;
        self.has_subinterpreters = memory.field(self.first_interpreter, layout.next_interpreter)?;
        if self.has_subinterpreters == 0 && self.read_candidate(layout, memory, hint).is_some() {
            self.found = self.pending;
            return None;
        }
        Some(())
    }

    /// Looks at one more interpreter, state or frame. None once the search is over.
    #[inline(always)]
    pub fn step(&mut self, process: &Process, memory: &(impl Memory + ?Sized)) -> Option<()> {
        let layout = &process.layout;
        if self.pending_frame != 0 {
            self.follow_frame(layout, memory);
        } else if self.next_state != 0 {
            let state = self.next_state;
            self.next_state = memory.field(state, layout.next_thread).unwrap_or(0);
            if self.read_candidate(layout, memory, state).is_some() {
                (self.pending_frame, self.frames_followed) = (self.pending.frames.frame(), 0);
            }
        } else if self.next_interpreter != 0 {
            self.next_state = memory.field(self.next_interpreter, layout.first_thread)?;
            self.next_interpreter = memory.field(self.next_interpreter, layout.next_interpreter)?;
        } else if self.is_by_address == 0 {
            (self.is_by_address, self.next_interpreter) = (1, self.first_interpreter);
        } else {
            return None;
        }
        // With several interpreters, a nearer evaluation may be that of a state with another id.
        let is_settled = !self.found.frames.is_over()
            && self.is_by_address == 0
            && self.has_subinterpreters == 0;
        (!is_settled).then_some(())
    }

    /// After the frames are walked: whether they are on this thread. A hint is only checked now.
    #[inline(always)]
    pub fn is_confirmed(&self) -> bool {
        self.is_by_address != 0 || self.found.is_running_on(&self.wanted)
    }

    /// What a sample says about the frames, once this many have been walked.
    #[inline(always)]
    pub fn summary(&self, process: &Process, frames: u32) -> Walked {
        Walked {
            runtime: process.runtime,
            innermost_evaluation: self.found.frames.innermost_evaluation,
            frames,
            reached_end: self.found.frames.is_whole().into(),
            needs_evaluation: self.is_unproven as u16,
        }
    }

    /// Fills in `pending`. A state without frames is no candidate, as it may have been freed.
    #[inline(always)]
    fn read_candidate(
        &mut self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        state: u64,
    ) -> Option<()> {
        let (wanted, pending) = (&self.wanted, &mut self.pending);
        (pending.state, pending.own_pthread, pending.may_be_inherited) = (state, 0, 0);
        if memory.field::<u64>(state, layout.thread_id)? == wanted.id.into() {
            pending.own_pthread = memory.field(state, layout.pthread)?;
        } else if wanted.id == wanted.process
            && memory.field::<u64>(state, layout.next_thread)? == 0
        {
            pending.may_be_inherited = 1;
        } else if self.is_by_address == 0 {
            return None;
        }
        let mut c_frame: u64 =
            if layout.c_frame == 0 { 0 } else { memory.field(state, layout.c_frame)? };
        let holder = if layout.c_frame == 0 { state } else { c_frame };
        let mut frame: u64 = memory.field(holder, layout.current_frame)?;
        let caller: u64 = memory.field(frame, layout.previous_frame)?;
        // For a dozen instructions of each resume and yield, 3.12 shows a generator without a caller.
        // The evaluation before it goes on, and the depth tells if that skips any frame.
        let mut expected_depth = 0;
        if caller == 0 && layout.c_frame != 0 && layout.frame_is_entry == 0 {
            let [remaining, limit]: [i32; 2] = memory.field(state, RECURSION_BUDGET)?;
            expected_depth = limit.wrapping_sub(remaining).into();
            c_frame = memory.field(c_frame, layout.outer_c_frame)?;
            frame = memory.field(c_frame, layout.current_frame)?;
        }
        // Before 3.13 an evaluation shows its record before it fills it in, and until then the frames
        // are those that an earlier call has left. The record before it has the true caller.
        let mut entry_caller = ANY_FRAME;
        if layout.c_frame != 0 {
            let outer = memory.field(c_frame, layout.outer_c_frame)?;
            entry_caller = memory.field(outer, layout.current_frame)?;
        }
        (caller != 0 || layout.has_base_frame == 0).then(|| {
            pending.frames =
                FrameWalk::from_innermost(frame, c_frame, expected_depth, entry_caller);
        })
    }

    /// From 3.13 an evaluation's record is a frame, somewhere up the chain.
    #[inline(always)]
    fn follow_frame(&mut self, layout: &Layout, memory: &(impl Memory + ?Sized)) {
        let frame = core::mem::take(&mut self.pending_frame);
        if self.pending.frames.innermost_evaluation == 0 {
            if memory.field(frame, layout.frame_owner).unwrap_or(0_u8) >= FIRST_SHIM_OWNER {
                self.pending.frames.innermost_evaluation = frame;
            } else if self.frames_followed < MAX_FRAMES as u64 {
                self.frames_followed += 1;
                self.pending_frame = memory.field(frame, layout.previous_frame).unwrap_or(0);
            }
        }
        if self.pending_frame == 0 {
            self.keep_if_better();
        }
    }

    #[inline(always)]
    fn keep_if_better(&mut self) {
        let distance = self.pending.distance_from(&self.wanted);
        let is_first = self.found.frames.is_over();
        if !is_first && distance >= self.found.distance_from(&self.wanted) {
            return;
        }
        if self.pending.is_running_on(&self.wanted) {
            (self.found, self.is_unproven) = (self.pending, 0);
        } else if self.is_by_address != 0 && distance < NEARBY_STACK_BYTES {
            // Whatever is nearer than a proven evaluation is on the same stack.
            (self.found, self.is_unproven) = (self.pending, self.is_unproven | u64::from(is_first));
        }
    }
}

impl Candidate {
    #[inline(always)]
    fn distance_from(&self, thread: &RunningThread) -> u64 {
        self.frames.innermost_evaluation.wrapping_sub(thread.stack_pointer)
    }

    #[inline(always)]
    fn is_running_on(&self, thread: &RunningThread) -> bool {
        let (evaluation, pthread) = (self.frames.innermost_evaluation, self.own_pthread);
        let stack_pointer = thread.stack_pointer;
        if pthread == 0 {
            self.may_be_inherited != 0 && self.distance_from(thread) < NEARBY_STACK_BYTES
        } else if evaluation == 0 {
            // The evaluation is too deep to reach, or the frames are changing. The walk will be marked.
            true
        } else if stack_pointer > pthread {
            evaluation >= stack_pointer
        } else {
            // Far from its own stack, the thread is in a coroutine or a signal handler.
            (stack_pointer..pthread).contains(&evaluation)
                || pthread - stack_pointer > NEARBY_STACK_BYTES
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CodeObject;

    const THREAD: u32 = 7;
    /// Indices of words. An entry frame is its owner and then its caller.
    const STATE: usize = 4;
    const INNER_RECORD: usize = 8;
    const OUTER_RECORD: usize = 10;
    const ROOT_RECORD: usize = 12;
    const INNER_ENTRY: usize = 14;
    const OUTER_ENTRY: usize = 16;
    const STALE_ENTRY: usize = 18;

    /// Two evaluations of 3.12 that run no code. Returns how many frames were found, and if that is all.
    fn walk_with_inner_entry_linked_to(caller: usize) -> (usize, bool) {
        let at = |word: usize| 8 * word as u64;
        let shim = FIRST_SHIM_OWNER.into();
        let mut words = [0_u64; 20];
        for (word, pair) in [
            (0, [at(2), 0]),
            (STATE, [THREAD.into(), at(INNER_RECORD)]),
            (INNER_RECORD, [at(INNER_ENTRY), at(OUTER_RECORD)]),
            (OUTER_RECORD, [at(OUTER_ENTRY), at(ROOT_RECORD)]),
            (INNER_ENTRY, [shim, at(caller)]),
            (OUTER_ENTRY, [shim, 0]),
            (STALE_ENTRY, [shim, 0]),
        ] {
            words[word..word + 2].copy_from_slice(&pair);
        }
        let memory: &[u8] = bytemuck::cast_slice(&words);
        let layout =
            Layout { c_frame: 8, outer_c_frame: 8, previous_frame: 8, ..Layout::default() };
        let process = Process { runtime: 0, pid_namespace: [0; 2], layout };
        let mut search = ThreadSearch::zeroed();
        search.wanted.id = THREAD;
        search.begin(&process, memory, at(STATE));
        let (walk, mut code) = (&mut search.found.frames, CodeObject::zeroed());
        let step = || (!walk.is_over()).then(|| walk.step(&layout, memory, &mut code, false))?;
        (core::iter::from_fn(step).count(), walk.is_whole())
    }

    #[test]
    fn a_link_that_an_earlier_evaluation_has_left_is_not_followed() {
        assert_eq!(walk_with_inner_entry_linked_to(OUTER_ENTRY), (2, true));
        assert_eq!(walk_with_inner_entry_linked_to(STALE_ENTRY), (1, false));
    }
}
