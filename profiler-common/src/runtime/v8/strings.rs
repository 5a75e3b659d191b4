//! Copies V8's strings, which may be slices, forwarded, or trees of pieces.

use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

use super::heap::{Layout, OBJECT_TAG};
use crate::code_object::Span;
use crate::{Memory, Text};

/// The depth of a tree of pieces. A walk may take twice as many steps.
const MAX_DEPTH: usize = 32;

/// The parts of a string's type.
const FIRST_NON_STRING: u16 = 0x80;
const REPRESENTATION: u16 = 0x7;
const SEQUENTIAL: u16 = 0;
const CONCATENATED: u16 = 1;
const EXTERNAL: u16 = 2;
const SLICED: u16 = 3;
const FORWARDING: u16 = 5;
const ONE_BYTE: u16 = 0x8;
const UNCACHED: u16 = 0x10;

/// Where the contents of a string are.
#[derive(Clone, Copy, Default)]
pub struct Characters {
    /// The address of the first character.
    pub address: u64,
    /// The number of characters.
    pub length: u32,
    /// Bytes per character: Latin-1 or UTF-16.
    pub width: u16,
}

/// The right branches that a walk of a tree has yet to visit.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct PendingPieces {
    count: u64,
    strings: [u64; MAX_DEPTH],
}

impl Layout {
    #[inline(always)]
    pub(super) fn is_string(&self, memory: &(impl Memory + ?Sized), object: u64) -> bool {
        self.type_of(memory, object).is_some_and(|kind| kind < FIRST_NON_STRING)
    }

    /// None unless `string` is a string whose characters are all in one place.
    #[inline(always)]
    pub fn characters(&self, memory: &(impl Memory + ?Sized), string: u64) -> Option<Characters> {
        let mut kind = self.type_of(memory, string).filter(|&kind| kind < FIRST_NON_STRING)?;
        let length = Self::member(memory, string, self.string_length)?;
        let (mut holder, mut skipped) = (string, 0);
        if matches!(kind & REPRESENTATION, CONCATENATED | SLICED | FORWARDING) {
            holder = Self::member(memory, string, self.string_data)?;
            if kind & REPRESENTATION == SLICED {
                skipped = Self::member::<u64>(memory, string, self.string_data + 8)? >> 32;
            }
            kind = self.type_of(memory, holder).filter(|&kind| kind < FIRST_NON_STRING)?;
            // Once a concatenation has been flattened, its first part has it all.
            let held: u32 = Self::member(memory, holder, self.string_length)?;
            (skipped + u64::from(length) <= held.into()).then_some(())?;
        }
        let start: u64 = match kind & (REPRESENTATION | UNCACHED) {
            SEQUENTIAL => holder.wrapping_sub(OBJECT_TAG).wrapping_add(self.string_data.into()),
            EXTERNAL => Self::member(memory, holder, self.string_data + 8)?,
            _ => return None,
        };
        let width = if kind & ONE_BYTE == 0 { 2 } else { 1 };
        Some(Characters { address: start.wrapping_add(skipped * u64::from(width)), length, width })
    }

    /// Adds the text to `hash`. Anything but a readable string gives no text.
    #[inline(always)]
    pub(super) fn copy<M: Memory + ?Sized>(
        &self,
        memory: &M,
        string: u64,
        text: &mut Text,
        pending: &mut PendingPieces,
        hash: &mut u64,
    ) -> Option<()> {
        let Characters { address, length, width } =
            self.characters(memory, string).unwrap_or_default();
        text.fill(
            memory,
            Span { address, bytes: u64::from(length) * u64::from(width) },
            width,
            hash,
        )?;
        if black_box(text.bytes) == 0 && self.is_string(memory, string) {
            text.begin_pieces();
            (pending.count, pending.strings[0]) = (1, string);
            let (list, rest) = (&mut *text, &mut *pending);
            M::repeat(2 * MAX_DEPTH as u32, move || self.copy_next_piece(memory, list, rest));
            text.is_cut = (black_box(pending).count != 0).into();
            black_box(text).add_to(hash);
        }
        Some(())
    }

    /// An inferred name such as `Server.handle` is a tree, and so is a path that a script has built.
    /// After a failure, a piece is still pending.
    #[inline(always)]
    fn copy_next_piece(
        &self,
        memory: &(impl Memory + ?Sized),
        text: &mut Text,
        pending: &mut PendingPieces,
    ) -> Option<()> {
        const KIND: u16 = !(FIRST_NON_STRING - 1) | REPRESENTATION;
        let top = pending.count.checked_sub(1)? as usize % MAX_DEPTH;
        if self.type_of(memory, pending.strings[top])? & KIND == CONCATENATED {
            // A read of both calls `memset`, whose frame counts against the 512 bytes of the eBPF stack.
            let first = Self::member(memory, pending.strings[top], self.string_data)?;
            let second = Self::member(memory, pending.strings[top], self.string_data + 8)?;
            (pending.strings[top], pending.count) = (second, pending.count + 1);
            *pending.strings.get_mut(top + 1)? = first;
        }
        let top = black_box(&mut *pending).count.wrapping_sub(1) as usize % MAX_DEPTH;
        if let Some(piece) = self.characters(memory, pending.strings[top]) {
            text.append(memory, piece.address, piece.length, piece.width)?;
            pending.count -= 1;
        }
        Some(())
    }
}
