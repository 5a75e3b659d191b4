//! x86-64 instructions.

use foldhash::HashSet;
use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, InstructionInfoOptions,
    Mnemonic, OpAccess, OpKind, Register as Reg,
};
use profiler_common::Arch;

use super::instruction::{Action, Destination, Instruction};
use crate::address::ElfAddress;
use crate::binary::unwind::rule::{Register, WalkRegisters};

const RBP: Register = WalkRegisters::of(Arch::X86_64).frame_pointer;
const RSP: Register = WalkRegisters::of(Arch::X86_64).stack_pointer;

/// Compilers base the CFA on these alone. GCC uses r10 or r13 while it realigns the stack.
pub const COMPILER_CFA_REGISTERS: &[Register] = &[RBP, RSP, 10, 13];

pub const BY_DWARF_NUMBER: [Reg; 16] = {
    use Reg::{R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP};
    [RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15]
};

/// Every length that a call can have, the direct form first.
pub const CALL_LENGTHS: &[u64] = &[5, 6, 2, 3, 4, 7, 8];

pub fn decode(code: &[u8], start: ElfAddress) -> impl Iterator<Item = Instruction> {
    let mut decoder = Decoder::with_ip(64, code, start.0, DecoderOptions::NO_INVALID_CHECK);
    let mut decoded = iced_x86::Instruction::default();
    std::iter::from_fn(move || {
        decoder.can_decode().then(|| {
            decoder.decode_out(&mut decoded);
            let (address, length) = (ElfAddress(decoded.ip()), decoded.len() as u64);
            Instruction { address, length, action: action(&decoded) }
        })
    })
}

/// Whether a function returns without writing `register`, or running other code that might.
pub fn preserves_register(code: &[u8], register: Register) -> bool {
    let Some(&register) = BY_DWARF_NUMBER.get(usize::from(register)) else { return false };
    let mut factory = InstructionInfoFactory::new();
    let mut is_closed = false;
    let is_preserved =
        Decoder::new(64, code, DecoderOptions::NONE).into_iter().all(|instruction| {
            let flow = instruction.flow_control();
            is_closed = matches!(flow, FlowControl::Return | FlowControl::UnconditionalBranch);
            let stays = match flow {
                FlowControl::Next | FlowControl::Return => true,
                FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch => {
                    instruction.near_branch_target() < code.len() as u64
                }
                _ => false,
            };
            stays
                && written_registers(&instruction, &mut factory).all(|written| written != register)
        });
    is_preserved && is_closed
}

/// Whether a function writes `%rbp` other than to link a frame, or to load back what it has saved.
pub fn borrows_frame_pointer(code: &[u8]) -> bool {
    let mut factory = InstructionInfoFactory::new();
    let (mut slots, mut has_just_saved) = (HashSet::default(), false);
    Decoder::new(64, code, DecoderOptions::NONE).into_iter().any(|instruction| {
        let (action, slot) = (action(&instruction), instruction.memory_displacement64());
        let links = has_just_saved && action == Action::SetsFramePointer;
        has_just_saved = action == Action::SavesFramePointer;
        let restores = match (instruction.mnemonic(), instruction.memory_base()) {
            (Mnemonic::Mov, Reg::RSP) if has_just_saved => slots.insert(slot),
            (Mnemonic::Mov, Reg::RSP) => slots.contains(&slot),
            (mnemonic, _) => matches!(mnemonic, Mnemonic::Pop | Mnemonic::Leave),
        };
        !(links || restores || instruction.op0_register().is_vector_register())
            && written_registers(&instruction, &mut factory).any(|written| written == Reg::RBP)
    })
}

/// The general registers that the instruction may change, each by its 64-bit name.
pub fn written_registers(
    instruction: &iced_x86::Instruction,
    factory: &mut InstructionInfoFactory,
) -> impl Iterator<Item = Reg> {
    let info = factory.info_options(instruction, InstructionInfoOptions::NO_MEMORY_USAGE);
    (info.used_registers().iter())
        .filter(|used| used.register().is_gpr())
        .filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead))
        .map(|used| used.register().full_register())
}

fn action(instruction: &iced_x86::Instruction) -> Action {
    let (to, from) = (instruction.op0_register(), instruction.op1_register());
    let fixed_operand = || instruction.ip_rel_memory_address();
    let on_stack = || instruction.memory_base() == Reg::RSP;
    match instruction.mnemonic() {
        Mnemonic::Call => Action::Call(destination(instruction)),
        Mnemonic::Jmp => Action::Jump(destination(instruction)),
        Mnemonic::Ret => Action::Return,
        Mnemonic::Syscall => Action::SystemCall,
        Mnemonic::Push if to == Reg::RBP => Action::SavesFramePointer,
        Mnemonic::Push => Action::GrowsStack,
        Mnemonic::Sub if to == Reg::RSP => Action::GrowsStack,
        Mnemonic::Mov if (to, from) == (Reg::RBP, Reg::RSP) => Action::SetsFramePointer,
        Mnemonic::Mov if from == Reg::RBP && on_stack() => Action::SavesFramePointer,
        Mnemonic::Lea if to == Reg::RBP && on_stack() => Action::SetsFramePointer,
        Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => Action::Loads(fixed_operand()),
        Mnemonic::Lea if to == Reg::RBP => Action::OverwritesFramePointer,
        Mnemonic::Mov if to != Reg::None => match instruction.code() {
            Code::Mov_r32_imm32 | Code::Mov_rm64_imm32 => Action::Loads(instruction.immediate(1)),
            Code::Mov_r64_rm64 if instruction.is_ip_rel_memory_operand() => {
                Action::LoadsFrom(ElfAddress(fixed_operand()))
            }
            _ => Action::Other,
        },
        _ => Action::Other,
    }
}

fn destination(instruction: &iced_x86::Instruction) -> Destination {
    match instruction.op0_kind() {
        OpKind::NearBranch64 => Destination::Direct(ElfAddress(instruction.near_branch64())),
        _ if instruction.is_ip_rel_memory_operand() => Destination::Slot,
        _ => Destination::Computed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_data_in_the_frame_pointer_is_borrowing() {
        let (links, pops) = (&[0x55, 0x48, 0x89, 0xe5][..], &[0x5d, 0xc3][..]);
        let loads = &[0x48, 0x8b, 0x6c, 0x24, 0x18][..];
        let spills = &[0x48, 0x89, 0x6c, 0x24, 0x18][..];
        assert!(!borrows_frame_pointer(&[links, pops].concat()));
        assert!(!borrows_frame_pointer(&[links, spills, loads, pops].concat()));
        let (copies_rdx, points_at_locals) = (&[0x48, 0x89, 0xd5][..], &links[1..]);
        for body in [loads, copies_rdx, points_at_locals] {
            assert!(borrows_frame_pointer(&[links, body, pops].concat()), "{body:x?}");
        }
    }

    #[test]
    fn a_register_is_preserved_only_if_nothing_can_write_it() {
        const RAX: Register = 0;
        let reads_it_in_a_loop = [0x48, 0x01, 0xc1, 0x75, 0xfb, 0xc3];
        assert!(preserves_register(&reads_it_in_a_loop, RAX));
        assert!(!preserves_register(&reads_it_in_a_loop, 2));
        let cases: [(&str, &[u8]); 9] = [
            ("writes %al", &[0xb0, 1, 0xc3]),
            ("multiplies", &[0x48, 0xf7, 0xe1, 0xc3]),
            ("calls itself", &[0xe8, 0xfb, 0xff, 0xff, 0xff, 0xc3]),
            ("calls by a pointer", &[0xff, 0xd1, 0xc3]),
            ("enters the kernel", &[0x0f, 0x05, 0xc3]),
            ("jumps out ahead", &[0x75, 0x01, 0xc3]),
            ("jumps out behind", &[0x75, 0xfd, 0xc3]),
            ("runs off its end", &[0x90]),
            ("cannot be read", &[]),
        ];
        for (what, code) in cases {
            assert!(!preserves_register(code, RAX), "{what}");
        }
    }
}
