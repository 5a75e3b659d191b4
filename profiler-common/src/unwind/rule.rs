//! One row of an unwind table, in the form that the kernel side applies.

use bytemuck::{Pod, Zeroable};

use crate::{Arch, Registers};

/// How to find the caller from one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Rule {
    /// One of the constants below.
    pub kind: u8,
    /// The register that the CFA is based on, as an index into [`Registers`].
    pub base: u8,
    /// Depends on the kind.
    pub operand: i16,
    /// Added to the base.
    pub offset: i32,
    /// The saved frame pointer's offset from the CFA, [`Self::UNCHANGED`] or [`Self::AT_FRAME_POINTER`].
    pub frame_pointer: i32,
    /// The return address's offset from the CFA, or [`Self::UNCHANGED`] while it is in the link register.
    pub return_address: i32,
}

impl Rule {
    /// Follow the frame pointer.
    pub const FOLLOW: u8 = 0;
    /// CFA = base + offset
    pub const DIRECT: u8 = 1;
    /// CFA = *(base + offset) + operand
    pub const INDIRECT: u8 = 2;
    /// CFA = base + offset, and a word more from byte `operand` of each sixteen on.
    pub const PLT_STUB: u8 = 3;
    /// The kernel's signal frame is at the stack pointer.
    pub const SIGNAL: u8 = 4;
    /// There is no caller.
    pub const OUTERMOST: u8 = 5;
    /// A runtime's walker has found the caller, by the runtime's own records. No table has this kind.
    pub const RUNTIME: u8 = 6;

    /// The register has not been saved.
    pub const UNCHANGED: i32 = 0;
    /// The caller's frame pointer is where ours points, as in a realigned frame.
    pub const AT_FRAME_POINTER: i32 = 1;

    /// A rule of a kind that needs no more.
    #[inline(always)]
    pub const fn of_kind(kind: u8) -> Self {
        Self { kind, base: 0, operand: 0, offset: 0, frame_pointer: 0, return_address: 0 }
    }

    /// The rule at a function's first instruction, and again at its return.
    #[inline(always)]
    pub const fn on_entry(arch: Arch) -> Self {
        let offset = if matches!(arch, Arch::X86_64) { 8 } else { 0 };
        let base = Registers::stack_pointer_index(arch) as u8;
        Self { base, offset, return_address: -offset, ..Self::of_kind(Self::DIRECT) }
    }

    /// The rule between `push %rbp` and `mov %rsp,%rbp`.
    pub const AFTER_PUSH: Self =
        Self { offset: 16, frame_pointer: -16, ..Self::on_entry(Arch::X86_64) };

    /// The rule of x86-64 code that has pushed three registers and nothing else, as YJIT's has.
    pub const AFTER_THREE_PUSHES: Self = Self { offset: 32, ..Self::on_entry(Arch::X86_64) };

    /// Whether the frame pointer and the return address are saved side by side. On arm64 the frame
    /// pointer then points at them, and so gives the CFA without the stack pointer.
    #[inline(always)]
    pub const fn has_record(&self) -> bool {
        self.return_address < 0 && self.frame_pointer == self.return_address.wrapping_sub(8)
    }

    /// This rule with another tag, which says that the walker has seen the instruction itself.
    #[inline(always)]
    pub const fn from_opcode(self) -> Self {
        Self { operand: 1, ..self }
    }

    /// A short hash, which is zero for [`Self::FOLLOW`] alone.
    #[inline(always)]
    pub fn tag(&self) -> u16 {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let [low, high]: [u64; 2] = bytemuck::cast(*self);
        let hash = (low.wrapping_mul(ODD).rotate_left(32) ^ high).wrapping_mul(ODD);
        if self.kind == Self::FOLLOW { 0 } else { (hash >> 48) as u16 | 1 }
    }
}
