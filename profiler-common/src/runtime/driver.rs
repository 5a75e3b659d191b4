//! Walks a whole stack of native and runtime frames into a sample.

use core::borrow::BorrowMut;
use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

use super::frame::{Current, Frame, Next};
use super::places::FramePlace;
use crate::code_object::mix;
use crate::unwind::{Cursor, MAX_FRAMES, Position, Rule};
use crate::{CodeObject, KernelSettings, Memory, SampleRecord, Trouble, WalkHost};

/// What one runtime adds to a [`MixedWalk`]: it names its own frames, and finds their callers.
pub(super) trait FrameReader {
    type Layout;

    /// Prepares for a new stack.
    fn begin(&mut self, layout: &Self::Layout, memory: &impl Memory);

    /// Fills in the walk's current frame, and calls [`MixedWalk::advance`]. Describes the frame's
    /// function in `code`, unless the host has sent it. None if the frame is no real one.
    fn read_frame(
        &mut self,
        layout: &Self::Layout,
        walk: &mut MixedWalk,
        host: &impl WalkHost,
        code: &mut CodeObject,
    ) -> Option<()>;

    /// Whether the agent must read the code that a named frame runs, before that can be freed.
    fn has_code_to_read(frame: &Frame, settings: &KernelSettings) -> bool;
}

/// A position in the stack.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct MixedWalk {
    /// The native walker, which is at the frame that is next.
    cursor: Cursor,
    /// The next frame's entry, or zero at the end.
    entry: u64,
    pub current: Current,
}

impl MixedWalk {
    /// Adds the user stack to the host's draft.
    #[inline(always)]
    pub fn add_frames<R: FrameReader, H: WalkHost>(
        &mut self,
        reader: &mut R,
        layout: &R::Layout,
        host: &mut H,
        code: &mut H::CodeBuffer,
    ) {
        let arch = host.settings().arch();
        self.entry = self.cursor.begin(arch, &host.draft().record.registers, host).unwrap_or(0);
        reader.begin(layout, host);
        let draft = host.draft_mut();
        self.cursor.note_flags(draft.record.flags);
        draft.record.flags |= SampleRecord::TAGGED;
        draft.open_section();
        let limit = draft.frame_limit(MAX_FRAMES);
        let (walk, walked) = (&mut *self, &mut *host);
        let steps = H::repeat(limit, move || walk.add_frame(reader, layout, walked, code));
        let draft = host.draft_mut();
        draft.steps += steps;
        draft.close_section::<Frame>();
        self.cursor.note_ending(draft);
        if matches!(self.current.next, Next::UNKNOWN | Next::INVALID) {
            // The cursor knows nothing about a frame of the runtime.
            draft.troubles &= !Trouble::AT_A_FRAME;
            draft.mark(Trouble::UnknownFrame);
        }
    }

    /// Moves on to the current frame's caller, in the way that [`Current::next`] says. None if the
    /// current frame is invalid. A native frame is left through the memory that `stack_at` gives.
    #[inline(always)]
    pub fn advance<M: Memory>(
        &mut self,
        host: &impl WalkHost,
        stack_at: impl FnOnce(&Position) -> M,
    ) -> Option<()> {
        let (Self { cursor, entry, current }, arch) = (self, host.settings().arch());
        // The verifier need not remember how that was decided.
        let next = match black_box(&mut *current).next {
            Next::INVALID => return None,
            Next::UNKNOWN => None,
            Next::FOUND => cursor.jump(&current.caller, Rule::of_kind(Rule::RUNTIME)),
            Next::ON_ENTRY => cursor.jump(&current.caller, Rule::on_entry(arch)),
            _ => cursor.step(arch, &host.draft().record.registers, host, &stack_at(&current.at)),
        };
        *entry = next.unwrap_or(0);
        Some(())
    }

    /// After [`Self::advance`]: whether the caller has another frame pointer, or there is no caller.
    #[inline(always)]
    pub fn has_left_frame_pointer(&self) -> bool {
        self.entry == 0 || self.cursor.position().frame_pointer != self.current.at.frame_pointer
    }

    #[inline(always)]
    fn add_frame<R: FrameReader, H: WalkHost>(
        &mut self,
        reader: &mut R,
        layout: &R::Layout,
        host: &mut H,
        code: &mut H::CodeBuffer,
    ) -> Option<()> {
        self.current.begin(Some(self.entry).filter(|&entry| entry != 0)?, &self.cursor);
        let described: &mut CodeObject = code.borrow_mut();
        described.key = 0;
        reader.read_frame(layout, self, host, described)?;
        let (current, frame) = (&self.current, self.current.frame);
        host.draft_mut().push_user_frame(frame, frame.entry)?;
        if frame.function == 0 {
            return Some(());
        }
        if frame.function == described.key && host.send_code(code).is_some() {
            host.set_sent_key(current.identity, frame.function);
        }
        if R::has_code_to_read(&frame, host.settings()) {
            // Only a look right after the sample tells whose exit a deoptimized frame is at, so
            // its place is always new.
            let time = current.is_deoptimized.wrapping_mul(host.draft().record.time_ns);
            let hash = mix(mix(current.identity.wrapping_add(time), frame.entry), frame.detail);
            host.report_place(&frame, FramePlace { hash, is_interrupted: current.is_interrupted });
        }
        Some(())
    }
}
