//! How much detail a name has, and where debug files are looked for.

use std::path::PathBuf;

use super::debuginfod::Debuginfod;

#[derive(Clone, Default)]
pub struct SymbolizerOptions {
    pub inlined: bool,
    pub lines: bool,
    /// Absolute paths.
    pub debug_directories: Vec<PathBuf>,
    pub debuginfod: Option<Debuginfod>,
}
