//! The interrupted function, which can be anywhere between its prologue and its epilogue.

use profiler_common::{Arch, Registers};

use crate::address::RuntimeAddress;
use crate::binary::rule::{Cfa, FrameRule, Link, Register, Slot, WalkRegisters};

/// The user registers and the top of the user stack.
pub struct LeafState<'a> {
    pub arch: Arch,
    pub registers: &'a Registers,
    pub stack_top: &'a [u8],
    /// Takes arm64's pointer authentication code off a return address.
    pub address_mask: u64,
}

impl LeafState<'_> {
    /// The leaf's link. The rule only says where the frame pointer was saved, and its sampled value
    /// says what it holds now.
    pub fn link(&self, rule: &FrameRule, instruction: RuntimeAddress) -> Link {
        let roles = WalkRegisters::of(self.arch);
        let (Some(fp), Some(cfa)) =
            (self.register(roles.frame_pointer), self.cfa(rule, instruction))
        else {
            return rule.link;
        };
        let sp = self.registers.stack_pointer(self.arch);
        match (rule.link, rule.frame_pointer) {
            (Link::Outermost | Link::Untouched, _) => rule.link,
            // GCC keeps a realigned frame's rule after the pop, when fp is the caller's again.
            (_, Slot::AtFramePointer) if (sp..cfa).contains(&fp) => Link::Linked,
            (_, Slot::AtFramePointer) => Link::Untouched,
            (_, Slot::AtCfa(offset)) => {
                let slot = cfa.wrapping_add_signed(offset);
                if slot == fp && rule.return_address == Slot::AtCfa(offset.wrapping_add(8)) {
                    Link::Linked
                } else if slot < sp || self.word_at(slot) == Some(fp) {
                    // Already popped, or pushed and not yet changed.
                    Link::Untouched
                } else {
                    Link::Clobbered
                }
            }
            _ => Link::Clobbered,
        }
    }

    pub fn return_address(
        &self,
        rule: &FrameRule,
        instruction: RuntimeAddress,
    ) -> Option<RuntimeAddress> {
        let address = match rule.return_address {
            Slot::AtCfa(offset) => {
                self.word_at(self.cfa(rule, instruction)?.wrapping_add_signed(offset))
            }
            Slot::InRegister(register) => self.register(register),
            Slot::Unchanged if self.arch == Arch::Aarch64 => {
                self.register(WalkRegisters::of(self.arch).return_address)
            }
            _ => None,
        };
        address.map(|address| RuntimeAddress(address & self.address_mask))
    }

    pub fn cfa(&self, rule: &FrameRule, instruction: RuntimeAddress) -> Option<u64> {
        match rule.cfa {
            Cfa::Register { register, offset } => {
                Some(self.register(register)?.wrapping_add_signed(offset))
            }
            Cfa::PltStub { pushed_from } => {
                let pushed = if instruction.0 % 16 >= pushed_from.into() { 8 } else { 0 };
                self.registers.stack_pointer(self.arch).checked_add(8 + pushed)
            }
            Cfa::Indirect { .. } | Cfa::Expression => None,
        }
    }

    fn register(&self, register: Register) -> Option<u64> {
        Registers::index_of_dwarf_register(self.arch, register).map(|index| self.registers.0[index])
    }

    pub fn word_at(&self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.registers.stack_pointer(self.arch))?;
        self.stack_top.get(offset as usize..)?.first_chunk().copied().map(u64::from_le_bytes)
    }
}
