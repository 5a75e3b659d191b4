//! Machine code as text, in the syntax of `objdump` and `perf annotate`.

use iced_x86::{DecoderOptions, Formatter, GasFormatter, OpKind};
use profiler_common::Arch;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

use crate::address::ElfAddress;

const INVALID: &str = "(bad)";

pub struct ListedInstruction {
    pub address: ElfAddress,
    pub text: String,
    /// Where a direct call or jump leads.
    pub target: Option<ElfAddress>,
}

pub fn disassemble(arch: Arch, code: &[u8], start: ElfAddress) -> Vec<ListedInstruction> {
    match arch {
        Arch::X86_64 => x86_64(code, start),
        Arch::Aarch64 => aarch64(code, start),
    }
}

fn x86_64(code: &[u8], start: ElfAddress) -> Vec<ListedInstruction> {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    options.set_first_operand_char_index(7);
    let decoder = iced_x86::Decoder::with_ip(64, code, start.0, DecoderOptions::NONE);
    let listed = decoder.into_iter().map(|instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
        let target = is_direct.then(|| ElfAddress(instruction.near_branch_target()));
        ListedInstruction { address: ElfAddress(instruction.ip()), text, target }
    });
    listed.collect()
}

fn aarch64(code: &[u8], start: ElfAddress) -> Vec<ListedInstruction> {
    let decoder = InstDecoder::default();
    let listed = code.chunks_exact(4).zip(0..).map(|(word, index)| {
        let address = start + 4 * index;
        let Ok(instruction) = decoder.decode(&mut U8Reader::new(word)) else {
            return ListedInstruction { address, text: INVALID.into(), target: None };
        };
        let base = if instruction.opcode == Opcode::ADRP { address.0 & !0xfff } else { address.0 };
        let target = instruction.operands.iter().find_map(|operand| match *operand {
            Operand::PCOffset(offset) => Some(ElfAddress(base.wrapping_add_signed(offset))),
            _ => None,
        });
        let mut text = instruction.to_string();
        // The crate prints the distance, as `$+0x14`, which is the last operand.
        if let Some((target, (before, _))) = target.zip(text.rsplit_once('$')) {
            text = format!("{before}{:#x}", target.0);
        }
        let target = target.filter(|_| instruction.opcode != Opcode::ADRP);
        ListedInstruction { address, text, target }
    });
    listed.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(arch: Arch, code: &[u8]) -> Vec<String> {
        let listed = disassemble(arch, code, ElfAddress(0x1000));
        listed.iter().map(|it| format!("{:x} {}", it.address.0, it.text)).collect()
    }

    #[test]
    fn both_architectures_have_absolute_targets_and_survive_bad_bytes() {
        let x86 = texts(Arch::X86_64, &[0x48, 0x01, 0xd0, 0xe8, 0x10, 0, 0, 0, 0x48]);
        assert_eq!(x86, ["1000 add    %rdx,%rax", "1003 call   0x1018", "1008 (bad)"]);
        let words = [0x8b01_0000_u32, 0x9400_0005, 0x17ff_fffe, 0xffff_ffff];
        let arm = texts(Arch::Aarch64, &words.map(u32::to_le_bytes).concat());
        assert_eq!(arm, ["1000 add x0, x0, x1", "1004 bl 0x1018", "1008 b 0x1000", "100c (bad)"]);
    }
}
