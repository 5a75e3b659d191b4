//! Reads strings, arrays and symbols. Each read checks the object's type, which keeps out one that
//! the collector has freed or moved.

use super::{Layout, Process};
use crate::code_object::Span;
use crate::{Memory, Text};

pub(super) const TYPE_MASK: u64 = 0x1f;
const STRING: u64 = 5;
const ARRAY: u64 = 7;
/// `RSTRING_NOEMBED`, and also `RARRAY_EMBED_FLAG`.
const STORAGE_FLAG: u64 = 0x2000;
/// The ID of an operator is its serial number, and any other is far larger.
const MAX_OPERATOR_ID: u64 = 1023;
const ID_SCOPE_BITS: u64 = 4;
/// `ID_ENTRY_UNIT`
const IDS_PER_PAGE: u64 = 512;

/// The sorts of `T_IMEMO`, each with that type.
#[derive(Clone, Copy)]
pub(super) enum Internal {
    SpecialVariables = 0x201a,
    MethodEntry = 0x601a,
    InstructionSequence = 0x701a,
}

impl Internal {
    #[inline(always)]
    pub fn has_flags(self, flags: u64) -> bool {
        flags & (0xf000 | TYPE_MASK) == self as u64
    }
}

impl Layout {
    /// None unless the object is an array with that many elements.
    #[inline(always)]
    pub(super) fn element(&self, memory: &impl Memory, array: u64, index: u64) -> Option<u64> {
        let [flags, _, length]: [u64; 3] = memory.read(array)?;
        (flags & TYPE_MASK == ARRAY).then_some(())?;
        let (length, elements) = match flags & STORAGE_FLAG {
            0 => (length, memory.field(array, 32)?),
            _ if self.has_fixed_slots != 0 => (flags >> 15 & 3, array.wrapping_add(16)),
            _ => (flags >> 15 & 0x7f, array.wrapping_add(16)),
        };
        (index < length).then_some(())?;
        memory.read(elements.wrapping_add(index.wrapping_mul(8)))
    }

    /// Whether the object is an array that Ruby code cannot see.
    pub fn is_hidden_array(memory: &impl Memory, object: u64) -> bool {
        memory.read::<[u64; 2]>(object).is_some_and(|it| it[0] & TYPE_MASK == ARRAY && it[1] == 0)
    }

    #[inline(always)]
    pub(super) fn is_string(memory: &impl Memory, object: u64) -> bool {
        memory.read::<u64>(object).is_some_and(|flags| flags & TYPE_MASK == STRING)
    }

    /// Copies a string to `text`, and adds it to `hash`.
    #[inline(always)]
    pub fn copy_string(
        &self,
        memory: &impl Memory,
        string: u64,
        text: &mut Text,
        hash: &mut u64,
    ) -> Option<()> {
        let [flags, _, length, heap]: [u64; 4] = memory.read(string)?;
        let span = match flags & STORAGE_FLAG {
            0 if self.has_fixed_slots != 0 => {
                Span { address: string.wrapping_add(16), bytes: flags >> 14 & 0x1f }
            }
            0 => Span { address: string.wrapping_add(24), bytes: length },
            _ => Span { address: heap, bytes: length },
        };
        (flags & TYPE_MASK == STRING && span.bytes <= u16::MAX.into()).then_some(())?;
        text.fill(memory, span, 0, hash)
    }
}

impl Process {
    /// The string that an ID stands for.
    #[inline(always)]
    pub fn name_of_id(&self, memory: &impl Memory, id: u64) -> Option<u64> {
        let serial = if id <= MAX_OPERATOR_ID { id } else { id >> ID_SCOPE_BITS };
        let page =
            self.layout.element(memory, memory.read(self.symbols)?, serial / IDS_PER_PAGE)?;
        // Each ID has its string and then its symbol.
        self.layout.element(memory, page, 2 * (serial % IDS_PER_PAGE))
    }
}
