//! The names of a runtime's function, copied during the sample, before they can be moved or freed.

use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

use crate::{Memory, RecordHeader};

/// The kernel sends a [`CodeObject`] that is in use once in each run of this many epochs.
pub const EPOCHS_PER_ANNOUNCEMENT: u32 = 64;
/// Only this much of a longer line table is sent.
pub const MAX_LINE_TABLE_BYTES: usize = 16 << 10;
const TEXT_WORDS: usize = 32;
const MAX_TEXT_BYTES: u64 = 8 * TEXT_WORDS as u64;
/// Leaves room for a file's name after a long folder.
const MAX_PIECE_BYTES: u64 = 112;

/// A ring buffer record, which `line_table_bytes` of the line table follow.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CodeObject {
    /// Whoever sends the record fills this in, and `pid`.
    pub header: RecordHeader,
    /// A hash of the contents, so a new object at a reused address gets its own. Never zero.
    ///
    /// A process can give its code any key that it likes, so a key only has a meaning beside `pid`.
    pub key: u64,
    /// The process, as the agent's PID namespace sees it.
    pub pid: u32,
    /// The id of V8's script, which an isolate never reuses.
    pub script_id: u32,
    /// Where V8's script is, until the collector moves it.
    pub script: u64,
    /// Where the function starts in V8's script. Negative as an `i32` if that is not known.
    pub start_character: u32,
    /// What sort of function it is, in the terms of its runtime. Zero if there is only one.
    pub kind: u32,
    /// Where the bytes of the line table are.
    pub line_table: u64,
    /// Zero unless lines were asked for.
    pub line_table_bytes: u32,
    /// The line on which the function starts, and so its table.
    pub first_line: u32,
    /// The function's name.
    pub name: Text,
    /// The source file, or a Java method's class.
    pub file: Text,
    /// The class of a method, where the runtime keeps that apart from `name`. Otherwise empty.
    pub owner: Text,
}

/// The end of a string.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Text {
    /// How much of `words` is filled.
    pub bytes: u32,
    /// Bytes per character: 1, 2 or 4. Zero for UTF-8, which a zero byte may end early. Or [`Self::PIECES`].
    pub width: u16,
    /// Non-zero if the string was longer. Pieces are then its start.
    pub is_cut: u16,
    /// The text. There is one word more than can be filled, so that the last can be padded with zeros.
    pub words: [u64; TEXT_WORDS + 1],
}

/// Some bytes in the sampled process.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub address: u64,
    pub bytes: u64,
}

impl CodeObject {
    /// Starts anew, with no line table, start, kind or owner.
    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        (self.key, self.line_table_bytes, self.first_line, self.start_character) = (0, 0, 0, 0);
        (self.kind, self.owner.bytes, self.owner.width, self.owner.is_cut) = (0, 0, 0, 0);
    }
}

impl Text {
    /// The text is a list of pieces. Each starts with a byte for its width, and one for its size in bytes.
    pub const PIECES: u16 = u16::MAX;
    /// Set in the width of a piece before which some text is left out.
    pub const CUT_PIECE: u8 = 0x80;

    /// Sets a fixed ASCII text, and adds it to `hash`.
    #[inline(always)]
    pub(crate) fn set<const N: usize>(&mut self, text: &[u8; N], hash: &mut u64) {
        (self.bytes, self.width, self.is_cut) = (N as u32, 1, 0);
        self.words[N / 8] = 0;
        bytemuck::bytes_of_mut(&mut self.words)[..N].copy_from_slice(text);
        self.add_to(hash);
    }

    /// Copies the end of a span, and adds it to `hash`.
    #[inline(always)]
    pub(crate) fn fill(
        &mut self,
        memory: &(impl Memory + ?Sized),
        Span { address, bytes: size }: Span,
        width: u16,
        hash: &mut u64,
    ) -> Option<()> {
        let skipped = size.saturating_sub(MAX_TEXT_BYTES);
        (self.width, self.is_cut) = (width, (skipped > 0).into());
        *hash = mix(*hash, size << 3 | u64::from(width));
        self.copy(memory, address.wrapping_add(skipped), size, hash)
    }

    /// Copies the start of the `size` bytes at `address`, and adds it to `hash`.
    #[inline(always)]
    pub(crate) fn copy(
        &mut self,
        memory: &(impl Memory + ?Sized),
        address: u64,
        size: u64,
        hash: &mut u64,
    ) -> Option<()> {
        // The verifier must see each bound where it is used.
        self.bytes = size.min(MAX_TEXT_BYTES) as u32;
        let bytes = || black_box(self.bytes) as usize;
        *self.words.get_mut(bytes() / 8)? = 0;
        memory.read_into(address, bytemuck::bytes_of_mut(&mut self.words).get_mut(..bytes())?)?;
        self.add_to(hash);
        Some(())
    }

    /// Starts an empty list of pieces.
    #[inline(always)]
    pub(crate) fn begin_pieces(&mut self) {
        (self.bytes, self.width) = (0, Self::PIECES);
    }

    /// Adds a piece of `length` characters, or the end of a long one. A full list starts anew.
    #[inline(always)]
    pub(crate) fn append(
        &mut self,
        memory: &(impl Memory + ?Sized),
        address: u64,
        length: u32,
        width: u16,
    ) -> Option<()> {
        // The verifier must see that the start and the size each fit in half of the room.
        const HALF: usize = MAX_TEXT_BYTES as usize / 2;
        let is_full = self.bytes >= HALF as u32;
        self.bytes *= u32::from(!is_full);
        let whole = u64::from(length) * u64::from(width);
        let start = black_box(self.bytes) as usize % HALF;
        let size = black_box(whole.min(MAX_PIECE_BYTES)).min(MAX_PIECE_BYTES) as usize;
        let room = &mut bytemuck::bytes_of_mut(&mut self.words)[start..];
        let is_cut = u8::from(is_full || whole > MAX_PIECE_BYTES);
        [room[0], room[1]] = [width as u8 | (is_cut * Self::CUT_PIECE), size as u8];
        memory.read_into(address.wrapping_add(whole - size as u64), room.get_mut(2..2 + size)?)?;
        *room.get_mut(2 + size..)?.first_chunk_mut()? = [0; 8];
        self.bytes += 2 + size as u32;
        Some(())
    }

    /// Adds the text to `hash`. The text's last word must be padded with zeros.
    #[inline(always)]
    pub(crate) fn add_to(&self, hash: &mut u64) {
        for (index, &word) in self.words[..TEXT_WORDS].iter().enumerate() {
            if index * 8 >= black_box(self.bytes) as usize {
                break;
            }
            *hash = mix(*hash, word);
        }
    }
}

#[inline(always)]
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 29
}
