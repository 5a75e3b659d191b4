//! HotSpot's compiled code keeps data in the frame pointer, and records the size of each frame.
//!
//! ```text
//!         compiled                          interpreted
//!         | return address         |        | return address         |
//!         | caller's frame pointer |  fp -> | caller's frame pointer |
//!         | ...                    |        | caller's stack pointer |
//!   sp -> | ...                    |        | stack pointer at a call|
//!                                           | Method                 |
//! ```
//!
//! The recorded size holds at a call to Java. Anywhere else the code may have pushed more, as a
//! collector's barrier does. There the walker only assumes a size, and the agent checks it.

mod code_cache;
mod continuation;
mod detail;
mod layout;
mod opcodes;

use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

use self::code_cache::CodeCache;
pub use self::continuation::Continuations;
use self::continuation::{HeapFrames, relative};
pub use self::detail::{Detail, FrameSize};
pub use self::layout::Layout;
use self::opcodes::{Progress, Window, call_target};
use super::frame::{Current, Next, SentFunctions};
use crate::code_object::mix;
use crate::unwind::ADDRESS_MASK;
use crate::{CodeObject, Memory, Registers};

/// A native leaf is taken for the function that a call leads to if it is this close behind it.
const NEARBY_CODE_BYTES: u64 = 4096;
/// From the saved place in the bytecode up to the frame pointer.
const INTERPRETED_WORDS: usize = 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Walk {
    cache: CodeCache,
    /// How the last frame was left: one of the constants below.
    last_step: u64,
    /// The current frame's `Method`, or else its blob. Zero if it has none.
    method: u64,
    blob: u64,
    window: Window,
    /// An interpreted frame's. Linux 6.1 has no room for them on the stack of the walk of a wait.
    slots: [u64; INTERPRETED_WORDS],
    heap: HeapFrames,
    /// The addresses of the first two generated frames, unless the thread is running Java code.
    innermost: [u64; 2],
    /// Where the current frame has saved its caller's frame pointer.
    link: u64,
    /// If the current frame is in a chunk: at least the chunk's end, if it is the last there.
    reach: u64,
}

/// The last frame was native, and its caller may have moved the stack pointer for it.
const NATIVE: u64 = 0;
const SURE: u64 = 1;
/// The last frame may have had more on the stack than its size, so this one must be at a call.
const DOUBTFUL: u64 = 2;
/// The last frame was a stub, and its caller may have pushed arguments.
const STUB: u64 = 3;
/// For [`Walk::innermost`]: the thread cannot be in the middle of a yield.
const RUNS_JAVA: [u64; 2] = [u64::MAX; 2];

impl Walk {
    #[inline(always)]
    pub fn begin(&mut self, layout: &Layout, memory: &(impl Memory + ?Sized)) {
        (self.last_step, self.innermost) = (NATIVE, [0; 2]);
        self.heap.begin(&layout.continuations, memory);
        self.cache.read(layout, memory);
    }

    /// Names the frame and finds its caller, if it is in generated code.
    #[inline(always)]
    pub fn examine(
        &mut self,
        layout: &Layout,
        registers: &Registers,
        memory: &(impl Memory + ?Sized),
        current: &mut Current,
        (code, sent): (&mut CodeObject, &impl SentFunctions),
    ) -> Option<()> {
        let at = current.at.instruction;
        if !self.cache.contains(at) {
            return self.native_frame(memory, current);
        }
        (self.method, self.blob, self.reach) = (0, 0, 0);
        if self.innermost[1] == 0 {
            self.innermost = [at, self.innermost[0]];
        }
        current.next = if self.last_step == NATIVE { Next::UNKNOWN } else { Next::INVALID };
        if !self.cache.is_interpreter(at) {
            self.blob = self.cache.blob_of(layout, memory, at)?;
            black_box(&mut *self).blob_frame(layout, memory, current, sent);
        } else if self.interpreted_frame(layout, registers, memory, current).is_none() {
            self.blob = self.cache.blob_of(layout, memory, at)?;
        }
        if black_box(&mut *current).next == Next::FOUND
            && black_box(&mut *self).cross_heap(layout, memory, current).is_none()
        {
            current.next = Next::UNKNOWN;
        }
        let Self { method, blob, .. } = *black_box(&mut *self);
        let describe = || match method {
            0 => layout.describe_stub(memory, blob, code).map(|()| code.key),
            _ => layout.describe(memory, method, code).map(|()| code.key),
        };
        match sent.key_of(current.identity).or_else(describe) {
            Some(key) => current.frame.function = key,
            None if current.is_interrupted != 0 => current.next = Next::UNKNOWN,
            None => current.next = Next::INVALID,
        }
        Some(())
    }

    /// Corrects the caller if it is among the frames that a virtual thread has left on the heap.
    #[inline(always)]
    fn cross_heap(
        &mut self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        current: &mut Current,
    ) -> Option<()> {
        let caller = &mut current.caller;
        if self.heap.end == 0 {
            if caller.instruction != self.heap.return_barrier {
                return Some(());
            }
            self.heap.find(&layout.continuations, memory, caller.stack_pointer)?;
        } else if self.reach < self.heap.end {
            caller.frame_pointer = relative(self.link, caller.frame_pointer);
            return Some(());
        }
        black_box(&mut *self).heap.next(&layout.continuations, memory, caller)?;
        // During a yield, the frames that have just been walked are in the chunk as well.
        let [one, other] = core::mem::replace(&mut self.innermost, RUNS_JAVA);
        (caller.instruction != one && caller.instruction != other).then_some(())
    }

    /// The frame pointer of a Java caller leads nowhere, so a frameless leaf needs another way out.
    #[inline(always)]
    fn native_frame(
        &mut self,
        memory: &(impl Memory + ?Sized),
        current: &mut Current,
    ) -> Option<()> {
        if core::mem::replace(&mut self.last_step, NATIVE) != NATIVE {
            current.next = Next::INVALID;
        } else if current.is_interrupted != 0 {
            current.leave_frameless(memory, current.at.stack_pointer.wrapping_add(8))?;
            let caller = Some(current.caller.instruction).filter(|&it| self.cache.contains(it))?;
            if current.at.instruction.wrapping_sub(call_target(memory, caller)?) < NEARBY_CODE_BYTES
            {
                current.next = Next::ON_ENTRY;
            }
        }
        Some(())
    }

    #[inline(always)]
    fn interpreted_frame(
        &mut self,
        layout: &Layout,
        registers: &Registers,
        memory: &(impl Memory + ?Sized),
        current: &mut Current,
    ) -> Option<()> {
        let (sp, fp) = (current.at.stack_pointer, current.at.frame_pointer);
        memory.read_into(fp.wrapping_sub(64), bytemuck::bytes_of_mut(&mut self.slots))?;
        let [saved_place, locals, _, _, _, method, at_call, callers_sp] = self.slots;
        let (start, length) =
            layout.bytecode(memory, method).filter(|_| sp <= fp.wrapping_sub(24))?;
        let mut index = saved_place.wrapping_sub(start);
        // Between two frames the register may be left over from any interpreted caller.
        if current.is_interrupted != 0 {
            // From JDK 22 it is in words from the frame pointer.
            let at_call =
                if (at_call as i64) < 0 { fp.wrapping_add(at_call << 3) } else { at_call };
            match registers.r13().wrapping_sub(start) {
                running if running <= length.into() => index = running,
                _ if at_call == registers.r13() || at_call == sp => {}
                _ => return None,
            }
            self.innermost = RUNS_JAVA;
        }
        current.leave_frame(memory, fp.wrapping_add(16))?;
        let callers_sp = if self.heap.end == 0 { callers_sp } else { relative(fp, callers_sp) };
        (current.caller.stack_pointer, current.next) = (callers_sp, Next::FOUND);
        (self.link, self.reach) = (fp, relative(fp, locals).wrapping_add(8));
        let index = index.min(u16::MAX.into()) as u16;
        current.frame.detail = Detail::Interpreted { method, index }.packed();
        (self.method, self.last_step) = (method, SURE);
        Some(())
    }

    #[inline(always)]
    fn blob_frame(
        &mut self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        current: &mut Current,
        sent: &impl SentFunctions,
    ) -> Option<()> {
        let frame_bytes = 8 * u64::from(memory.field::<u32>(self.blob, layout.blob_frame_words)?);
        if memory.field::<u16>(self.blob, layout.blob_header_bytes)? == layout.nmethod_bytes {
            self.compiled_frame(layout, memory, current, frame_bytes, sent)?;
        } else if current.at.instruction == self.cache.call_stub_return {
            current.leave_frame(memory, current.at.frame_pointer.wrapping_add(16))?;
            (self.last_step, current.frame.detail) = (NATIVE, Detail::CallStub.packed());
        } else {
            (self.last_step != DOUBTFUL && self.heap.end == 0).then_some(())?;
            current.next = Next::UNKNOWN;
            self.stub_frame(layout, memory, current, frame_bytes)?;
            self.last_step = STUB;
        }
        current.next = Next::FOUND;
        Some(())
    }

    #[inline(always)]
    fn compiled_frame(
        &mut self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        current: &mut Current,
        frame_bytes: u64,
        sent: &impl SentFunctions,
    ) -> Option<()> {
        let (blob, mut at, sp) = (self.blob, current.at.instruction, current.at.stack_pointer);
        // A frame that is to be deoptimized has had its return address replaced.
        if at == layout.place(memory, blob, layout.nmethod_deopt_handler)? {
            if current.is_interrupted == 0 {
                let slot: u32 = memory.field(blob, layout.nmethod_original_return)?;
                at = memory.read(sp.wrapping_add(slot.into()))?;
                let blob_bytes: u32 = memory.field(blob, layout.blob_bytes)?;
                (at.wrapping_sub(blob) < blob_bytes.into()).then_some(())?;
                current.frame.entry = current.frame.entry & !ADDRESS_MASK | at;
            }
        } else if self.last_step == DOUBTFUL {
            call_target(memory, at)?;
        }
        let (id, offset) = (memory.field(blob, layout.nmethod_id)?, at.wrapping_sub(blob) as u32);
        current.frame.detail = Detail::Compiled { id, offset, assumed_words: 0 }.packed();
        self.method = memory.field(blob, layout.nmethod_method)?;
        // A `Method` alone has no identity, as another may get its address once it is unloaded.
        current.identity = mix(mix(mix(0, blob), self.method), id.into());
        let may_have_pushed = matches!(black_box(self.last_step), NATIVE | STUB);
        self.last_step = if self.last_step == NATIVE { DOUBTFUL } else { SURE };
        let end = sp.wrapping_add(frame_bytes);
        (self.link, self.reach) = (end.wrapping_sub(16), end.wrapping_add(16));
        if frame_bytes == 0 {
            return current.leave_frameless(memory, sp.wrapping_add(8));
        }
        // The wrapper of a native method links its frame, which proves the size.
        if !may_have_pushed || current.at.frame_pointer == self.link {
            return current.leave_frame(memory, end);
        }
        let mut progress = Progress::Whole;
        if current.is_interrupted != 0 {
            self.innermost = RUNS_JAVA;
            memory.read_into(at.wrapping_sub(opcodes::AT as u64), &mut self.window)?;
            let past_entry = at.wrapping_sub(layout.verified_entry(memory, blob)?);
            progress = opcodes::progress(&self.window, past_entry as i64);
        }
        let progress = black_box(progress);
        let bytes = sent.frame_bytes(FrameSize::new(at, id, 0)).unwrap_or(match progress {
            Progress::NoFrame => 8,
            Progress::Pushed => 16,
            Progress::Unsaved | Progress::Whole => frame_bytes,
        });
        let assumed_words = (bytes / 8).min(u16::MAX.into()) as u16;
        current.frame.detail = Detail::Compiled { id, offset, assumed_words }.packed();
        if bytes == 8 || progress == Progress::Unsaved {
            current.leave_frameless(memory, sp.wrapping_add(bytes))
        } else {
            current.leave_frame(memory, sp.wrapping_add(bytes))
        }
    }

    /// A stub may have no frame, a linked one, or one of its recorded size. Its caller is the one
    /// whose call leads into it.
    #[inline(always)]
    fn stub_frame(
        &self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        current: &mut Current,
        frame_bytes: u64,
    ) -> Option<()> {
        let blob_bytes: u32 = memory.field(self.blob, layout.blob_bytes)?;
        let is_called_from = |caller: u64| {
            call_target(memory, caller)
                .is_some_and(|to| to.wrapping_sub(self.blob) < blob_bytes.into())
        };
        let sp = current.at.stack_pointer;
        let (sized, linked) =
            (sp.wrapping_add(frame_bytes), current.at.frame_pointer.wrapping_add(16));
        // It may have been reached by a jump or by a signal, or have changed the call.
        if frame_bytes != 0 && sized == linked {
            return current.leave_frame(memory, sized);
        }
        // The top comes first. Under a stub without a frame, the link is that of an outer call to it.
        current.leave_frameless(memory, sp.wrapping_add(8))?;
        if current.is_interrupted != 0 && is_called_from(current.caller.instruction) {
            return Some(());
        }
        // The room that a linked stub has made may hold old return addresses.
        if linked > sp
            && current.leave_frame(memory, linked).is_some()
            && is_called_from(current.caller.instruction)
        {
            return Some(());
        }
        current.leave_frame(memory, if frame_bytes == 0 { sp.wrapping_add(16) } else { sized })?;
        is_called_from(current.caller.instruction).then_some(())
    }
}
