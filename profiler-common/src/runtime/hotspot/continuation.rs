//! Follows a virtual thread's stack into the heap, and back to its carrier.
//!
//! A thread that has yielded gets only its innermost frames back. The last of them returns to a
//! barrier, and the rest wait in a list of `StackChunk` objects, with relative links.
//!
//! ```text
//!   | Continuation.enterSpecial |
//!   | ContinuationEntry         | -> Continuation -> StackChunk -> StackChunk
//!   | arguments                 |
//!   | return barrier            |
//!   | frames that are back      |
//! ```

use bytemuck::{Pod, Zeroable};

use crate::Memory;
use crate::unwind::Position;

/// How far the entry is looked for, above the arguments that did not fit in registers.
const SEARCHED_WORDS: u64 = 12;

/// The addresses of the JVM's variables, which it sets as it starts. All zero if it lacks any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Continuations {
    /// `StubRoutines::_cont_returnBarrier`
    pub return_barrier: u64,
    /// `ContinuationEntry::_return_pc`
    pub entry_return: u64,
    /// `UseCompressedOops`
    pub is_compressed: u64,
    /// The base of compressed references.
    pub reference_base: u64,
    /// The shift of compressed references.
    pub reference_shift: u64,
    /// The offset of `Continuation.tail`.
    pub tail: u64,
    /// The offset of `StackChunk.cont`.
    pub owner: u64,
    /// The offset of `StackChunk.parent`.
    pub parent: u64,
    /// The offset of `StackChunk.sp`.
    pub top: u64,
    /// The offset of `StackChunk.bottom`.
    pub bottom: u64,
    /// The offset of a chunk's frames.
    pub frames: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct HeapFrames {
    /// Zero if the JVM has no virtual threads.
    pub return_barrier: u64,
    /// Where the frames of the current chunk end. Zero while the walk is on the thread's stack.
    pub end: u64,
    /// The chunk to go on with, or zero after the last.
    next_chunk: u64,
    entry: u64,
    /// A reference is `base + ((word & mask) << shift)`.
    base: u64,
    mask: u64,
    shift: u64,
}

impl HeapFrames {
    #[inline(always)]
    pub fn begin(&mut self, layout: &Continuations, memory: &(impl Memory + ?Sized)) {
        (self.end, self.return_barrier) = (0, 0);
        if layout.return_barrier != 0 {
            self.return_barrier = memory.read(layout.return_barrier).unwrap_or(0);
        }
    }

    /// Finds the first chunk, from the end of the frame that returns to the barrier.
    #[inline(always)]
    pub fn find(
        &mut self,
        layout: &Continuations,
        memory: &(impl Memory + ?Sized),
        frame_end: u64,
    ) -> Option<()> {
        (self.base, self.mask, self.shift) = (0, u64::MAX, 0);
        if memory.read::<u8>(layout.is_compressed)? != 0 {
            (self.base, self.mask) = (memory.read(layout.reference_base)?, u32::MAX.into());
            self.shift = memory.read::<u32>(layout.reference_shift)?.into();
        }
        let tail = u64::from(memory.read::<u32>(layout.tail)?);
        let owner = u64::from(memory.read::<u32>(layout.owner)?);
        for word in 0..SEARCHED_WORDS {
            // The entry is aligned to two words, and has the continuation in its second or third.
            self.entry = frame_end.wrapping_add(16 * (word / 2));
            let continuation: u64 = memory.read(frame_end.wrapping_add(8 * (word + 1)))?;
            self.next_chunk = self.reference(memory, continuation.wrapping_add(tail));
            // A chunk points back, which no argument would by chance.
            let back = self.reference(memory, self.next_chunk.wrapping_add(owner));
            if back != 0 && back == continuation {
                return Some(());
            }
        }
        None
    }

    /// The first frame of the next chunk, or the carrier's after the last.
    #[inline(always)]
    pub fn next(
        &mut self,
        layout: &Continuations,
        memory: &(impl Memory + ?Sized),
        caller: &mut Position,
    ) -> Option<()> {
        // Only the first chunk can be empty.
        for _ in 0..2 {
            let chunk = self.next_chunk;
            if chunk == 0 {
                let instruction = memory.read(layout.entry_return)?;
                *caller = Position { instruction, stack_pointer: self.entry, frame_pointer: 0 };
                self.end = 0;
                return Some(());
            }
            let member = |offset| Some(chunk.wrapping_add(memory.read::<u32>(offset)?.into()));
            let frames = member(layout.frames)?;
            let place = |offset| {
                Some(frames.wrapping_add(8 * u64::from(memory.read::<u32>(member(offset)?)?)))
            };
            caller.stack_pointer = place(layout.top)?;
            self.end = place(layout.bottom)?;
            self.next_chunk = self.reference(memory, member(layout.parent)?);
            if caller.stack_pointer < self.end {
                let link = caller.stack_pointer.wrapping_sub(16);
                let [words, instruction]: [u64; 2] = memory.read(link)?;
                (caller.frame_pointer, caller.instruction) = (relative(link, words), instruction);
                return Some(());
            }
        }
        None
    }

    /// Zero if the reference is null, or cannot be read.
    #[inline(always)]
    fn reference(&self, memory: &(impl Memory + ?Sized), address: u64) -> u64 {
        match memory.read::<u64>(address).unwrap_or(0) & self.mask {
            0 => 0,
            word => self.base.wrapping_add(word << (self.shift % 64)),
        }
    }
}

/// In a chunk, a frame's pointers into the stack are counts of words from `base`.
#[inline(always)]
pub(super) fn relative(base: u64, words: u64) -> u64 {
    base.wrapping_add(words << 3)
}
