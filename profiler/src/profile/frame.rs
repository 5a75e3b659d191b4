//! One function, marker or name in a stack.

use std::borrow::Cow;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use strum::{EnumString, IntoStaticStr};

use super::verdict::{Effect, Marker};
use crate::text::file_name;

/// Stands for the file of generated code.
pub const JIT: &str = "[jit]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameId(pub(super) u32);

/// A value for each frame of a profile. Stacks repeat their frames hundreds of times.
pub struct ByFrame<T>(pub(super) Vec<T>);

impl<T> Index<FrameId> for ByFrame<T> {
    type Output = T;

    fn index(&self, id: FrameId) -> &T {
        &self.0[id.0 as usize]
    }
}

impl<T> IndexMut<FrameId> for ByFrame<T> {
    fn index_mut(&mut self, id: FrameId) -> &mut T {
        &mut self.0[id.0 as usize]
    }
}

/// One function in a stack. All its text is [printable](crate::text::printable).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub name: Arc<str>,
    pub kind: FrameKind,
    /// The file that holds the code, or a stand-in such as `[kernel]`.
    pub file: Option<Arc<str>>,
    pub build_id: Option<Arc<str>>,
    pub line: Option<SourceLine>,
    /// Why `name` is only a stand-in.
    pub unnamed: Option<Unnamed>,
    pub blame: Option<Blame>,
}

/// Stored profiles have these names, so they cannot change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum FrameKind {
    Process,
    Thread,
    Native,
    Inlined,
    Jit,
    Python,
    Javascript,
    InlinedJavascript,
    Java,
    InlinedJava,
    Kernel,
    Marker,
    /// A culprit in the interpreter, which is counted but not shown: Python frames stand for it.
    Hidden,
    /// The reason for a wait, or the root of the asyncio tasks.
    State,
}

impl FrameKind {
    pub fn is_inlined(self) -> bool {
        matches!(self, Self::Inlined | Self::InlinedJavascript | Self::InlinedJava)
    }

    pub fn is_javascript(self) -> bool {
        matches!(self, Self::Javascript | Self::InlinedJavascript)
    }

    pub fn is_java(self) -> bool {
        matches!(self, Self::Java | Self::InlinedJava)
    }

    /// Whether the frame's file is its source, without which its name says little.
    pub fn is_script(self) -> bool {
        self == Self::Python || self.is_javascript()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub file: Arc<str>,
    pub number: u32,
}

/// Says that a function broke the stack, and how to fix it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Blame {
    pub effect: Effect,
    pub package: Option<Arc<str>>,
    pub fix: Arc<str>,
}

/// Why a frame has no name. Stored profiles have these names, so they cannot change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Unnamed {
    Stripped,
    Unreadable,
    Changed,
    SetAside,
    SymbolizerFailed,
    Unmapped,
    NoPerfMap,
    KernelSymbolsHidden,
    Unsupported,
    NotSymbolized,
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
            Self::SetAside => "reading it took too long or too much memory; a note says which",
            Self::SymbolizerFailed => "its symbols are corrupt or past a limit; -v says which",
            Self::Unmapped => "the process ended or changed before its mappings could be read",
            Self::NoPerfMap => "have the runtime write a perf map, /tmp/perf-PID.map",
            Self::KernelSymbolsHidden => {
                "kernel symbols are hidden: run with CAP_SYSLOG, and kernel.kptr_restrict below 2"
            }
            Self::NotSymbolized => "the tool that wrote the profile left it without symbols",
            Self::Unsupported => "32-bit code is not supported: use a 64-bit build",
        }
    }
}

impl Frame {
    /// Also if it has its name from V8's perf map.
    pub fn runs_javascript(&self) -> bool {
        self.kind.is_javascript() || (self.kind == FrameKind::Jit && self.name.starts_with("JS:"))
    }

    pub fn new(kind: FrameKind, name: impl Into<Arc<str>>) -> Self {
        Self {
            name: name.into(),
            kind,
            file: None,
            build_id: None,
            line: None,
            unnamed: None,
            blame: None,
        }
    }

    /// Generated code that is in no language of ours.
    pub fn generated(name: impl Into<Arc<str>>) -> Self {
        Self::new(FrameKind::Jit, name).in_file(JIT)
    }

    pub fn in_file(self, file: impl Into<Arc<str>>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    pub fn unnamed(self, reason: Unnamed) -> Self {
        Self { unnamed: Some(reason), ..self }
    }

    /// The name, and the file of a script.
    pub fn title(&self) -> Cow<'_, str> {
        match &self.file {
            Some(file) if self.kind.is_script() => {
                format!("{} ({})", self.name, file_name(file)).into()
            }
            _ => (*self.name).into(),
        }
    }

    pub fn source_file(&self) -> Option<&str> {
        let script = self.file.as_deref().filter(|_| self.kind.is_script());
        self.line.as_ref().map(|line| &*line.file).or(script)
    }

    /// Whether it stands for code, rather than labelling the stack.
    pub fn is_code(&self) -> bool {
        !matches!(
            self.kind,
            FrameKind::Process
                | FrameKind::Thread
                | FrameKind::Marker
                | FrameKind::Hidden
                | FrameKind::State
        )
    }
}

impl From<Marker> for Frame {
    fn from(marker: Marker) -> Self {
        Self::new(FrameKind::Marker, marker.text())
    }
}
