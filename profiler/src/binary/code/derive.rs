//! Works out the rules of x86-64 assembly that comes without any, such as OpenBLAS's kernels.
//!
//! One pass follows the stack pointer and its copies. The result only stands if every jump arrives
//! at the rule that it left, and every return has the rule of the entry.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind,
    Register as Reg,
};
use profiler_common::Arch;

use super::functions::{Functions, MAX_FUNCTION_BYTES};
use super::memo::Memo;
use super::runtime_code::RuntimeCode;
use super::x86_64::{BY_DWARF_NUMBER, written_registers};
use crate::address::ElfAddress;
use crate::binary::elf::Elf;
use crate::binary::unwind::rule::{Cfa, FrameRule, Register, Slot};
use crate::binary::unwind::{UnwindData, UnwindEntry};

/// The most code of one file that is followed, which bounds the time that its table takes.
const MAX_TOTAL_BYTES: u64 = 16 << 20;
const RBP: usize = 5;
const RSP: usize = 4;
/// The registers that can be the CFA's base, best first: `%rsp`, `%rbp`, `%rbx`, `%r12` to `%r15`.
const BASES: [Register; 7] = [7, 6, 3, 12, 13, 14, 15];

pub struct DerivedRules {
    elf: Arc<Elf>,
    unwind: Arc<UnwindData>,
    functions: Arc<Functions>,
    runtime: Arc<RuntimeCode>,
    cache: Memo<ElfAddress, Option<Arc<UnwindEntry>>>,
    rules: Memo<ElfAddress, Option<FrameRule>>,
}

impl DerivedRules {
    pub fn new(
        elf: Arc<Elf>,
        unwind: Arc<UnwindData>,
        functions: Arc<Functions>,
        runtime: Arc<RuntimeCode>,
    ) -> Self {
        Self { cache: Memo::new(&elf), rules: Memo::new(&elf), elf, unwind, functions, runtime }
    }

    pub fn clear_cache(&self) {
        self.cache.clear();
        self.rules.clear();
    }

    /// Derived entries for the functions around `range` that have a symbol and no unwind entry, in
    /// order of address.
    pub fn entries(
        &self,
        range: &Range<ElfAddress>,
    ) -> impl Iterator<Item = Arc<UnwindEntry>> + use<'_> {
        let mut functions = Vec::from_iter(self.elf.bounds().around(range));
        functions.dedup_by_key(|range| range.start);
        let mut total = 0;
        let bare =
            functions.into_iter().filter(|range| !self.functions.has_unwind_entry(range.start));
        let affordable = bare.take_while(move |range| {
            total += range.end.bytes_after(range.start);
            total <= MAX_TOTAL_BYTES
        });
        affordable.filter_map(|range| self.entry_at(range.start))
    }

    /// The rule that [`Self::entry_at`] has for `address`.
    pub fn rule_at(&self, address: ElfAddress) -> Option<FrameRule> {
        self.rules.get(address, || self.entry_at(address)?.rule_at(address))
    }

    /// The derived entry for an address that has no unwind entry, or an empty one.
    pub fn entry_at(&self, address: ElfAddress) -> Option<Arc<UnwindEntry>> {
        let bytes = |entry: &Option<Arc<UnwindEntry>>| {
            entry.as_ref().map_or(0, |entry| size_of_val(&entry.rows[..]))
        };
        if let Some(hiding) = self.unwind.entry_at(address).map(|entry| entry.range) {
            let entry = || {
                self.of_range(hiding.clone()).or_else(|| self.functions.unlinked(hiding.clone()))
            };
            return self.cache.get_large(hiding.start, || entry().map(Arc::new), bytes);
        }
        let range = self
            .elf
            .bounds()
            .at(address)
            .filter(|it| !self.functions.has_unwind_entry(it.start))?;
        self.cache.get_large(range.start, || self.of_range(range).map(Arc::new), bytes)
    }

    /// None in a file with a runtime's function table, whose code keeps frame pointers and may move its stack.
    pub fn of_range(&self, range: Range<ElfAddress>) -> Option<UnwindEntry> {
        let is_sized = (1..=MAX_FUNCTION_BYTES).contains(&range.end.bytes_after(range.start));
        (is_sized && self.elf.arch() == Arch::X86_64 && self.runtime.table().is_none())
            .then(|| derive(&self.elf.bytes(range.clone()), range))?
    }
}

fn derive(code: &[u8], range: Range<ElfAddress>) -> Option<UnwindEntry> {
    let on_entry = FrameRule::on_entry(Arch::X86_64);
    let (mut rows, mut jumps, mut ahead) = (Vec::new(), Vec::new(), HashMap::default());
    let (mut state, mut falls_through, mut returns) = (FrameState::on_entry(), true, false);
    let mut rule = on_entry;
    let mut factory = InstructionInfoFactory::new();
    let mut decoder = Decoder::with_ip(64, code, range.start.0, DecoderOptions::NONE);
    let mut instruction = Instruction::default();
    while decoder.can_decode() {
        decoder.decode_out(&mut instruction);
        if !falls_through && let Some(arriving) = ahead.remove(&instruction.ip()) {
            (state, falls_through) = (arriving, true);
            rule = state.rule()?;
        }

        if rows.last().is_none_or(|(_, last)| *last != rule) {
            rows.push((ElfAddress(instruction.ip()), rule));
        }
        match instruction.flow_control() {
            // Nearly all of such code is vector arithmetic, which at most writes %rcx besides.
            FlowControl::Next if instruction.op0_register().is_vector_register() => {
                (state.registers[Reg::RCX.number()], falls_through) = (None, true);
            }
            FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => {
                if !state.is_unchanged_by(&instruction) {
                    state.apply(&instruction, &mut factory);
                    rule = state.rule()?;
                }
                falls_through |= instruction.mnemonic() != Mnemonic::Nop;
            }
            FlowControl::Return if rule == on_entry => (falls_through, returns) = (false, true),
            flow @ (FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch) => {
                let target = instruction.near_branch_target();
                jumps.push((ElfAddress(target), rule));
                if target > instruction.ip() {
                    ahead.insert(target, state);
                }
                falls_through &= flow == FlowControl::ConditionalBranch;
            }
            _ => return None,
        }
    }
    let entry = UnwindEntry { range, rows, is_signal_frame: false };
    let rule_at = |to| if entry.range.contains(&to) { entry.rule_at(to) } else { Some(on_entry) };
    // Without a return it may be a cold part, which is entered in mid-frame.
    (returns && jumps.iter().all(|&(to, rule)| rule_at(to) == Some(rule))).then_some(entry)
}

#[derive(Clone, Copy)]
struct FrameState {
    /// What each register holds, as an offset from the CFA.
    registers: [Option<i64>; 16],
    /// Where the caller's `%rbp` is.
    frame_pointer: Slot,
}

impl FrameState {
    fn on_entry() -> Self {
        let mut registers = [None; 16];
        registers[RSP] = Some(-8);
        Self { registers, frame_pointer: Slot::Unchanged }
    }

    fn rule(&self) -> Option<FrameRule> {
        let is_linked = (self.registers[RBP], self.frame_pointer) == (Some(-16), Slot::AtCfa(-16));
        let cfa = BASES[is_linked.into()..].iter().find_map(|&register| {
            let number = BY_DWARF_NUMBER[usize::from(register)].number();
            Some(Cfa::Register { register, offset: self.registers[number]?.checked_neg()? })
        })?;
        let frame_pointer = self.frame_pointer.unpopped(Arch::X86_64, cfa);
        (frame_pointer != Slot::Elsewhere)
            .then(|| FrameRule::new(Arch::X86_64, cfa, frame_pointer, Slot::AtCfa(-8)))
    }

    /// A quick test that holds for most instructions, and spares asking what each one writes.
    fn is_unchanged_by(&self, instruction: &Instruction) -> bool {
        use Mnemonic::{Add, And, Cmp, Dec, Inc, Lea, Mov, Nop, Prefetcht0, Sar, Sub, Test};
        let is_idle = |register: Reg| {
            let number = register.full_register().number();
            !register.is_gpr() || (number != RBP && self.registers[number].is_none())
        };
        let (to, from) = (instruction.op0_register(), instruction.op1_register());
        match instruction.mnemonic() {
            Cmp | Test | Nop | Prefetcht0 => true,
            Add | And | Dec | Inc | Lea | Mov | Sar | Sub => {
                [to, from, instruction.memory_base()].into_iter().all(is_idle)
            }
            _ => instruction.op0_kind() == OpKind::Memory && from.is_vector_register(),
        }
    }

    fn apply(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        let before = *self;
        let value =
            |register: Reg| register.is_gpr64().then(|| before.registers[register.number()])?;
        let plus = |register, offset: u64| value(register)?.checked_add(offset as i64);
        let (to, from) = (instruction.op0_register(), instruction.op1_register());
        let in_memory = plus(instruction.memory_base(), instruction.memory_displacement64())
            .filter(|_| instruction.memory_index() == Reg::None);
        let immediate = || instruction.try_immediate(1).ok();

        for written in written_registers(instruction, factory) {
            self.registers[written.number()] = None;
            if (written, self.frame_pointer) == (Reg::RBP, Slot::Unchanged) {
                self.frame_pointer = Slot::Elsewhere;
            }
        }

        let pushed = i64::from(instruction.stack_pointer_increment()) as u64;
        let (written, result) = match instruction.mnemonic() {
            Mnemonic::Push | Mnemonic::Pop if to != Reg::RSP => (Reg::RSP, plus(Reg::RSP, pushed)),
            Mnemonic::Call => (Reg::RSP, value(Reg::RSP)),
            Mnemonic::Leave => (Reg::RSP, plus(Reg::RBP, 8)),
            Mnemonic::Mov => (to, value(from)),
            Mnemonic::Lea => (to, in_memory),
            Mnemonic::Add => (to, immediate().and_then(|by| plus(to, by))),
            Mnemonic::Sub => (to, immediate().and_then(|by| plus(to, by.wrapping_neg()))),
            _ => (Reg::None, None),
        };
        if written.is_gpr64() {
            self.registers[written.number()] = result;
        }

        let is_store = instruction.op0_kind() == OpKind::Memory;
        let (saved_at, loaded_from) = match (instruction.mnemonic(), to, from) {
            (Mnemonic::Push, Reg::RBP, _) => (self.registers[RSP], None),
            (Mnemonic::Mov, _, Reg::RBP) if is_store => (in_memory, None),
            (Mnemonic::Pop, Reg::RBP, _) => (None, value(Reg::RSP)),
            (Mnemonic::Mov, Reg::RBP, _) => (None, in_memory),
            (Mnemonic::Leave, ..) => (None, value(Reg::RBP)),
            _ => (None, None),
        };
        match (before.frame_pointer, saved_at) {
            (Slot::Unchanged, Some(slot)) => self.frame_pointer = Slot::AtCfa(slot),
            (Slot::AtCfa(slot), _) if loaded_from == Some(slot) => {
                self.frame_pointer = Slot::Unchanged;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROLOGUE: &[u8] = &[
        0x55, // push %rbp
        0x53, // push %rbx
        0x48, 0x89, 0xe3, // mov %rsp,%rbx
        0x48, 0x83, 0xe4, 0xc0, // and $-64,%rsp
    ];
    const EPILOGUE: &[u8] = &[
        0x48, 0x89, 0xdc, // mov %rbx,%rsp
        0x5b, 0x5d, 0xc3, // pop %rbx; pop %rbp; ret
    ];

    fn rule_in(body: &[u8]) -> Option<(Cfa, Slot)> {
        let code = [PROLOGUE, body, EPILOGUE].concat();
        let entry = derive(&code, ElfAddress(0)..ElfAddress(code.len() as u64))?;
        entry.rule_at(ElfAddress(PROLOGUE.len() as u64)).map(|rule| (rule.cfa, rule.frame_pointer))
    }

    #[test]
    fn a_realigned_stack_is_found_through_its_copy() {
        let loop_on_rbp = [0xff, 0xcd, 0x75, 0xfc];
        let on_rbx = Cfa::Register { register: 3, offset: 24 };
        assert_eq!(rule_in(&loop_on_rbp), Some((on_rbx, Slot::AtCfa(-16))));
    }

    #[test]
    fn the_short_cut_only_passes_over_what_changes_nothing() {
        let mut random = fastrand::Rng::with_seed(1);
        let code = Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(1 << 18));
        let (mut factory, mut passed_over) = (InstructionInfoFactory::new(), 0);
        for instruction in Decoder::new(64, &code, DecoderOptions::NONE) {
            let mut before = FrameState::on_entry();
            before.registers[random.usize(..16)] = Some(-24);
            if before.is_unchanged_by(&instruction) {
                let mut after = before;
                after.apply(&instruction, &mut factory);
                let known = |state: FrameState| (state.registers, state.frame_pointer);
                assert_eq!(known(after), known(before), "{:?}", instruction.code());
                passed_over += 1;
            }
        }
        assert!(passed_over > 10_000, "{passed_over}");
    }

    #[test]
    fn code_that_cannot_be_followed_gets_no_rules() {
        let (loses_the_copy, computed_jump) = ([0x31, 0xdb], [0xff, 0xe0]);
        let (jumps_to_the_entry, returns_early) = ([0x75, 0xf5], [0x90, 0xc3]);
        for body in [loses_the_copy, computed_jump, jumps_to_the_entry, returns_early] {
            assert_eq!(rule_in(&body), None, "{body:x?}");
        }
    }
}
