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

mod heap;
mod stack;
mod strings;

use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

pub use self::heap::Layout;
use self::stack::{Stack, WithStack};
pub use self::strings::{Characters, PendingPieces};
use super::frame::{Current, Next, SentFunctions};
use crate::code_object::mix;
use crate::unwind::Position;
use crate::{Arch, CodeObject, Memory, Registers};

/// Generated code starts at a multiple of this.
pub const CODE_ALIGNMENT: u64 = 64;
/// `push %rbp; mov %rsp,%rbp; push %rsi`, with the function in `%rdi`.
const PROLOGUE: u64 = 0x56_e589_4855;
/// `push %rdi`, with which a function's own prologue goes on.
const PUSH_OF_FUNCTION: u8 = 0x57;
/// `pop %r15` or `pop %r11`. The built-in that makes the frames of baseline code first takes its own
/// return address off the stack.
const POPS_OF_RETURN_ADDRESS: [u16; 2] = [0x5f41, 0x5b41];
/// `mov %rbp,%rsp; pop %rbp`, which no C compiler encodes this way.
const EPILOGUE: u32 = 0x5de5_8b48;
/// `call *N(%r13)`, which is all that an exit of optimized code has.
const CALL_OF_DEOPTIMIZER: u64 = 0x55_ff41;
/// `mov (%r15,%r10,8),%rcx; call *%rcx`, by which the interpreter calls a bytecode's handler.
const CALL_OF_HANDLER: u64 = 0xd1ff_d70c_8b4b;
/// `mov -16(%rbp),%rbx` and `mov -32(%rbp),%r12`. They start the two built-ins, each after padding, to which
/// the interpreted frames that a deoptimization has made return.
const RESUMPTIONS: [u32; 2] = [0xf05d_8b48, 0xe065_8b4c];
const PADDING: u64 = 0xcc;
/// How far below the frame pointer an interpreted or a baseline frame has its bytecode.
const BYTECODE_SLOT: u64 = 32;

/// [`Frame::detail`](super::Frame::detail). Without a function, it is the frame's marker instead.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Detail {
    /// For the frame's own address.
    pub own: Fingerprint,
    /// For the address on top of the stack, where a frameless leaf has its caller.
    pub on_top: Fingerprint,
}

/// The code around an address. That of a call reaches back to where its callee is loaded.
pub type Around = [u64; 8];
/// How much of it comes before the address.
pub const BYTES_BEFORE: u64 = 56;

/// Tells whether what the agent reads later is the code that ran.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Fingerprint(u32);

impl Fingerprint {
    const UNOPTIMIZED: u32 = 1;
    /// A hash of the code alone, as baseline code does not tell its function.
    const CODE: u32 = 0xffff_f000;

    /// `function_id` is from [`Layout::function_id`].
    #[inline(always)]
    pub fn of(function_id: u64, code: &Around) -> Self {
        let function = mix(0, function_id) as u32 & !(Self::CODE | Self::UNOPTIMIZED);
        let hash = code.iter().fold(0, |hash, &word| mix(hash, word)) as u32 & Self::CODE;
        let [.., before, after] = *code;
        let resumes = before >> 56 == PADDING && RESUMPTIONS.contains(&(after as u32));
        Self(hash | function).unoptimized_if(resumes || before >> 16 == CALL_OF_HANDLER)
    }

    /// Whether the instructions are the same, whatever the function.
    pub fn has_code(self, code: &Around) -> bool {
        (self.0 ^ Self::of(0, code).0) & Self::CODE == 0
    }

    /// Whether the function and the instructions are the same.
    pub fn matches(self, function_id: u64, code: &Around) -> bool {
        (self.0 ^ Self::of(function_id, code).0) & !Self::UNOPTIMIZED == 0
    }

    /// Whether a built-in function there works for an interpreted or a baseline frame.
    #[inline(always)]
    pub fn is_unoptimized(self) -> bool {
        self.0 & Self::UNOPTIMIZED != 0
    }

    #[inline(always)]
    fn unoptimized_if(self, is_so: bool) -> Self {
        Self(self.0 | u32::from(is_so))
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Walk {
    /// The function of a leaf that is between its frame and its caller's. Otherwise zero.
    in_transit: u64,
    /// The code around the leaf, and where in that a prologue has its last byte.
    block: [u8; CODE_ALIGNMENT as usize],
    prologue_end: u64,
    /// Non-zero if the leaf is in the prologue that all baseline code shares.
    is_in_shared_prologue: u64,
    /// Non-zero if the leaf has its frame's bytecode in the interpreter's register.
    holds_bytecode: u64,
    around: Around,
    /// The last frame's script, and its id.
    script: [u64; 2],
    pending: PendingPieces,
    stack: Stack,
}

impl Walk {
    #[inline(always)]
    pub fn begin(&mut self) {
        (self.in_transit, self.script[0]) = (0, 0);
        self.stack.forget();
    }

    /// Reads the frame that `at` may have. Returns the memory from which to find its caller.
    #[inline(always)]
    pub fn enter<'a>(
        &'a mut self,
        memory: &'a (impl Memory + ?Sized),
        at: &Position,
    ) -> impl Memory {
        if at.frame_pointer >= at.stack_pointer.wrapping_add(16) {
            self.stack.enter(memory, at.frame_pointer);
        } else {
            self.stack.forget();
        }
        WithStack(&black_box(self).stack, memory)
    }

    /// Finds the function and the caller of a leaf that is in its prologue or its epilogue.
    #[inline(always)]
    pub fn examine_leaf(
        &mut self,
        layout: &Layout,
        registers: &Registers,
        memory: &(impl Memory + ?Sized),
        current: &mut Current,
    ) -> Option<()> {
        let (at, sp) = (current.at.instruction, current.at.stack_pointer);
        self.holds_bytecode = 0;
        self.check_bytecode(layout, memory, registers.r12(), current.at.frame_pointer);
        let in_popped_frame = |frame: u64| {
            let [function, context] = memory.read(frame.wrapping_sub(16))?;
            heap::function_beside(function, context)
        };
        let called = registers.0[Registers::first_argument_index(Arch::X86_64)];
        // The frame ends this far above the stack pointer, unless it is linked.
        let after_prologue = self.bytes_after_prologue(memory, at);
        let is_shared = black_box(&mut *self).is_in_shared_prologue != 0;
        let (function, end) = match after_prologue {
            Some(..0) if is_shared => (called, 16),
            Some(..=0) => (called, 8),
            Some(1) => (called, 16),
            Some(2..6) => (called, 0),
            Some(_) if is_shared => (called, 0),
            _ => match bytes_after_epilogue(memory, at)? {
                -1 => (in_popped_frame(sp)?, 0),
                _ => (in_popped_frame(sp.wrapping_sub(8))?, 8),
            },
        };
        layout.script_of(memory, layout.shared_of(memory, function)?)?;
        self.in_transit = function;
        if end != 0 {
            current.leave_frameless(memory, sp.wrapping_add(end))?;
            current.next = Next::FOUND;
        }
        Some(())
    }

    /// `is_left` says that the next frame has another frame pointer.
    #[inline(always)]
    pub fn name(
        &mut self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        (current, is_left): (&mut Current, bool),
        (code, sent): (&mut CodeObject, &impl SentFunctions),
    ) -> Option<()> {
        let (mut function, at) = (core::mem::take(&mut self.in_transit), &current.at);
        if function == 0 {
            let header = self.stack.header().filter(|_| is_left)?;
            current.frame.detail = header.context;
            function = heap::function_beside(header.function, header.context)?;
        }
        // Only a `SharedFunctionInfo` can have the identity of one, so a known one needs no checks.
        let shared = Layout::member(memory, function, layout.function_shared)?;
        let id = layout.function_id(memory, shared, &mut self.script)?;
        current.identity = mix(mix(0, shared), id);
        let key = sent.key_of(current.identity).or_else(|| {
            let shared = layout.shared_of(memory, function)?;
            layout.describe(memory, shared, code, &mut self.pending).map(|()| code.key)
        })?;
        let mut fingerprint_at = |address: u64| {
            let start = address.wrapping_sub(BYTES_BEFORE);
            let read = memory.read_into(start, bytemuck::bytes_of_mut(&mut self.around));
            read.map_or(Fingerprint(0), |()| Fingerprint::of(id, &self.around))
        };
        let top = if current.is_interrupted == 0 { None } else { memory.read(at.stack_pointer) };
        let on_top = top.map_or(Fingerprint(0), &mut fingerprint_at);
        let mut detail = Detail { own: fingerprint_at(at.instruction), on_top };
        if current.is_interrupted != 0 {
            detail.own = detail.own.unoptimized_if(self.is_in_shared_prologue != 0);
            detail.on_top = on_top.unoptimized_if(self.holds_bytecode != 0);
        }
        let [.., next_instruction] = self.around;
        current.is_deoptimized = (next_instruction & 0xff_ffff == CALL_OF_DEOPTIMIZER).into();
        (current.frame.function, current.frame.detail) = (key, bytemuck::cast(detail));
        Some(())
    }

    #[inline(always)]
    fn check_bytecode(
        &mut self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        in_register: u64,
        frame_pointer: u64,
    ) -> Option<()> {
        (memory.read::<u64>(frame_pointer.wrapping_sub(BYTECODE_SLOT))? == in_register)
            .then_some(())?;
        let kind = black_box(layout.type_of(memory, in_register)?);
        self.holds_bytecode = (kind == layout.bytecode_type).into();
        Some(())
    }

    /// Negative before it. None unless it is in the same block of code.
    #[inline(always)]
    fn bytes_after_prologue(&mut self, memory: &(impl Memory + ?Sized), at: u64) -> Option<i64> {
        self.is_in_shared_prologue = 0;
        memory.read_into(at - at % CODE_ALIGNMENT, &mut self.block)?;
        let mut last_eight = 0;
        let end = self.block.iter().position(|&byte| {
            last_eight = last_eight >> 8 | u64::from(byte) << 56;
            last_eight << 8 >> 24 == PROLOGUE
        })?;
        // Through the map, so that the verifier does not follow each position on its own.
        self.prologue_end = end as u64;
        let end = black_box(&mut *self).prologue_end;
        let is_shared = POPS_OF_RETURN_ADDRESS.contains(&(last_eight as u16));
        self.is_in_shared_prologue = is_shared.into();
        (is_shared || (last_eight >> 56) as u8 == PUSH_OF_FUNCTION)
            .then_some((at % CODE_ALIGNMENT + 5).wrapping_sub(end) as i64)
    }
}

/// Up to the `ret`, which follows a comparison of 4 bytes and a jump of 2.
#[inline(always)]
fn bytes_after_epilogue(memory: &(impl Memory + ?Sized), at: u64) -> Option<i64> {
    const COMPARE: u8 = 0x83;
    let before: u128 = memory.read(at.wrapping_sub(15))?;
    let ends = |after: i64| (before >> (8 * (11 - after))) as u32 == EPILOGUE;
    let compares = |after: i64| (before >> (8 * (16 - after))) as u8 == COMPARE;
    match () {
        () if ends(-1) => Some(-1),
        () if ends(0) => Some(0),
        () => ((ends(4) && compares(4)) || (ends(6) && compares(6))).then_some(4),
    }
}
