//! Why a file cannot be read as a binary.

use std::io;

use crate::sys::budget::NoRoom;

/// The most that is read of any one table or function.
pub const MAX_TABLE_BYTES: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not an ELF file")]
    NotElf,
    #[error("a 32-bit ELF file; only x86-64 and arm64 are supported")]
    Elf32,
    #[error("built for {0}; only x86-64 and arm64 are supported")]
    Foreign(String),
    #[error("the ELF file is cut off; copy or build it again")]
    CutOff,
    #[error("a corrupt ELF file ({0}); copy or build it again")]
    Corrupt(String),
    #[error("holds a table of {} MiB; the limit is {} MiB", .0 >> 20, MAX_TABLE_BYTES >> 20)]
    TooLarge(u64),
    #[error(transparent)]
    NoRoom(#[from] NoRoom),
    #[error(transparent)]
    Io(io::Error),
}

/// Why a file has been set aside. Nothing that was worked out from it since can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// A read has hung or failed, or the file has taken more than its share of our time.
    Slow,
    NoMemory,
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput => Self::CutOff,
            _ => Self::Io(error),
        }
    }
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Corrupt(error.to_string())
    }
}

impl From<gimli::Error> for Error {
    fn from(error: gimli::Error) -> Self {
        Self::Corrupt(format!("unwind data: {error}"))
    }
}
