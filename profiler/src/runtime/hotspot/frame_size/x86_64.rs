//! Follows x86-64 code.

use foldhash::HashSet;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

const MAX_INSTRUCTIONS: usize = 16_384;

const RETURN_ADDRESS_BYTES: i64 = 8;

pub fn at(code: &[u8], start: u32, recorded: u32, has_scope: impl Fn(u32) -> bool) -> Option<u32> {
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let (mut paths, mut seen) = (vec![(u64::from(start), 0_i64)], HashSet::default());
    let is_inside = |offset: u64| offset < code.len() as u64;
    for _ in 0..MAX_INSTRUCTIONS {
        let (offset, popped) = paths.pop()?;
        if !is_inside(offset) || decoder.set_position(offset as usize).is_err() {
            continue;
        }
        decoder.set_ip(offset);
        let it = decoder.decode();
        let (next, target) = (it.next_ip(), it.near_branch_target());
        let size = |rest: i64| u32::try_from(popped + rest).ok().filter(|&bytes| bytes >= 8);
        match it.flow_control() {
            FlowControl::Return => return size(RETURN_ADDRESS_BYTES),
            // The JVM's own routines are jumped to as if the method's caller had called them.
            FlowControl::UnconditionalBranch if !is_inside(target) => {
                return size(RETURN_ADDRESS_BYTES);
            }
            FlowControl::Call | FlowControl::IndirectCall if has_scope(next as u32) => {
                return size(recorded.into());
            }
            FlowControl::Call | FlowControl::IndirectCall => paths.push((next, popped)),
            // A `switch` jumps through a table.
            FlowControl::IndirectBranch if it.op0_kind() == OpKind::Memory => {
                return size(recorded.into());
            }
            FlowControl::UnconditionalBranch if seen.insert(offset) => paths.push((target, popped)),
            FlowControl::ConditionalBranch if seen.insert(offset) => {
                paths.extend([(target, popped), (next, popped)]);
            }
            FlowControl::Next
                if it.mnemonic() == Mnemonic::Leave || is_poll(&it) && has_scope(offset as u32) =>
            {
                return size(recorded.into());
            }
            FlowControl::Next => paths.extend(bytes_popped(&it).map(|more| (next, popped + more))),
            _ => {}
        }
    }
    None
}

pub fn starts_with_poll(code: &[u8]) -> bool {
    is_poll(&Decoder::new(64, code, DecoderOptions::NONE).decode())
}

fn is_poll(it: &Instruction) -> bool {
    it.mnemonic() == Mnemonic::Test
        && it.op0_kind() == OpKind::Memory
        && it.op1_kind() == OpKind::Register
}

/// None if the path ends here, or the stack pointer gets a value that the code does not show.
fn bytes_popped(it: &Instruction) -> Option<i64> {
    let is_on_stack_pointer =
        it.op0_kind() == OpKind::Register && it.op0_register() == Register::RSP;
    let constant = || it.try_immediate(1).ok().map(|value| value as i32).map(i64::from);
    match it.mnemonic() {
        Mnemonic::Hlt => None,
        _ if !is_on_stack_pointer => Some(it.stack_pointer_increment().into()),
        Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push => {
            Some(it.stack_pointer_increment().into())
        }
        Mnemonic::Add => constant(),
        Mnemonic::Sub => constant().map(|bytes| -bytes),
        Mnemonic::Lea
            if it.memory_base() == Register::RSP && it.memory_index() == Register::None =>
        {
            Some((it.memory_displacement32() as i32).into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: &[u8] = &[0xe8, 0, 0, 0, 0x10];

    /// The size at each instruction, for a frame of 32 bytes.
    fn sizes(instructions: &[&[u8]], scopes: &[u32]) -> Vec<Option<u32>> {
        let starts = instructions
            .iter()
            .scan(0, |at, it| Some(std::mem::replace(at, *at + it.len() as u32)));
        starts
            .map(|start| at(&instructions.concat(), start, 32, |it| scopes.contains(&it)))
            .collect()
    }

    #[test]
    fn a_barrier_counts_the_registers_that_it_has_saved() {
        let method: [&[u8]; 10] = [
            &[0x55],                   // push %rbp
            &[0x48, 0x83, 0xec, 0x10], // sub $16,%rsp
            &[0x75, 0x06],             // jne barrier
            &[0x48, 0x83, 0xc4, 0x10], // add $16,%rsp
            &[0x5d],                   // pop %rbp
            &[0xc3],                   // ret
            &[0x48, 0x83, 0xec, 0x30], // barrier: sub $48,%rsp
            CALL,
            &[0x48, 0x83, 0xc4, 0x30], // add $48,%rsp
            &[0xeb, 0xeb],             // jmp back
        ];
        assert_eq!(sizes(&method, &[]), [8, 16, 32, 32, 16, 8, 32, 80, 80, 32].map(Some));
    }

    #[test]
    fn a_call_to_java_has_the_recorded_size() {
        // A type check: push %rax; repne scas; pop %rax
        let method: [&[u8]; 5] = [&[0x50], &[0xf2, 0x48, 0xaf], &[0x58], CALL, &[0xf4]];
        assert_eq!(sizes(&method, &[10]), [Some(32), Some(40), Some(40), Some(32), None]);
    }

    #[test]
    fn a_rethrow_has_no_frame() {
        assert_eq!(sizes(&[&[0x5d], &[0xe9, 0, 0, 0, 0x10]], &[]), [Some(16), Some(8)]);
    }

    #[test]
    fn a_restored_stack_pointer_or_an_endless_loop_proves_nothing() {
        assert_eq!(sizes(&[&[0x5c], &[0xc3]], &[]), [None, Some(8)]);
        assert_eq!(sizes(&[&[0xeb, 0xfe]], &[]), [None]);
    }
}
