//! How one instruction's frame is laid out, and what that means for a frame-pointer walk.
//!
//! A linked frame is the same on both architectures:
//!
//! ```text
//!         | return address         |
//!   fp -> | caller's frame pointer |
//!         | locals                 |
//!   sp -> | ...                    |
//! ```

use profiler_common::unwind::Rule;
use profiler_common::{Arch, Registers};

/// A register, by its DWARF number.
pub type Register = u16;

/// The registers with a part in the walk.
pub struct WalkRegisters {
    pub frame_pointer: Register,
    pub stack_pointer: Register,
    pub return_address: Register,
}

impl WalkRegisters {
    pub const fn of(arch: Arch) -> Self {
        match arch {
            Arch::X86_64 => Self { frame_pointer: 6, stack_pointer: 7, return_address: 16 },
            Arch::Aarch64 => Self { frame_pointer: 29, stack_pointer: 31, return_address: 30 },
        }
    }
}

/// The canonical frame address: the stack pointer just before the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cfa {
    Register {
        register: Register,
        offset: i64,
    },
    /// A lazy x86-64 PLT stub, which has pushed a word from this byte of its sixteen on.
    PltStub {
        pushed_from: u8,
    },
    /// `*(register + offset) + addend`, as in a frame that has been realigned.
    Indirect {
        register: Register,
        offset: i64,
        addend: u64,
    },
    Expression,
}

impl Cfa {
    /// Whether the slot at that offset is below the stack pointer.
    #[inline(always)]
    fn is_below_stack(self, arch: Arch, slot: i64) -> bool {
        matches!(self, Self::Register { register, offset }
            if register == WalkRegisters::of(arch).stack_pointer && offset.saturating_add(slot) < 0)
    }
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Unchanged,
    /// At that offset from the CFA. A slot below the stack pointer has been popped.
    AtCfa(i64),
    /// At that offset from the CFA, and below the stack pointer from the start.
    InRedZone(i64),
    /// Where the frame pointer points, as in a realigned frame.
    AtFramePointer,
    InRegister(Register),
    Undefined,
    Elsewhere,
}

impl Slot {
    /// This slot, given that it has not been popped.
    #[inline(always)]
    pub fn unpopped(self, arch: Arch, cfa: Cfa) -> Self {
        match self {
            Self::AtCfa(slot) if arch == Arch::X86_64 && cfa.is_below_stack(arch, slot) => {
                Self::InRedZone(slot)
            }
            _ => self,
        }
    }
}

/// What the state of the frame pointer says about the walk's next entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// The next entry is this function's caller.
    Linked,
    /// The register still holds what the caller left there, so the caller is skipped.
    Untouched,
    /// The register is free to hold data.
    Clobbered,
    /// There is no caller.
    Outermost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameRule {
    pub cfa: Cfa,
    pub frame_pointer: Slot,
    pub return_address: Slot,
    /// The link as it is at a call. An interrupted leaf can be halfway, which only its registers tell.
    pub link: Link,
}

impl FrameRule {
    #[inline(always)]
    pub fn new(arch: Arch, cfa: Cfa, frame_pointer: Slot, return_address: Slot) -> Self {
        let is_linked = match (arch, frame_pointer, return_address) {
            // `%rbp` is saved at the address it holds, right below the return address.
            (Arch::X86_64, Slot::AtFramePointer, _) => true,
            (Arch::X86_64, Slot::AtCfa(-16), _) => {
                cfa == Cfa::Register { register: WalkRegisters::of(arch).frame_pointer, offset: 16 }
            }
            // x29 and x30 are saved side by side, as a frame record needs.
            (Arch::Aarch64, Slot::AtCfa(low), Slot::AtCfa(high)) => low.wrapping_add(8) == high,
            _ => false,
        };
        let link = match (frame_pointer, return_address) {
            (_, Slot::Undefined) => Link::Outermost,
            _ if is_linked => Link::Linked,
            (Slot::Unchanged, _) => Link::Untouched,
            _ => Link::Clobbered,
        };
        Self { cfa, frame_pointer, return_address, link }
    }

    /// The rule as the kernel's walker takes it. Where the walker could not apply it, the frame
    /// pointer is followed.
    #[inline(always)]
    pub fn packed(&self, arch: Arch) -> Rule {
        self.try_pack(arch).unwrap_or(Rule::of_kind(Rule::FOLLOW))
    }

    #[inline(always)]
    fn try_pack(&self, arch: Arch) -> Option<Rule> {
        if self.link == Link::Outermost {
            return Some(Rule::of_kind(Rule::OUTERMOST));
        }
        if self.has_usual_frame(arch) {
            return None;
        }
        let stack_pointer = WalkRegisters::of(arch).stack_pointer;
        let (kind, register, offset, operand) = match self.cfa {
            Cfa::Register { register, offset } => (Rule::DIRECT, register, offset, 0),
            Cfa::Indirect { register, offset, addend } => {
                (Rule::INDIRECT, register, offset, addend)
            }
            Cfa::PltStub { pushed_from } => (Rule::PLT_STUB, stack_pointer, 8, pushed_from.into()),
            Cfa::Expression => return None,
        };
        let in_frame = |slot: i64| i32::try_from(slot).ok().filter(|&slot| slot < 0);
        Some(Rule {
            kind,
            base: Registers::index_of_dwarf_register(arch, register)? as u8,
            operand: operand.try_into().ok()?,
            offset: offset.try_into().ok()?,
            frame_pointer: match self.frame_pointer {
                Slot::Unchanged => Rule::UNCHANGED,
                Slot::AtCfa(slot) if self.cfa.is_below_stack(arch, slot) => Rule::UNCHANGED,
                Slot::AtCfa(slot) | Slot::InRedZone(slot) => in_frame(slot)?,
                Slot::AtFramePointer => Rule::AT_FRAME_POINTER,
                _ => return None,
            },
            return_address: match self.return_address {
                Slot::Unchanged if arch == Arch::Aarch64 => Rule::UNCHANGED,
                Slot::AtCfa(slot) => in_frame(slot)?,
                _ => return None,
            },
        })
    }

    /// Whether the frame pointer gives the caller's stack pointer too. On arm64 it does not say
    /// where in its frame it points.
    pub fn has_usual_frame(&self, arch: Arch) -> bool {
        arch == Arch::X86_64
            && self.link == Link::Linked
            && self.frame_pointer != Slot::AtFramePointer
    }

    /// The register that the CFA is based on, unless it is one that a walk keeps track of.
    pub fn untracked_base(&self, arch: Arch) -> Option<Register> {
        let (Cfa::Register { register, .. } | Cfa::Indirect { register, .. }) = self.cfa else {
            return None;
        };
        let roles = WalkRegisters::of(arch);
        (register != roles.stack_pointer && register != roles.frame_pointer).then_some(register)
    }

    /// The rule at any function's first instruction, and again at its return.
    pub fn on_entry(arch: Arch) -> Self {
        let (offset, return_address) = match arch {
            Arch::X86_64 => (8, Slot::AtCfa(-8)),
            Arch::Aarch64 => (0, Slot::Unchanged),
        };
        let cfa = Cfa::Register { register: WalkRegisters::of(arch).stack_pointer, offset };
        Self::new(arch, cfa, Slot::Unchanged, return_address)
    }
}
