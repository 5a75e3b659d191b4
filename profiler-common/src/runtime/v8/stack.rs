//! Reads the stack a piece at a time, as a read of the kernel's costs more than what it copies.

use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

use crate::Memory;

/// About ten frames.
const PIECE_BYTES: usize = 1024;
const PAGE_BYTES: u64 = 4096;
const HEADER_BYTES: usize = size_of::<Header>();

/// The words on either side of a frame pointer.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub function: u64,
    pub context: u64,
    /// The caller's frame pointer, and the return address.
    link: [u64; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct StackPiece {
    /// The frame pointer that `header` was read at, or zero if there is no header.
    frame_pointer: u64,
    header: Header,
    /// Where the piece is from, and how many of its bytes a header can start at.
    start: u64,
    starts: u64,
    /// The words, with room for a header after any offset that the verifier takes to be possible.
    words: [u64; (PIECE_BYTES + HEADER_BYTES) / 8],
}

impl StackPiece {
    #[inline(always)]
    pub(super) fn forget(&mut self) {
        (self.frame_pointer, self.starts) = (0, 0);
    }

    /// Reads the header at `frame_pointer`, if there is one.
    #[inline(always)]
    pub(super) fn enter(
        &mut self,
        memory: &(impl Memory + ?Sized),
        frame_pointer: u64,
    ) -> Option<()> {
        let address = frame_pointer.wrapping_sub(16);
        self.frame_pointer = 0;
        address.is_multiple_of(8).then_some(())?;
        if address.wrapping_sub(self.start) >= self.starts {
            // The next page may be missing.
            let bytes = (PAGE_BYTES - address % PAGE_BYTES) as usize;
            let bytes = black_box(bytes.max(HEADER_BYTES)).min(PIECE_BYTES);
            self.starts = 0;
            memory.read_into(address, &mut bytemuck::bytes_of_mut(&mut self.words)[..bytes])?;
            (self.start, self.starts) = (address, (bytes - HEADER_BYTES + 1) as u64);
        }
        let word = black_box(address.wrapping_sub(self.start)) as usize % PIECE_BYTES / 8;
        self.header = bytemuck::cast(*self.words[word..].first_chunk::<4>()?);
        self.frame_pointer = frame_pointer;
        Some(())
    }

    #[inline(always)]
    pub(super) fn header(&self) -> Option<&Header> {
        (self.frame_pointer != 0).then_some(&self.header)
    }
}

/// The memory, of which the link in the last header need not be read again.
pub(super) struct WithStackPiece<'a, M> {
    pub piece: &'a StackPiece,
    pub memory: &'a M,
}

impl<M: Memory> Memory for WithStackPiece<'_, M> {
    #[inline(always)]
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let link = bytemuck::bytes_of(&self.piece.header.link);
        if buffer.len() == link.len() && address == self.piece.frame_pointer && address != 0 {
            buffer.copy_from_slice(link);
            return Some(());
        }
        self.memory.read_into(address, buffer)
    }
}
