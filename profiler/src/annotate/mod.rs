//! The source and the machine code that a profile's samples are shown beside.
//!
//! Every path comes from the profiled process, so the caller must first give up any rights that its
//! user lacks.

mod checksums;
mod disassemble;
mod find_source;
mod program;
mod source;

pub use self::disassemble::ListedInstruction;
pub use self::find_source::SourceSearch;
pub use self::program::ProfiledProgram;
pub use self::source::{Likeness, SourceText};
