//! HotSpot's compiled code keeps data in the frame pointer, and records the size of each frame.
//!
//! The recorded size holds at a call to Java. Anywhere else the code may have pushed more, as a
//! collector's barrier does. There the walker only assumes a size, and the agent checks it.

mod aarch64;
mod code_cache;
mod continuation;
mod detail;
mod frames;
mod layout;
mod x86_64;

use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

use self::code_cache::CodeCache;
pub use self::continuation::Continuations;
use self::continuation::{HeapFrames, relative};
pub use self::detail::{Detail, FrameSize};
use self::frames::{CodeWindow, InterpretedFrame, Progress, Stub};
pub use self::layout::Layout;
use super::driver::{FrameReader, MixedWalk};
use super::frame::{Current, Frame, Next};
use crate::code_object::mix;
use crate::unwind::ADDRESS_MASK;
use crate::{Arch, CodeObject, KernelSettings, Memory, RuntimeWalker, WalkHost, Walker};

/// A native leaf is taken for the function that a call leads to if it is this close behind it.
const NEARBY_CODE_BYTES: u64 = 4096;

/// The state of [`Walker::HotSpot`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct HotSpotWalker {
    walk: MixedWalk,
    reader: HotSpotFrames,
}

impl RuntimeWalker for HotSpotWalker {
    const WALKER: Walker = Walker::HotSpot;
    type Layout = Layout;

    #[inline(always)]
    fn add_frames<H: WalkHost>(&mut self, layout: &Layout, host: &mut H, code: &mut H::CodeBuffer) {
        host.draft_mut().record.set_walker(Self::WALKER);
        self.walk.add_frames(&mut self.reader, layout, host, code);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct HotSpotFrames {
    cache: CodeCache,
    /// How the last frame was left: one of the constants below.
    last_step: u64,
    /// The current frame's `Method`, or else its blob. Zero if the frame has none.
    method: u64,
    blob: u64,
    window: CodeWindow,
    stub: Stub,
    /// Kept here to spare the eBPF stack.
    interpreted: InterpretedFrame,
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
/// The value of [`HotSpotFrames::innermost`] when the thread cannot be in the middle of a yield.
const RUNS_JAVA: [u64; 2] = [u64::MAX; 2];

impl FrameReader for HotSpotFrames {
    type Layout = Layout;

    #[inline(always)]
    fn begin(&mut self, layout: &Layout, memory: &impl Memory) {
        (self.last_step, self.innermost) = (NATIVE, [0; 2]);
        self.heap.begin(&layout.continuations, memory);
        self.cache.read(layout, memory);
    }

    #[inline(always)]
    fn read_frame(
        &mut self,
        layout: &Layout,
        walk: &mut MixedWalk,
        host: &impl WalkHost,
        code: &mut CodeObject,
    ) -> Option<()> {
        self.examine(layout, host, &mut walk.current, code);
        walk.advance(host, |_| host)
    }

    /// Even without inlined calls, the agent checks assumed sizes and reads the names of stubs.
    #[inline(always)]
    fn has_code_to_read(frame: &Frame, _: &KernelSettings) -> bool {
        matches!(Detail::of(frame.detail), Detail::Compiled { .. } | Detail::Stub)
    }
}

impl HotSpotFrames {
    /// Names the frame and finds its caller, if the frame is in generated code.
    #[inline(always)]
    fn examine(
        &mut self,
        layout: &Layout,
        host: &impl WalkHost,
        current: &mut Current,
        code: &mut CodeObject,
    ) -> Option<()> {
        let at = current.at.instruction;
        if !self.cache.contains(at) {
            return self.native_frame(host, current);
        }
        (self.method, self.blob, self.reach) = (0, 0, 0);
        if self.innermost[1] == 0 {
            self.innermost = [at, self.innermost[0]];
        }
        current.next = if self.last_step == NATIVE { Next::UNKNOWN } else { Next::INVALID };
        if !self.cache.is_interpreter(at) {
            self.blob = self.cache.blob_of(layout, host, at)?;
            black_box(&mut *self).blob_frame(layout, host, current);
        } else if self.interpreted_frame(layout, host, current).is_none() {
            self.blob = self.cache.blob_of(layout, host, at)?;
        }
        if black_box(&mut *current).next == Next::FOUND
            && black_box(&mut *self).cross_heap(layout, host, current).is_none()
        {
            current.next = Next::UNKNOWN;
        }
        let Self { method, blob, .. } = *black_box(&mut *self);
        let describe = || match method {
            0 => layout.describe_stub(host, blob, code).map(|()| code.key),
            _ => layout.describe(host, method, code).map(|()| code.key),
        };
        match host.sent_key(current.identity).or_else(describe) {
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
        memory: &impl Memory,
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
    /// On arm64 that is the JVM's own unwind table.
    #[inline(always)]
    fn native_frame(&mut self, host: &impl WalkHost, current: &mut Current) -> Option<()> {
        if core::mem::replace(&mut self.last_step, NATIVE) != NATIVE {
            current.next = Next::INVALID;
        } else if current.is_interrupted != 0 && host.settings().arch() == Arch::X86_64 {
            current.leave_on_entry(Arch::X86_64, host)?;
            let caller = Some(current.caller.instruction).filter(|&it| self.cache.contains(it))?;
            if current.at.instruction.wrapping_sub(x86_64::call_target(host, caller)?)
                < NEARBY_CODE_BYTES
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
        host: &impl WalkHost,
        current: &mut Current,
    ) -> Option<()> {
        let arch = host.settings().arch();
        self.interpreted.read(arch, host, &current.at)?;
        let (frame, fp) = (&self.interpreted, current.at.frame_pointer);
        let (method, registers) = (frame.method, &host.draft().record.registers);
        let (start, length) = layout.bytecode(host, method)?;
        let mut index = frame.saved_place(arch).wrapping_sub(start);
        let mut callers_sp = frame.callers_stack_pointer;
        // Between two frames the register may be left over from any interpreted caller.
        if current.is_interrupted != 0 {
            let is_interpreter = |address| self.cache.is_interpreter(address);
            match for_arch!(arch, bytecode_register(registers)).wrapping_sub(start) {
                running if running <= length.into() => index = running,
                _ if for_arch!(arch, is_at_call(frame, registers, current, is_interpreter)) => {}
                _ => return None,
            }
            // Only a compiled caller needs its stack pointer.
            callers_sp *= u64::from(for_arch!(arch, has_callers_stack_pointer(current)));
            self.innermost = RUNS_JAVA;
        }
        current.leave_frame(host, fp.wrapping_add(16))?;
        let callers_sp = if self.heap.end == 0 { callers_sp } else { relative(fp, callers_sp) };
        (current.caller.stack_pointer, current.next) = (callers_sp, Next::FOUND);
        (self.link, self.reach) = (fp, relative(fp, frame.locals(arch)).wrapping_add(8));
        let index = index.min(u16::MAX.into()) as u16;
        current.frame.detail = Detail::Interpreted { method, index }.packed();
        (self.method, self.last_step) = (method, SURE);
        Some(())
    }

    #[inline(always)]
    fn blob_frame(
        &mut self,
        layout: &Layout,
        host: &impl WalkHost,
        current: &mut Current,
    ) -> Option<()> {
        let frame_bytes = 8 * u64::from(host.field::<u32>(self.blob, layout.blob_frame_words)?);
        if host.field::<u16>(self.blob, layout.blob_header_bytes)? == layout.nmethod_bytes {
            self.compiled_frame(layout, host, current, frame_bytes)?;
        } else if current.at.instruction == self.cache.call_stub_return {
            current.leave_frame(host, current.at.frame_pointer.wrapping_add(16))?;
            (self.last_step, current.frame.detail) = (NATIVE, Detail::CallStub.packed());
        } else {
            (self.last_step != DOUBTFUL && self.heap.end == 0).then_some(())?;
            current.next = Next::UNKNOWN;
            let blob_bytes: u32 = host.field(self.blob, layout.blob_bytes)?;
            let stub = &mut self.stub;
            (stub.blob_start, stub.blob_bytes) = (self.blob, blob_bytes.into());
            stub.frame_bytes = frame_bytes;
            let arch = host.settings().arch();
            for_arch!(arch, leave_stub(host, current, stub))?;
            // On arm64 the JVM's own code calls stubs too, for its atomic operations.
            let is_by_jvm = !self.cache.contains(current.caller.instruction);
            self.last_step = if is_by_jvm && arch == Arch::Aarch64 { NATIVE } else { STUB };
        }
        current.next = Next::FOUND;
        Some(())
    }

    #[inline(always)]
    fn compiled_frame(
        &mut self,
        layout: &Layout,
        host: &impl WalkHost,
        current: &mut Current,
        frame_bytes: u64,
    ) -> Option<()> {
        let (blob, mut at, sp) = (self.blob, current.at.instruction, current.at.stack_pointer);
        let arch = host.settings().arch();
        // A frame that is to be deoptimized has had its return address replaced.
        if at == layout.place(host, blob, layout.nmethod_deopt_handler)? {
            if current.is_interrupted == 0 {
                let slot: u32 = host.field(blob, layout.nmethod_original_return)?;
                at = host.read(sp.wrapping_add(slot.into()))?;
                let blob_bytes: u32 = host.field(blob, layout.blob_bytes)?;
                (at.wrapping_sub(blob) < blob_bytes.into()).then_some(())?;
                current.frame.entry = current.frame.entry & !ADDRESS_MASK | at;
            }
        } else if self.last_step == DOUBTFUL {
            for_arch!(arch, call_target(host, at))?;
        }
        let (id, offset) = (host.field(blob, layout.nmethod_id)?, at.wrapping_sub(blob) as u32);
        current.frame.detail = Detail::Compiled { id, offset, assumed_words: 0 }.packed();
        self.method = host.field(blob, layout.nmethod_method)?;
        // A `Method` alone has no identity, as another may get its address once it is unloaded.
        current.identity = mix(mix(mix(0, blob), self.method), id.into());
        let may_have_pushed = matches!(black_box(self.last_step), NATIVE | STUB);
        self.last_step = if self.last_step == NATIVE { DOUBTFUL } else { SURE };
        let end = sp.wrapping_add(frame_bytes);
        (self.link, self.reach) = (end.wrapping_sub(16), end.wrapping_add(16));
        if frame_bytes == 0 {
            return current.leave_on_entry(arch, host);
        }
        if !may_have_pushed {
            return current.leave_frame(host, end);
        }
        let mut progress = Progress::Whole;
        if current.is_interrupted != 0 {
            self.innermost = RUNS_JAVA;
            self.window.read(host, at)?;
            let past_entry = at.wrapping_sub(layout.verified_entry(host, blob)?);
            progress = for_arch!(arch, progress(&self.window, past_entry as i64));
        }
        let progress = black_box(progress);
        // The wrapper of a native method links its frame, which proves the size.
        if progress == Progress::Whole && current.at.frame_pointer == self.link {
            return current.leave_frame(host, end);
        }
        let bytes = host
            .frame_bytes(FrameSize::new(at, id, 0))
            .unwrap_or(for_arch!(arch, built_bytes(progress, frame_bytes)));
        let assumed_words = (bytes / 8).min(u16::MAX.into()) as u16;
        current.frame.detail = Detail::Compiled { id, offset, assumed_words }.packed();
        for_arch!(arch, leave_compiled(host, current, progress, bytes))
    }
}
