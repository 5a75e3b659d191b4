//! Goes from one frame to its caller.

use bytemuck::{Pod, Zeroable};

use super::table::{Gaps, rule_at};
use super::{ADDRESS_BITS, ADDRESS_MASK, Rule, Tables};
use crate::aarch64::Instruction;
use crate::{Arch, Memory, Registers, SampleRecord};

/// The registers of one frame, as far as they can be known.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cursor {
    instruction: u64,
    stack_pointer: u64,
    frame_pointer: u64,
    link_register: u64,
    address_mask: u64,
    /// The version of the process's mappings, or zero if it has no tables.
    version: u64,
    /// The gaps in the mappings of that version, which are kept from one walk to the next.
    gaps: Gaps,
    /// How the frame came to stop: one of the constants below.
    arrival: u64,
    /// Non-zero if `stack_pointer` is only a lower bound. An arm64 frame pointer may point anywhere in its frame.
    has_lost_stack_pointer: u64,
    /// The call that `rule` is for, as recursion meets it again at once. Otherwise zero.
    last_call: u64,
    /// The [`Page::has_all_code`](super::Page::has_all_code) of that version.
    has_all_code: u32,
    /// Non-zero if this walk has lacked a part of a table.
    has_missed: u32,
    /// Non-zero if this walk has met an address without a mapping, although all known code has one.
    has_met_gap: u32,
    _padding: u32,
    /// The rule of the last step. It is kept here, where the verifier forgets how it was found.
    rule: Rule,
}

/// Where a frame is.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Position {
    /// The instruction pointer. A caller's is its return address.
    pub instruction: u64,
    /// The stack pointer. A caller's is as it was just before the call.
    pub stack_pointer: u64,
    /// The register, whatever it holds.
    pub frame_pointer: u64,
}

/// The frame has made a call.
const CALLING: u64 = 0;
/// The sample or a signal came, at any instruction.
const INTERRUPTED: u64 = 1;
/// A probe has stopped the function on entry. Its breakpoint hides the instruction.
const PROBED: u64 = 2;

impl Cursor {
    /// Starts at the leaf, and returns its entry.
    #[inline(always)]
    pub fn begin(
        &mut self,
        arch: Arch,
        registers: &Registers,
        tables: &impl Tables,
    ) -> Option<u64> {
        self.instruction = registers.instruction_pointer(arch);
        self.stack_pointer = registers.stack_pointer(arch);
        self.frame_pointer = registers.0[Registers::frame_pointer_index(arch)];
        self.link_register = registers.link_register();
        let before = self.version;
        (self.version, self.address_mask, self.has_all_code) = match tables.page(0) {
            Some(page) => (page.version.into(), page.address_mask, page.has_all_code),
            None => (0, ADDRESS_MASK, 0),
        };
        (self.has_missed, self.has_met_gap) = (0, 0);
        if self.version != before {
            self.gaps = Gaps::zeroed();
        }
        if arch == Arch::X86_64 {
            self.address_mask = u64::MAX;
        }
        (self.arrival, self.last_call, self.has_lost_stack_pointer) = (INTERRUPTED, 0, 0);
        self.rule = Rule::of_kind(Rule::FOLLOW);
        self.entry(0)
    }

    /// After [`Self::begin`]: takes in what a sample's flags say about its leaf.
    #[inline(always)]
    pub fn note_flags(&mut self, flags: u32) {
        if cfg!(feature = "allocations") && flags & SampleRecord::AT_PROBE != 0 {
            self.arrival = PROBED;
        }
    }

    /// Moves to the caller, and returns its entry.
    #[inline(always)]
    pub fn step(
        &mut self,
        arch: Arch,
        registers: &Registers,
        tables: &impl Tables,
        memory: &(impl Memory + ?Sized),
    ) -> Option<u64> {
        let looked_up = self.instruction.wrapping_sub((self.arrival == CALLING).into());
        if self.version == 0 {
            self.rule = tables.rule_without_table(self.instruction, self.is_interrupted());
        } else if self.arrival != CALLING || looked_up != self.last_call {
            match rule_at(tables, self.version, &mut self.gaps, looked_up) {
                Some(rule) => self.rule = rule,
                None => (self.rule, self.has_missed) = (Rule::of_kind(Rule::FOLLOW), 1),
            }
        }
        self.last_call = looked_up;
        core::hint::black_box(&mut *self);
        if self.gaps.contains(looked_up) {
            self.has_met_gap = self.has_all_code;
        }
        if self.arrival != CALLING {
            self.last_call = 0;
            self.recognize_instruction(arch, memory);
        }
        if cfg!(feature = "allocations") && self.arrival == PROBED {
            self.rule = Rule::on_entry(arch).from_opcode();
        }
        core::hint::black_box(&mut *self);
        match self.rule.kind {
            Rule::OUTERMOST => return None,
            Rule::SIGNAL => self.leave_signal_frame(arch, memory)?,
            Rule::FOLLOW => self.follow_frame_pointer(memory)?,
            _ => self.apply_rule(arch, registers, memory)?,
        }
        self.has_lost_stack_pointer = (arch == Arch::Aarch64 && !self.had_rule()).into();
        self.instruction &= self.address_mask;
        self.entry(self.rule.tag())
    }

    /// Moves to a caller that has been found by `rule`, and returns its entry.
    #[inline(always)]
    pub fn jump(&mut self, caller: &Position, rule: Rule) -> Option<u64> {
        self.instruction = caller.instruction & self.address_mask;
        (self.stack_pointer, self.has_lost_stack_pointer) = (caller.stack_pointer, 0);
        (self.frame_pointer, self.arrival) = (caller.frame_pointer, CALLING);
        (self.rule, self.last_call) = (rule, 0);
        self.entry(rule.tag())
    }

    /// The position of the frame whose entry was returned last.
    #[inline(always)]
    pub fn position(&self) -> Position {
        let Self { instruction, stack_pointer, frame_pointer, .. } = *self;
        Position { instruction, stack_pointer, frame_pointer }
    }

    /// arm64's x30. It is only the current frame's if that was interrupted.
    #[inline(always)]
    pub fn link_register(&self) -> u64 {
        self.link_register
    }

    /// Whether the current frame may be at any instruction, and not only at a call.
    #[inline(always)]
    pub fn is_interrupted(&self) -> bool {
        self.arrival != CALLING
    }

    /// After the last step: whether the walk has lacked a table, or a part of one.
    #[inline(always)]
    pub fn has_missed(&self) -> bool {
        self.version == 0 || self.has_missed != 0
    }

    /// After the last step: the version of the mappings, if the walk has met code that is newer than
    /// they are, or garbage.
    #[inline(always)]
    pub fn doubted_version(&self) -> Option<u32> {
        (self.has_met_gap != 0).then_some(self.version as u32)
    }

    /// After the last step: whether the step had a rule to apply, rather than only a frame pointer.
    #[inline(always)]
    pub(crate) fn had_rule(&self) -> bool {
        self.rule.kind != Rule::FOLLOW
    }

    /// After the last step: whether the return address was zero.
    #[inline(always)]
    pub(crate) fn is_at_null(&self) -> bool {
        self.instruction == 0
    }

    /// After the last step: whether the stack itself has said that it ends there.
    #[inline(always)]
    pub(crate) fn is_at_root(&self) -> bool {
        let has_no_link = !self.had_rule() && self.frame_pointer == 0;
        self.rule.kind == Rule::OUTERMOST || self.instruction == 0 || has_no_link
    }

    #[inline(always)]
    fn entry(&self, tag: u16) -> Option<u64> {
        (1..=ADDRESS_MASK)
            .contains(&self.instruction)
            .then_some(self.instruction | u64::from(tag) << ADDRESS_BITS)
    }

    /// Tables leave out the usual x86-64 prologue, generated code has none, and not all compilers describe a return.
    #[inline(always)]
    fn recognize_instruction(&mut self, arch: Arch, memory: &(impl Memory + ?Sized)) {
        const RET: u64 = 0xc3;
        const PUSH_RBP: u64 = 0x55;
        const ENDBR_PUSH_RBP: u64 = 0x55_fa1e_0ff3;
        const MOV_RSP_RBP: u64 = 0xe5_8948;

        let Some(code) = memory.read::<u64>(self.instruction) else { return };
        let is = |bytes: u32, wanted: u64| code & ((1 << (8 * bytes)) - 1) == wanted;
        let is_arm64 = |wanted: Instruction| is(4, wanted.0.into());
        let has_no_row = self.rule.kind == Rule::FOLLOW;
        let rule = match arch {
            Arch::Aarch64 if is_arm64(Instruction::RETURN) => Rule::on_entry(Arch::Aarch64),
            Arch::Aarch64 if has_no_row && is_arm64(Instruction::PUSH_RECORD) => {
                Rule::on_entry(Arch::Aarch64)
            }
            Arch::X86_64 if is(1, RET) => Rule::on_entry(Arch::X86_64),
            Arch::X86_64 if has_no_row && (is(1, PUSH_RBP) || is(5, ENDBR_PUSH_RBP)) => {
                Rule::on_entry(Arch::X86_64)
            }
            Arch::X86_64 if has_no_row && is(3, MOV_RSP_RBP) => Rule::AFTER_PUSH,
            _ => return,
        };
        self.rule = rule.from_opcode();
    }

    #[inline(always)]
    fn follow_frame_pointer(&mut self, memory: &(impl Memory + ?Sized)) -> Option<()> {
        self.stack_pointer = self.frame_pointer.wrapping_add(16);
        [self.frame_pointer, self.instruction] = memory.read(self.frame_pointer)?;
        self.arrival = CALLING;
        Some(())
    }

    /// The offsets are those of the saved registers in each architecture's `struct rt_sigframe`.
    #[inline(always)]
    fn leave_signal_frame(&mut self, arch: Arch, memory: &(impl Memory + ?Sized)) -> Option<()> {
        let frame = self.stack_pointer;
        let (frame_pointer, stack_pointer) = match arch {
            Arch::X86_64 => (120, 160),
            Arch::Aarch64 => (544, 560),
        };
        [self.frame_pointer, self.link_register] = memory.field(frame, frame_pointer)?;
        [self.stack_pointer, self.instruction] = memory.field(frame, stack_pointer)?;
        self.arrival = INTERRUPTED;
        Some(())
    }

    #[inline(always)]
    fn apply_rule(
        &mut self,
        arch: Arch,
        registers: &Registers,
        memory: &(impl Memory + ?Sized),
    ) -> Option<()> {
        let cfa = self.cfa(arch, registers, memory).filter(|&cfa| cfa >= self.stack_pointer)?;
        let slot = |offset: i32| memory.read(cfa.wrapping_add_signed(offset.into()));
        self.frame_pointer = match self.rule.frame_pointer {
            Rule::UNCHANGED => self.frame_pointer,
            Rule::AT_FRAME_POINTER if (self.stack_pointer..cfa).contains(&self.frame_pointer) => {
                memory.read(self.frame_pointer)?
            }
            // GCC keeps that rule after the pop.
            Rule::AT_FRAME_POINTER => self.frame_pointer,
            offset => slot(offset)?,
        };
        self.instruction = match self.rule.return_address {
            Rule::UNCHANGED if self.arrival == CALLING => return None,
            Rule::UNCHANGED => self.link_register,
            offset => slot(offset)?,
        };
        (self.stack_pointer, self.arrival) = (cfa, CALLING);
        Some(())
    }

    #[inline(always)]
    fn cfa(
        &self,
        arch: Arch,
        registers: &Registers,
        memory: &(impl Memory + ?Sized),
    ) -> Option<u64> {
        if arch == Arch::Aarch64 && self.has_lost_stack_pointer != 0 && self.rule.has_record() {
            return Some(
                self.frame_pointer.wrapping_sub(i64::from(self.rule.frame_pointer) as u64),
            );
        }
        let base = match usize::from(self.rule.base) {
            index if index == Registers::stack_pointer_index(arch) => self.stack_pointer,
            index if index == Registers::frame_pointer_index(arch) => self.frame_pointer,
            // Above the leaf this is a guess, which the judge checks.
            index => *registers.0.get(core::hint::black_box(index))?,
        };
        let sum = base.wrapping_add_signed(self.rule.offset.into());
        let operand = i64::from(self.rule.operand);
        Some(match self.rule.kind {
            Rule::INDIRECT => memory.read::<u64>(sum)?.wrapping_add_signed(operand),
            Rule::PLT_STUB if self.instruction % 16 >= operand as u64 => sum.wrapping_add(8),
            _ => sum,
        })
    }
}
