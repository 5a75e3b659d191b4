//! The ELF format: headers, symbols and dependencies.

mod aliases;
mod bounds;
mod crates;
mod dynamic;
mod exports;
mod file;
mod layout;
mod source;
mod symbol_table;

pub use self::aliases::Aliases;
pub use self::dynamic::Dependencies;
pub use self::file::Elf;
pub use self::layout::{Extent, Layout};
pub use self::source::Source;
pub use self::symbol_table::SymbolKind;
