//! The part of a sample that varies in length: a list of sections, each an array of one type.
//!
//! ```text
//!   | SampleRecord | SectionHeader | item | item | ... | SectionHeader | item | ...
//! ```

use bytemuck::{Pod, Zeroable};

use crate::allocation::Allocation;
use crate::request::RawTarget;
use crate::title::RawTitle;
use crate::wait::WaitCause;
use crate::wait_detail::WokenThread;
use crate::{interpreted, runtime};

/// The type of a section's items, which are made of whole words.
pub trait SectionItem: Pod {
    /// The number by which a [`SectionHeader`] refers to the type.
    const KIND: u32;
}

macro_rules! section_kinds {
    ($($kind:literal => $item:ty,)*) => {$(
        impl SectionItem for $item {
            const KIND: u32 = $kind;
        }
        const _: () = assert!(size_of::<$item>().is_multiple_of(size_of::<u64>()));
    )*};
}

section_kinds! {
    1 => WaitCause,
    2 => KernelEntry,
    3 => UserEntry,
    4 => runtime::Frame,
    5 => interpreted::Frame,
    6 => interpreted::Walked,
    7 => RawTitle,
    8 => WokenThread,
    9 => RawTarget,
    10 => Allocation,
}

/// An address on the kernel stack.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct KernelEntry(pub u64);

/// An address on the user stack, which [`unwind`](crate::unwind) may have tagged.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct UserEntry(pub u64);

/// The word that starts a section.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct SectionHeader {
    /// A [`SectionItem::KIND`].
    pub kind: u32,
    /// The size of the items that follow.
    pub words: u32,
}

/// The sections of one sample. Iterating gives each one's kind, and its words with the header.
#[derive(Clone, Copy)]
pub struct Sections<'a>(pub &'a [u64]);

impl<'a> Sections<'a> {
    /// The items of the section of that type. Empty if there is no such section.
    pub fn get<T: SectionItem>(mut self) -> &'a [T] {
        let section = self.find(|&(kind, _)| kind == T::KIND);
        section.and_then(|(_, words)| bytemuck::try_cast_slice(&words[1..]).ok()).unwrap_or(&[])
    }

    /// Whether the last section ends where the words do.
    pub fn are_whole(self) -> bool {
        self.map(|(_, words)| words.len()).sum::<usize>() == self.0.len()
    }

    /// The [`CodeObject::key`](crate::CodeObject::key) of each frame that a runtime's walker has found.
    pub fn code_keys(self) -> impl Iterator<Item = u64> {
        let interleaved = self.get::<interpreted::Frame>().iter().map(|frame| frame.code);
        interleaved.chain(self.get::<runtime::Frame>().iter().map(|frame| frame.function))
    }
}

impl<'a> Iterator for Sections<'a> {
    type Item = (u32, &'a [u64]);

    fn next(&mut self) -> Option<Self::Item> {
        let SectionHeader { kind, words } = bytemuck::cast(*self.0.first()?);
        Some((kind, self.0.split_off(..=words as usize)?))
    }
}
