//! Follows x86-64 code from one instruction.
//!
//! The path from there to a return shows where the return address and the caller's `%rbp` are. It
//! does not show that `%rbp` points at its slot, so that takes a prologue which leads there.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashSet;
use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic,
    OpKind, Register as Reg,
};
use profiler_common::Arch;

use crate::address::{ElfAddress, StackEntry};
use crate::binary::code::x86_64::written_registers;
use crate::binary::unwind::rule::{Cfa, FrameRule, Link, Register, Slot, WalkRegisters};

const RBP: Register = WalkRegisters::of(Arch::X86_64).frame_pointer;
const RSP: Register = WalkRegisters::of(Arch::X86_64).stack_pointer;
/// The most instructions of one search.
const MAX_STEPS: usize = 1 << 14;
/// How far back a prologue is looked for.
const MAX_BYTES_BEHIND: u64 = 64 << 10;
/// Compilers schedule up to about this much between `push %rbp` and `mov %rsp,%rbp`.
const MAX_PROLOGUE_BYTES: usize = 48;
const PUSH_RBP: u8 = 0x55;
const MOV_RSP_RBP: [[u8; 3]; 2] = [[0x48, 0x89, 0xe5], [0x48, 0x8b, 0xec]];
const WINDOW_BYTES: u64 = 2048;
const MAX_INSTRUCTION_BYTES: u64 = 15;

pub struct Search<'a> {
    read: &'a dyn Fn(Range<ElfAddress>) -> Vec<u8>,
    /// The code that was read last, and its address.
    window: (Vec<u8>, ElfAddress),
    factory: InstructionInfoFactory,
}

impl<'a> Search<'a> {
    pub fn new(read: &'a dyn Fn(Range<ElfAddress>) -> Vec<u8>) -> Self {
        Self { read, window: (Vec::new(), ElfAddress(0)), factory: InstructionInfoFactory::new() }
    }

    /// Whether `start` leads to `address` without a call or a far jump, either of which may leave.
    pub fn leads_to(&mut self, start: ElfAddress, address: ElfAddress) -> bool {
        self.reached(start, |it| it.is_call_near() || it.is_jmp_near()).contains(&address)
    }

    pub fn rule_at(&mut self, entry: StackEntry<ElfAddress>) -> FrameRule {
        let rule =
            |cfa, frame_pointer| FrameRule::new(Arch::X86_64, cfa, frame_pointer, Slot::AtCfa(-8));
        let exit = self.first_return(entry);
        let found = exit.and_then(|state| state.rule());
        let may_be_linked = found.is_none_or(|it| {
            // The registers of a leaf tell.
            matches!(entry, StackEntry::ReturnAddress(_))
                && (it.link, it.frame_pointer) == (Link::Clobbered, Slot::AtCfa(-16))
        });
        if may_be_linked && self.is_linked(entry.address(), exit.and_then(|it| it.restored_at)) {
            return rule(Cfa::Register { register: RBP, offset: 16 }, Slot::AtCfa(-16));
        }
        found.unwrap_or(rule(Cfa::Expression, Slot::Elsewhere))
    }

    /// The state at a return. Paths with fewer calls come first, as a call may never return.
    fn first_return(&mut self, entry: StackEntry<ElfAddress>) -> Option<PathState> {
        let at_call = matches!(entry, StackEntry::ReturnAddress(_)).then_some(0);
        let mut paths =
            VecDeque::from([(entry.address(), PathState { at_call, ..PathState::START })]);
        let mut seen = HashSet::default();
        while let Some((at, mut state)) = paths.pop_front().filter(|_| seen.len() < MAX_STEPS) {
            let Some(instruction) = self.decode(at).filter(|_| seen.insert(at)) else { continue };
            let is_tail_call =
                instruction.is_jmp_near_indirect() && instruction.is_ip_rel_memory_operand();
            let returns = instruction.flow_control() == FlowControl::Return || is_tail_call;
            if returns && state.rule().is_some() {
                return Some(state);
            }
            state.apply(&instruction, &mut self.factory);
            for next in successors(&instruction) {
                if instruction.mnemonic() == Mnemonic::Call {
                    paths.push_back((next, state));
                } else {
                    paths.push_front((next, state));
                }
            }
        }
        None
    }

    /// Whether the nearest prologue before `address` leads there with its frame linked. The cases of
    /// a jump table cannot be reached that way, but they share the function's `epilogue`.
    fn is_linked(&mut self, address: ElfAddress, epilogue: Option<ElfAddress>) -> bool {
        let Some(body) = self.body_before(address) else { return false };
        let mut factory = InstructionInfoFactory::new();
        // The next function follows a call that never returns.
        let unlinks = |it: &Instruction| {
            (it.mnemonic(), it.op0_register()) == (Mnemonic::Push, Reg::RBP)
                || written_registers(it, &mut factory).any(|written| written == Reg::RBP)
        };
        let linked = self.reached(body, unlinks);
        linked.contains(&address) || epilogue.is_some_and(|at| linked.contains(&at))
    }

    /// The instruction after the nearest `mov %rsp,%rbp`, if that links a frame.
    fn body_before(&mut self, address: ElfAddress) -> Option<ElfAddress> {
        // Nothing can be read before the start of the segment.
        let lengths = std::iter::successors(Some(MAX_BYTES_BEHIND), |it| Some(it / 2));
        let mut code = Vec::new();
        for length in lengths.take_while(|&length| length > 0) {
            let end = address.back(code.len() as u64);
            let more = (self.read)(end.back(length)..end);
            if code.len() as u64 + length <= MAX_BYTES_BEHIND && more.len() as u64 == length {
                code.splice(..0, more);
            }
        }
        let link = code.array_windows().rposition(|bytes| MOV_RSP_RBP.contains(bytes))?;
        let address_of = |index: usize| address.back((code.len() - index) as u64);
        let body = address_of(link + MOV_RSP_RBP[0].len());
        let mut before = (link.saturating_sub(MAX_PROLOGUE_BYTES)..link).rev();
        before.any(|it| code[it] == PUSH_RBP && self.links(address_of(it), body)).then_some(body)
    }

    /// Whether the code from `start` to `end` saves `%rbp` and points it at that slot.
    fn links(&mut self, start: ElfAddress, end: ElfAddress) -> bool {
        let (mut state, mut at) = (PathState::START, start);
        while let Some(instruction) = self.decode(at).filter(|_| at < end) {
            state.apply(&instruction, &mut self.factory);
            at = ElfAddress(instruction.next_ip());
        }
        at == end && state.frame_pointer == Value::Sum(RSP, -8)
    }

    /// The instructions that `start` leads to, up to and including any that is the `last`.
    fn reached(
        &mut self,
        start: ElfAddress,
        mut is_last: impl FnMut(&Instruction) -> bool,
    ) -> HashSet<ElfAddress> {
        let (mut ahead, mut seen) = (vec![start], HashSet::default());
        while let Some(at) = ahead.pop().filter(|_| seen.len() < MAX_STEPS) {
            let instruction = self.decode(at).filter(|it| seen.insert(at) && !is_last(it));
            ahead.extend(instruction.iter().flat_map(successors));
        }
        seen
    }

    pub fn decode(&mut self, at: ElfAddress) -> Option<Instruction> {
        let (code, start) = &mut self.window;
        if at < *start || at + MAX_INSTRUCTION_BYTES > *start + code.len() as u64 {
            (*code, *start) = ((self.read)(at..at + WINDOW_BYTES), at);
        }
        let code = code.get(at.bytes_after(*start) as usize..)?;
        let instruction = Decoder::with_ip(64, code, at.0, DecoderOptions::NONE).decode();
        (!instruction.is_invalid()).then_some(instruction)
    }
}

pub fn successors(instruction: &Instruction) -> impl Iterator<Item = ElfAddress> + use<> {
    let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
    let both = match instruction.flow_control() {
        _ if instruction.mnemonic() == Mnemonic::Hlt => [None, None],
        FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => [Some(next), None],
        FlowControl::ConditionalBranch => [Some(target), Some(next)],
        FlowControl::UnconditionalBranch => [Some(target), None],
        _ => [None, None],
    };
    both.into_iter().flatten().map(ElfAddress)
}

/// A value in terms of the registers where the search began.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Sum(Register, i64),
    /// The word at the register plus the offset.
    Loaded(Register, i64),
    Unknown,
}

impl Value {
    fn plus(self, more: i64) -> Self {
        match self {
            Self::Sum(base, offset) => Self::Sum(base, offset.wrapping_add(more)),
            _ => Self::Unknown,
        }
    }
}

#[derive(Clone, Copy)]
struct PathState {
    stack_pointer: Value,
    frame_pointer: Value,
    /// Where this path has stored the original `%rbp`.
    saved_at: Option<Value>,
    /// The instruction that last loaded `%rbp`.
    restored_at: Option<ElfAddress>,
    /// The offset of the stack pointer at the last call.
    at_call: Option<i64>,
}

impl PathState {
    const START: Self = Self {
        stack_pointer: Value::Sum(RSP, 0),
        frame_pointer: Value::Sum(RBP, 0),
        saved_at: None,
        restored_at: None,
        at_call: None,
    };

    /// The rule where the search began, given that this is the state at a return.
    fn rule(&self) -> Option<FrameRule> {
        let Value::Sum(register, top @ 0..) = self.stack_pointer else { return None };
        let offset = top.checked_add(8)?;
        // A frame's size at a call is a multiple of 16. Any other shows that the call never returns,
        // and that the path has run on into the next function.
        if register == RSP && self.at_call.is_some_and(|at| offset.wrapping_sub(at) % 16 != 0) {
            return None;
        }
        let cfa = Cfa::Register { register, offset };
        let frame_pointer = match self.frame_pointer {
            Value::Sum(RBP, 0) => Slot::Unchanged,
            Value::Loaded(base, slot) if base == register => {
                Slot::AtCfa(slot.checked_sub(offset)?).unpopped(Arch::X86_64, cfa)
            }
            _ => Slot::Elsewhere,
        };
        Some(FrameRule::new(Arch::X86_64, cfa, frame_pointer, Slot::AtCfa(-8)))
    }

    fn apply(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        let before = *self;
        let value = |register| match register {
            Reg::RSP => before.stack_pointer,
            Reg::RBP => before.frame_pointer,
            _ => Value::Unknown,
        };
        let load = |address| match address {
            Value::Sum(..) if before.saved_at == Some(address) => Self::START.frame_pointer,
            Value::Sum(base, offset) => Value::Loaded(base, offset),
            _ => Value::Unknown,
        };
        let (to, from) = (instruction.op0_register(), instruction.op1_register());
        let in_memory = match instruction.memory_index() {
            Reg::None => value(instruction.memory_base()),
            _ => Value::Unknown,
        };
        let in_memory = in_memory.plus(instruction.memory_displacement64() as i64);
        let plus_immediate = |sign: i64| match instruction.try_immediate(1) {
            Ok(immediate) => value(to).plus((immediate as i64).wrapping_mul(sign)),
            Err(_) => Value::Unknown,
        };
        let result = match instruction.mnemonic() {
            Mnemonic::Pop => load(before.stack_pointer),
            Mnemonic::Mov if instruction.op1_kind() == OpKind::Memory => load(in_memory),
            Mnemonic::Mov => value(from),
            Mnemonic::Lea => in_memory,
            Mnemonic::Add => plus_immediate(1),
            Mnemonic::Sub => plus_immediate(-1),
            _ => Value::Unknown,
        };
        for written in written_registers(instruction, factory) {
            let result = if written == to { result } else { Value::Unknown };
            match written {
                Reg::RSP => self.stack_pointer = result,
                Reg::RBP => self.frame_pointer = result,
                _ => {}
            }
        }
        let pushed = i64::from(instruction.stack_pointer_increment());
        match instruction.mnemonic() {
            Mnemonic::Call => {
                self.stack_pointer = before.stack_pointer;
                if let Value::Sum(RSP, offset) = self.stack_pointer {
                    self.at_call = Some(offset);
                }
            }
            Mnemonic::Leave => {
                self.stack_pointer = before.frame_pointer.plus(8);
                self.frame_pointer = load(before.frame_pointer);
            }
            _ if pushed != 0 && to != Reg::RSP => {
                self.stack_pointer = before.stack_pointer.plus(pushed);
            }
            _ => {}
        }
        if self.frame_pointer != before.frame_pointer {
            self.restored_at = Some(ElfAddress(instruction.ip()));
        }
        let stored_at = match (instruction.code(), to, from) {
            (Code::Push_r64, Reg::RBP, _) => Some(self.stack_pointer),
            (Code::Mov_rm64_r64, Reg::None, Reg::RBP) => Some(in_memory),
            _ => None,
        };
        if before.frame_pointer == Self::START.frame_pointer {
            self.saved_at = stored_at.or(self.saved_at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINK: &[u8] = &[0x55, 0x48, 0x89, 0xe5];
    const PUSH_RBP: &[u8] = &[0x55];
    const POP_RBP: &[u8] = &[0x5d];
    const PUSH_RBX: &[u8] = &[0x53];
    const POP_RBX: &[u8] = &[0x5b];
    const CALL: &[u8] = &[0xff, 0xd0];
    const JUMP_BY_TABLE: &[u8] = &[0xff, 0xe0];
    const LEAVE: &[u8] = &[0xc9];
    const RET: &[u8] = &[0xc3];

    /// The rule between the two parts.
    fn rule(
        entry: fn(ElfAddress) -> StackEntry<ElfAddress>,
        before: &[&[u8]],
        after: &[&[u8]],
    ) -> (Link, Cfa) {
        const START: u64 = 1 << 20;
        let code = [before.concat(), after.concat()].concat();
        let read = |range: Range<ElfAddress>| {
            let rest = range.start.0.checked_sub(START).and_then(|it| code.get(it as usize..));
            let length = range.end.bytes_after(range.start) as usize;
            rest.into_iter().flatten().copied().take(length).collect()
        };
        let at = ElfAddress(START + before.concat().len() as u64);
        let rule = Search::new(&read).rule_at(entry(at));
        (rule.link, rule.cfa)
    }

    fn on_stack(offset: i64) -> Cfa {
        Cfa::Register { register: RSP, offset }
    }

    #[test]
    fn a_leaf_has_its_return_address_under_what_it_will_pop() {
        let leaf = |after| rule(StackEntry::InstructionPointer, &[], after);
        assert_eq!(leaf(&[&[0xf3, 0xa4], &[0x75, 0xfc], RET]), (Link::Untouched, on_stack(8)));
        assert_eq!(leaf(&[POP_RBX, RET]), (Link::Untouched, on_stack(16)));
        assert_eq!(leaf(&[LINK, CALL, LEAVE, RET]), (Link::Untouched, on_stack(8)));
        assert_eq!(leaf(&[POP_RBP, POP_RBX, RET]), (Link::Clobbered, on_stack(24)));
        assert_eq!(leaf(&[JUMP_BY_TABLE]), (Link::Clobbered, Cfa::Expression));
    }

    #[test]
    fn a_caller_is_linked_only_if_its_code_shows_it() {
        let link =
            |before: &[&[u8]], after: &[&[u8]]| rule(StackEntry::ReturnAddress, before, after).0;
        let (skips_table, loops_back) = (&[0x75, 0x04][..], &[0xeb, 0xfc][..]);
        assert_eq!(link(&[CALL], &[LEAVE, RET]), Link::Linked);
        assert_eq!(link(&[LINK, CALL], &[POP_RBP, RET]), Link::Linked);
        assert_eq!(link(&[LINK, CALL], &[loops_back]), Link::Linked);
        assert_eq!(link(&[LINK, skips_table, JUMP_BY_TABLE, CALL], &[POP_RBP, RET]), Link::Linked);
        assert_eq!(link(&[PUSH_RBX, CALL], &[POP_RBX, RET]), Link::Untouched);
        // The link is that of the function before.
        assert_eq!(link(&[LINK, POP_RBP, RET, PUSH_RBP, CALL], &[POP_RBP, RET]), Link::Clobbered);
        assert_eq!(link(&[LINK, CALL, PUSH_RBP, CALL], &[POP_RBP, RET]), Link::Clobbered);
        // The register points at a local variable.
        assert_eq!(link(&[PUSH_RBP, PUSH_RBX, &LINK[1..], CALL], &[loops_back]), Link::Clobbered);
    }

    #[test]
    fn the_function_after_a_call_that_never_returns_lends_no_rule() {
        let found = rule(StackEntry::ReturnAddress, &[PUSH_RBX, CALL], &[LINK, POP_RBP, RET]);
        assert_eq!(found, (Link::Clobbered, Cfa::Expression));
    }
}
