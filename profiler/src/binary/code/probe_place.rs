//! Finds where a probe of a function's entry costs least.
//!
//! The kernel emulates a probed `push` or jump, and takes a second trap to step over anything else.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use profiler_common::Arch;

use crate::address::ElfAddress;

/// An instruction that each call gets to with its arguments and its stack as they were at `start`.
pub fn probe_place(arch: Arch, code: &[u8], start: ElfAddress) -> ElfAddress {
    let mut ahead = Decoder::with_ip(64, code, start.0, DecoderOptions::NONE).into_iter();
    let first = ahead.find(|it| !leaves_call_alone(it)).filter(|_| arch == Arch::X86_64);
    first.filter(is_emulated).map_or(start, |it| ElfAddress(it.ip()))
}

fn is_emulated(it: &Instruction) -> bool {
    matches!(it.flow_control(), FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch)
        || (it.mnemonic() == Mnemonic::Push && it.op0_kind() == OpKind::Register)
}

fn leaves_call_alone(it: &Instruction) -> bool {
    let is_scratch =
        matches!(it.op0_register().full_register(), Register::RAX | Register::R10 | Register::R11);
    match it.mnemonic() {
        Mnemonic::Endbr64 | Mnemonic::Test | Mnemonic::Cmp => true,
        Mnemonic::Mov | Mnemonic::Lea | Mnemonic::Xor => is_scratch,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_probe_moves_only_past_what_changes_neither_an_argument_nor_the_stack() {
        let (endbr, test, jump) =
            (&[0xf3, 0x0f, 0x1e, 0xfa][..], &[0x48, 0x85, 0xff][..], &[0x74, 0x10][..]);
        let (into_rdi, grow) = (&[0x48, 0x89, 0xf7][..], &[0x48, 0x83, 0xec, 0x08][..]);
        for (code, expected) in [
            ([endbr, test, jump], 7),
            ([endbr, &[0x55], test], 4),
            ([into_rdi, test, jump], 0),
            ([endbr, grow, jump], 0),
        ] {
            assert_eq!(probe_place(Arch::X86_64, &code.concat(), ElfAddress(0)).0, expected);
        }
    }
}
