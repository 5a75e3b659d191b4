use std::sync::Arc;

use super::{Effect, Marker};

/// One function in a stack. All its text is [printable](crate::text::printable).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub name: String,
    pub kind: FrameKind,
    /// The file that holds the code, or a stand-in such as `[kernel]`.
    pub file: Option<Arc<str>>,
    pub line: Option<SourceLine>,
    /// Why `name` is only a stand-in.
    pub unnamed: Option<Unnamed>,
    pub blame: Option<Blame>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    Process,
    Thread,
    Native,
    Inlined,
    Jit,
    Kernel,
    Marker,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub file: String,
    pub number: u32,
}

/// Says that a function broke the stack, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Blame {
    pub effect: Effect,
    pub package: Option<Arc<str>>,
    pub fix: Arc<str>,
}

/// Why a frame has no name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unnamed {
    Stripped,
    Unreadable,
    Changed,
    SymbolizerFailed,
    Unmapped,
    NoPerfMap,
    KernelSymbolsHidden,
    Unsupported,
}

impl Unnamed {
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Stripped => {
                "it is stripped: install its debug symbols, pass --debug-dir, or set DEBUGINFOD_URLS"
            }
            Self::Unreadable => {
                "it could not be read as an ELF file; `fp-profile doctor` checks the privileges"
            }
            Self::Changed => "it was overwritten while in use: restart the process",
            Self::SymbolizerFailed => "its symbols are corrupt or past a limit; -v says which",
            Self::Unmapped => "the process ended or changed before its mappings could be read",
            Self::NoPerfMap => {
                "have the runtime write a perf map: node --perf-basic-prof, python -X perf, \
                 java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit or jcmd PID Compiler.perfmap"
            }
            Self::KernelSymbolsHidden => {
                "kernel symbols are hidden: run with CAP_SYSLOG, and kernel.kptr_restrict below 2"
            }
            Self::Unsupported => "32-bit code is not supported: use a 64-bit build",
        }
    }
}

impl Frame {
    pub fn new(kind: FrameKind, name: impl Into<String>) -> Self {
        Self { name: name.into(), kind, file: None, line: None, unnamed: None, blame: None }
    }

    pub fn in_file(self, file: impl Into<Arc<str>>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    pub fn unnamed(self, reason: Unnamed) -> Self {
        Self { unnamed: Some(reason), ..self }
    }

    /// Whether it stands for code, rather than labelling the stack.
    pub fn is_code(&self) -> bool {
        !matches!(self.kind, FrameKind::Process | FrameKind::Thread | FrameKind::Marker)
    }
}

impl From<Marker> for Frame {
    fn from(marker: Marker) -> Self {
        Self::new(FrameKind::Marker, marker.text())
    }
}
