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

use profiler_common::Arch;

use super::{aarch64, x86_64};

/// A register, by its DWARF number.
pub type Register = u16;

/// The registers with a part in the walk.
pub struct Roles {
    pub frame_pointer: Register,
    pub stack_pointer: Register,
    pub return_address: Register,
}

impl Roles {
    pub const fn of(arch: Arch) -> Self {
        match arch {
            Arch::X86_64 => x86_64::ROLES,
            Arch::Aarch64 => aarch64::ROLES,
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
    Expression,
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Unchanged,
    AtCfa(i64),
    /// Where the frame pointer points, as in a realigned frame.
    AtFramePointer,
    InRegister(Register),
    Undefined,
    Elsewhere,
}

/// What the walk's next entry is worth, going by the state of the frame pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// It is this function's caller.
    Linked,
    /// The register still holds what the caller left there, so the caller is passed over.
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
    /// Holds at a call. An interrupted leaf can be halfway, which only its registers tell.
    pub link: Link,
}

impl FrameRule {
    pub fn new(arch: Arch, cfa: Cfa, frame_pointer: Slot, return_address: Slot) -> Self {
        let is_linked = match arch {
            Arch::X86_64 => x86_64::is_linked(cfa, frame_pointer),
            Arch::Aarch64 => aarch64::is_pair(frame_pointer, return_address),
        };
        let link = match (frame_pointer, return_address) {
            (_, Slot::Undefined) => Link::Outermost,
            _ if is_linked => Link::Linked,
            (Slot::Unchanged, _) => Link::Untouched,
            _ => Link::Clobbered,
        };
        Self { cfa, frame_pointer, return_address, link }
    }

    /// The rule at any function's first instruction, and again at its return.
    pub fn on_entry(arch: Arch) -> Self {
        let (offset, return_address) = match arch {
            Arch::X86_64 => (8, Slot::AtCfa(-8)),
            Arch::Aarch64 => (0, Slot::Unchanged),
        };
        let cfa = Cfa::Register { register: Roles::of(arch).stack_pointer, offset };
        Self::new(arch, cfa, Slot::Unchanged, return_address)
    }
}
