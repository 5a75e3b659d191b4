//! Runs an unwind entry's instructions for the three things that a walk needs.
//!
//! gimli's own table follows every register, which takes twice as long over a whole library.
//! `gimli_tests.rs` checks that the two agree.

use gimli::{
    BaseAddresses, CallFrameInstruction as Op, CallFrameInstructionIter, CommonInformationEntry,
    EhFrame, Encoding, EndianSlice, Expression, Format, FrameDescriptionEntry, LittleEndian,
    Operation, UnwindExpression,
};
use profiler_common::Arch;

use super::rule::{Cfa, FrameRule, Slot, WalkRegisters};
use crate::address::ElfAddress;

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Clone, Copy)]
struct CfiState {
    cfa: Cfa,
    /// Where the frame pointer and the return address are saved.
    slots: [Slot; 2],
}

// Any user can craft these. Compilers stay far below.
const MAX_REMEMBERED: usize = 64;
const MAX_CIE_BYTES: usize = 256;
const MAX_FDE_BYTES: usize = 1 << 20;

/// A row seldom takes fewer bytes of CFI than this.
const BYTES_PER_ROW: usize = 3;

const UNSET: CfiState = CfiState { cfa: Cfa::Expression, slots: [Slot::Unchanged; 2] };

/// Runs the entries that share one CIE.
pub struct CieProgram<'a> {
    arch: Arch,
    section: EhFrame<Reader<'a>>,
    bases: &'a BaseAddresses,
    pub common: CommonInformationEntry<Reader<'a>>,
    initial: CfiState,
}

impl<'a> CieProgram<'a> {
    pub fn new(
        arch: Arch,
        section: EhFrame<Reader<'a>>,
        bases: &'a BaseAddresses,
        common: CommonInformationEntry<Reader<'a>>,
    ) -> gimli::Result<Self> {
        if common.entry_len() > MAX_CIE_BYTES {
            return Err(gimli::Error::StackFull);
        }
        let blank = Self { arch, section, bases, common, initial: UNSET };
        let mut instructions = blank.common.instructions(&blank.section, bases);
        let (mut initial, mut remembered) = (UNSET, Vec::new());
        while blank.run_row(&mut instructions, 0, &mut initial, &mut remembered)?.is_some() {}
        Ok(Self { initial, ..blank })
    }

    /// Each rule, in the form that `reduce` gives it, holds from its address up to the next one.
    pub fn rows<R: PartialEq>(
        &self,
        entry: &FrameDescriptionEntry<Reader<'a>>,
        reduce: impl Fn(FrameRule) -> R,
    ) -> gimli::Result<Vec<(ElfAddress, R)>> {
        if entry.entry_len() > MAX_FDE_BYTES {
            return Err(gimli::Error::StackFull);
        }
        let mut rows = Vec::with_capacity(entry.entry_len() / BYTES_PER_ROW);
        let mut instructions = entry.instructions(&self.section, self.bases);
        let (mut state, mut remembered) = (self.initial, Vec::new());
        let mut address = Some(entry.initial_address());
        let mut has_been_pushed = false;
        while let Some(start) = address {
            address = self.run_row(&mut instructions, start, &mut state, &mut remembered)?;
            let CfiState { cfa, slots: [mut frame_pointer, return_address] } = state;
            if !has_been_pushed {
                frame_pointer = frame_pointer.unpopped(self.arch, cfa);
                has_been_pushed = matches!(frame_pointer, Slot::AtCfa(_));
            }
            let rule = reduce(FrameRule::new(self.arch, cfa, frame_pointer, return_address));
            if rows.last().is_none_or(|(_, last)| *last != rule) {
                rows.push((ElfAddress(start), rule));
            }
        }
        Ok(rows)
    }

    /// Returns where the next row starts, if there is one.
    #[inline(always)]
    fn run_row(
        &self,
        instructions: &mut CallFrameInstructionIter<'_, Reader<'a>>,
        start: u64,
        state: &mut CfiState,
        remembered: &mut Vec<CfiState>,
    ) -> gimli::Result<Option<u64>> {
        loop {
            // In place: to move what gimli has only just written stalls the CPU for longer than all the rest.
            let next = instructions.next();
            let instruction = match &next {
                Ok(Some(instruction)) => instruction,
                Ok(None) => return Ok(None),
                Err(error) => return Err(*error),
            };
            match *instruction {
                Op::AdvanceLoc { delta } => {
                    let bytes = self.common.code_alignment_factor().saturating_mul(delta.into());
                    return Ok(Some(start.saturating_add(bytes)));
                }
                Op::SetLoc { address } => return Ok(Some(start.max(address))),
                Op::RememberState if remembered.len() == MAX_REMEMBERED => {
                    return Err(gimli::Error::StackFull);
                }
                Op::RememberState => remembered.push(*state),
                Op::RestoreState => {
                    *state = remembered.pop().ok_or(gimli::Error::PopWithEmptyStack)?
                }
                _ => self.apply(instruction, state),
            }
        }
    }

    #[inline(always)]
    fn apply(&self, instruction: &Op<usize>, state: &mut CfiState) {
        let roles = WalkRegisters::of(self.arch);
        let scaled = |factor: i64| factor.wrapping_mul(self.common.data_alignment_factor());
        let place = |register: gimli::Register| {
            [roles.frame_pointer, roles.return_address].iter().position(|&it| it == register.0)
        };
        let mut save = |register, slot| {
            if let Some(place) = place(register) {
                state.slots[place] = slot;
            }
        };
        let based =
            |register: gimli::Register, offset| Cfa::Register { register: register.0, offset };
        let at_frame_pointer = [gimli::DW_OP_breg0.0 + roles.frame_pointer as u8, 0];
        match (instruction, &mut state.cfa) {
            (&Op::DefCfa { register, offset }, cfa) => *cfa = based(register, offset as i64),
            (&Op::DefCfaSf { register, factored_offset }, cfa) => {
                *cfa = based(register, scaled(factored_offset))
            }
            (&Op::DefCfaRegister { register: new }, Cfa::Register { register, .. }) => {
                *register = new.0
            }
            (&Op::DefCfaOffset { offset: new }, Cfa::Register { offset, .. }) => {
                *offset = new as i64
            }
            (&Op::DefCfaOffsetSf { factored_offset }, Cfa::Register { offset, .. }) => {
                *offset = scaled(factored_offset)
            }
            (
                Op::DefCfaRegister { .. } | Op::DefCfaOffset { .. } | Op::DefCfaOffsetSf { .. },
                cfa,
            ) => *cfa = Cfa::Expression,
            (&Op::DefCfaExpression { expression }, cfa) => {
                let bytes = self.bytes(expression);
                *cfa = plt_stub(bytes).or_else(|| indirect(bytes)).unwrap_or(Cfa::Expression);
            }
            (&Op::Offset { register, factored_offset }, _) => {
                save(register, Slot::AtCfa(scaled(factored_offset as i64)))
            }
            (&Op::OffsetExtendedSf { register, factored_offset }, _) => {
                save(register, Slot::AtCfa(scaled(factored_offset)))
            }
            (&Op::Restore { register }, _) => {
                if let Some(place) = place(register) {
                    state.slots[place] = self.initial.slots[place];
                }
            }
            (&Op::SameValue { register }, _) => save(register, Slot::Unchanged),
            (&Op::Undefined { register }, _) => save(register, Slot::Undefined),
            (&Op::Register { dest_register, src_register }, _) => {
                save(dest_register, Slot::InRegister(src_register.0))
            }
            (&Op::Expression { register, expression }, _)
                if self.bytes(expression) == at_frame_pointer =>
            {
                save(register, Slot::AtFramePointer)
            }
            (
                &Op::Expression { register, .. }
                | &Op::ValExpression { register, .. }
                | &Op::ValOffset { register, .. }
                | &Op::ValOffsetSf { register, .. },
                _,
            ) => save(register, Slot::Elsewhere),
            _ => {}
        }
    }

    fn bytes(&self, expression: UnwindExpression<usize>) -> &'a [u8] {
        expression.get(&self.section).map_or(&[], |expression| expression.0.slice())
    }
}

/// GNU ld's rule for all x86-64 stubs at once: `rsp + 8 + ((rip & 15) >= N) * 8`.
fn plt_stub(expression: &[u8]) -> Option<Cfa> {
    match *expression {
        [0x77, 8, 0x80, 0, 0x3f, 0x1a, literal @ 0x30..=0x3f, 0x2a, 0x33, 0x24, 0x22] => {
            Some(Cfa::PltStub { pushed_from: literal - 0x30 })
        }
        _ => None,
    }
}

/// `DW_OP_bregN offset; DW_OP_deref`, and perhaps `DW_OP_plus_uconst addend`.
fn indirect(expression: &[u8]) -> Option<Cfa> {
    let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 1 };
    let operations = Expression(Reader::new(expression, LittleEndian)).operations(encoding);
    let operations: Vec<_> = operations.take(4).collect::<Result<_, _>>().ok()?;
    let [
        Operation::RegisterOffset { register, offset, .. },
        Operation::Deref { size: 8, .. },
        ref rest @ ..,
    ] = operations[..]
    else {
        return None;
    };
    let addend = match *rest {
        [] => 0,
        [Operation::PlusConstant { value }] => value,
        _ => return None,
    };
    Some(Cfa::Indirect { register: register.0, offset, addend })
}
