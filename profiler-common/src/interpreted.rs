//! What the walkers of all [interleaved](crate::Placement::Interleaved) interpreters add to a sample:
//! a section of [`Frame`]s, innermost first, and one [`Walked`].
//!
//! An *evaluation* is one call of the interpreter's loop on the native stack. Each runs a group of
//! frames, of which the outermost is its *entry*.

use bytemuck::{Pod, Zeroable};

use crate::{SampleDraft, Trouble, Walker};

/// The most [`Frame`]s of one sample. In CPython, a call from C takes two.
pub const MAX_FRAMES: usize = 1152;

/// One interpreter frame, as it follows a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Frame {
    /// [`CodeObject::key`](crate::CodeObject::key), or zero for a frame that runs no code.
    pub code: u64,
    /// Where the frame is in its code, as its runtime counts: an offset, or a line. Only known if
    /// lines were asked for. A [`Self::NATIVE`] frame has the low half of its function's address.
    pub instruction: u32,
    /// Non-zero if the frame is the outermost of the frames that one evaluation runs.
    pub is_entry: u16,
    /// One of the constants below.
    pub kind: u16,
}

impl Frame {
    /// An evaluation runs the frame.
    pub const EVALUATED: u16 = 0;
    /// A suspended generator that has been linked while an exception is passed on through it.
    pub const DELEGATING: u16 = 1;
    /// The interpreter's record of a call to a function that is written in C.
    pub const NATIVE: u16 = 2;
}

/// What a sample says about its [`Frame`]s, if it has any.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Walked {
    /// An address from the walker's layout, which the agent checks, as it may be from before an exec.
    pub runtime: u64,
    /// An address in the native frame of the evaluation that runs the innermost frames, or zero.
    pub innermost_evaluation: u64,
    /// How many frames there are.
    pub frames: u32,
    /// Non-zero if the frames are all that the thread has.
    pub reached_end: u16,
    /// Non-zero if the frames are this thread's only provided that its native stack has an evaluation.
    pub needs_evaluation: u16,
}

impl Walked {
    /// Follows the closed section of the frames.
    #[inline(always)]
    pub(crate) fn add_to(self, draft: &mut SampleDraft, walker: Walker) {
        if self.frames != 0 {
            draft.record.set_walker(walker);
            draft.add_section(self);
        }
        match self.reached_end {
            0 if self.frames < draft.frame_limit(MAX_FRAMES) => {
                draft.mark(Trouble::FrameListBroken)
            }
            0 => draft.mark_limit(),
            _ => {}
        }
    }
}
