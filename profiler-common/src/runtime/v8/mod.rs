//! V8 links all its frames, so only their functions have to be found.
//!
//! ```text
//!         | return address         |
//!   fp -> | caller's frame pointer |
//!         | context, or a marker   |
//!         | JSFunction             | -> SharedFunctionInfo -> name, Script
//! ```
//!
//! A native frame may have the same in those slots. The agent knows whose code each frame runs.

mod aarch64;
mod detail;
mod heap;
mod stack;
mod strings;
mod transit;
mod x86_64;

use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

pub use self::detail::{Around, BYTES_BEFORE, Detail, Fingerprint};
pub use self::heap::Layout;
use self::stack::{StackPiece, WithStackPiece};
pub use self::strings::{Characters, PendingPieces};
use self::transit::{LeafCode, Transit};
use super::driver::{FrameReader, MixedWalk};
use super::frame::{Current, Frame, Next};
use crate::code_object::mix;
use crate::unwind::Position;
use crate::{Arch, CodeObject, KernelSettings, Memory, RuntimeWalker, WalkHost, Walker};

/// How far below the frame pointer an interpreted or a baseline frame has its bytecode.
const BYTECODE_SLOT: u64 = 32;

/// Generated code starts at a multiple of this.
pub const fn code_alignment(arch: Arch) -> u64 {
    match arch {
        Arch::X86_64 => x86_64::CODE_ALIGNMENT,
        Arch::Aarch64 => aarch64::CODE_ALIGNMENT,
    }
}

/// The state of [`Walker::V8`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct V8Walker {
    walk: MixedWalk,
    reader: V8Frames,
}

impl RuntimeWalker for V8Walker {
    const WALKER: Walker = Walker::V8;
    type Layout = Layout;

    #[inline(always)]
    fn add_frames<H: WalkHost>(&mut self, layout: &Layout, host: &mut H, code: &mut H::CodeBuffer) {
        host.draft_mut().record.set_walker(Self::WALKER);
        self.walk.add_frames(&mut self.reader, layout, host, code);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct V8Frames {
    /// The function of a leaf that is between its frame and its caller's. Otherwise zero.
    in_transit: u64,
    leaf: LeafCode,
    /// Non-zero if the leaf has its frame's bytecode in the interpreter's register.
    holds_bytecode: u64,
    around: Around,
    /// The last frame's script, and its id.
    script: [u64; 2],
    pending: PendingPieces,
    stack: StackPiece,
}

impl FrameReader for V8Frames {
    type Layout = Layout;

    #[inline(always)]
    fn begin(&mut self, _: &Layout, _: &impl Memory) {
        (self.in_transit, self.script[0]) = (0, 0);
        self.stack.forget();
    }

    #[inline(always)]
    fn read_frame(
        &mut self,
        layout: &Layout,
        walk: &mut MixedWalk,
        host: &impl WalkHost,
        code: &mut CodeObject,
    ) -> Option<()> {
        if walk.current.is_interrupted != 0 {
            self.examine_leaf(layout, host, &mut walk.current);
        }
        walk.advance(host, |at| self.enter(host, at))?;
        // Frameless callees have the same frame pointer. The frame is that of the last of them.
        let owns_frame = walk.has_left_frame_pointer();
        self.name(layout, host, black_box(&mut walk.current), owns_frame, code);
        Some(())
    }

    #[inline(always)]
    fn has_code_to_read(frame: &Frame, settings: &KernelSettings) -> bool {
        let Detail { own, .. } = bytemuck::cast(frame.detail);
        settings.inlined_calls != 0 && !own.is_unoptimized()
    }
}

impl V8Frames {
    /// Reads the frame that `at` may have. Returns the memory from which to find its caller.
    #[inline(always)]
    fn enter<'a, M: Memory>(&'a mut self, memory: &'a M, at: &Position) -> WithStackPiece<'a, M> {
        if at.frame_pointer >= at.stack_pointer.wrapping_add(16) {
            self.stack.enter(memory, at.frame_pointer);
        } else {
            self.stack.forget();
        }
        WithStackPiece { piece: &black_box(self).stack, memory }
    }

    /// Finds the function and the caller of a leaf that is in its prologue or its epilogue.
    #[inline(always)]
    fn examine_leaf(
        &mut self,
        layout: &Layout,
        host: &impl WalkHost,
        current: &mut Current,
    ) -> Option<()> {
        let (arch, registers) = (host.settings().arch(), &host.draft().record.registers);
        self.holds_bytecode = 0;
        let in_register = for_arch!(arch, bytecode_register(registers));
        self.check_bytecode(layout, host, in_register, &current.at);
        let Transit { function, frame_bytes } =
            for_arch!(arch, transit(&mut self.leaf, registers, host, current))?;
        if function != 0 {
            layout.script_of(host, layout.shared_of(host, function)?)?;
        }
        self.in_transit = function;
        if frame_bytes != 0 {
            current.leave_frameless(
                arch,
                host,
                current.at.stack_pointer.wrapping_add(frame_bytes),
            )?;
            current.next = Next::FOUND;
        }
        Some(())
    }

    /// Fills in the function and the detail of a frame that runs JavaScript.
    #[inline(always)]
    fn name(
        &mut self,
        layout: &Layout,
        host: &impl WalkHost,
        current: &mut Current,
        owns_frame: bool,
        code: &mut CodeObject,
    ) -> Option<()> {
        let (mut function, at) = (core::mem::take(&mut self.in_transit), &current.at);
        if function == 0 {
            let header = self.stack.header().filter(|_| owns_frame)?;
            current.frame.detail = header.context;
            function = heap::function_beside(header.function, header.context)?;
        }
        // Only a `SharedFunctionInfo` can have the identity of one, so a known one needs no checks.
        let shared = Layout::member(host, function, layout.function_shared)?;
        let id = layout.function_id(host, shared, &mut self.script)?;
        // Each of Node's workers has its own isolate, which may get the addresses and ids of the last.
        let isolate = mix(0, host.draft().record.tid.into());
        current.identity = mix(mix(isolate, shared), id);
        let key = host.sent_key(current.identity).or_else(|| {
            let shared = layout.shared_of(host, function)?;
            let tid = host.draft().record.tid;
            layout.describe(host, shared, tid, code, &mut self.pending).map(|()| code.key)
        })?;
        let arch = host.settings().arch();
        let mut fingerprint_at = |address: u64| {
            let start = address.wrapping_sub(BYTES_BEFORE);
            let read = host.read_into(start, bytemuck::bytes_of_mut(&mut self.around));
            read.map_or(Fingerprint::NONE, |()| Fingerprint::of(arch, id, &self.around))
        };
        let top = match current.is_interrupted {
            0 => None,
            _ => for_arch!(arch, frameless_caller(host, current)),
        };
        let on_top = top.map_or(Fingerprint::NONE, &mut fingerprint_at);
        let mut detail = Detail { own: fingerprint_at(at.instruction), on_top };
        if current.is_interrupted != 0 {
            detail.own = detail.own.unoptimized_if(self.leaf.is_in_shared_prologue != 0);
            detail.on_top = on_top.unoptimized_if(self.holds_bytecode != 0);
        }
        let [.., before, after] = self.around;
        current.is_deoptimized = for_arch!(arch, calls_deoptimizer(before, after)).into();
        (current.frame.function, current.frame.detail) = (key, bytemuck::cast(detail));
        Some(())
    }

    #[inline(always)]
    fn check_bytecode(
        &mut self,
        layout: &Layout,
        memory: &impl Memory,
        in_register: u64,
        at: &Position,
    ) -> Option<()> {
        let in_frame: u64 = memory.read(at.frame_pointer.wrapping_sub(BYTECODE_SLOT))?;
        (in_frame == in_register).then_some(())?;
        let kind = black_box(layout.type_of(memory, in_register)?);
        self.holds_bytecode = (kind == layout.bytecode_type).into();
        Some(())
    }
}
