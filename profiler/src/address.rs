//! The three ways to say where code is. Mixing them up gives wrong names, so each has a type.

use std::ops::{Add, Range};

use serde::{Deserialize, Serialize};

/// An address in a running process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuntimeAddress(pub u64);

/// A position in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// An address as the linker gave it, which symbols and unwind data use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ElfAddress(pub u64);

impl Add<u64> for ElfAddress {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self(self.0.saturating_add(bytes))
    }
}

impl ElfAddress {
    pub fn back(self, bytes: u64) -> Self {
        Self(self.0.saturating_sub(bytes))
    }

    pub fn bytes_after(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// The part of a list, in order of its starts, that may reach into `range`.
pub fn around<'a, T>(
    list: &'a [(ElfAddress, T)],
    range: &Range<ElfAddress>,
) -> &'a [(ElfAddress, T)] {
    let up_to = |address| list.partition_point(|&(start, _)| start <= address);
    // A corrupt file's list may be out of order.
    list.get(up_to(range.start).saturating_sub(1)..up_to(range.end)).unwrap_or_default()
}

/// One entry of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StackEntry<A = RuntimeAddress> {
    /// The instruction that was about to run.
    InstructionPointer(A),
    /// The instruction after a call. It may belong to the next line, or the next function.
    ReturnAddress(A),
}

impl<A: Copy> StackEntry<A> {
    pub fn address(self) -> A {
        match self {
            Self::InstructionPointer(address) | Self::ReturnAddress(address) => address,
        }
    }

    pub fn at<B>(self, address: B) -> StackEntry<B> {
        match self {
            Self::InstructionPointer(_) => StackEntry::InstructionPointer(address),
            Self::ReturnAddress(_) => StackEntry::ReturnAddress(address),
        }
    }

    /// How far back from the entry the instruction being run is sure to have a byte.
    fn lookup_offset(self) -> u64 {
        u64::from(matches!(self, Self::ReturnAddress(_)))
    }
}

impl StackEntry<RuntimeAddress> {
    /// The address to look up.
    pub fn instruction(self) -> RuntimeAddress {
        RuntimeAddress(self.address().0.saturating_sub(self.lookup_offset()))
    }
}

impl StackEntry<ElfAddress> {
    /// The address to look up.
    pub fn instruction(self) -> ElfAddress {
        self.address().back(self.lookup_offset())
    }
}
