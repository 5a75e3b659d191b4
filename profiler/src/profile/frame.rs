//! One function, marker or name in a stack.

use std::borrow::Cow;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use serde::Serialize;
use strum::{EnumString, IntoStaticStr};

use super::language::{self, Language};
use super::verdict::{Effect, Marker};
use crate::address::ElfAddress;
use crate::text::file_name;

/// Stands for the file of generated code.
pub const JIT: &str = "[jit]";
/// The stored kind of an inlined native function, and the start of that of any other inlined one.
const INLINED: &str = "inlined";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId(pub(super) u32);

/// A value for each frame of a profile. Stacks repeat their frames hundreds of times.
pub struct ByFrame<T>(pub(super) Vec<T>);

impl<T> ByFrame<T> {
    pub fn map<U>(self, change: impl FnMut(T) -> U) -> ByFrame<U> {
        ByFrame(self.0.into_iter().map(change).collect())
    }
}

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

/// One function in a stack. All text in a frame is [printable](crate::text::printable).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub name: Arc<str>,
    pub role: Role,
    /// Some exactly if the role is [`Role::Managed`].
    pub language: Option<Language>,
    /// Whether the compiler has inlined the function into the frame above it.
    pub is_inlined: bool,
    /// The file that holds the code, or a stand-in such as `[kernel]`.
    pub file: Option<Arc<str>>,
    pub build_id: Option<Arc<str>>,
    pub line: Option<SourceLine>,
    /// The line of [`Self::source_file`] on which the function starts. Kept only where lines are.
    pub start_line: Option<u32>,
    /// The source file of native code, which is kept where lines are not.
    pub source: Option<Arc<str>>,
    /// Whose code the function is, if that took more than the frame's names and paths to tell.
    pub origin: Option<Origin>,
    /// The sampled instruction. Only a running leaf that is not inlined has one, and only for pprof.
    pub address: Option<ElfAddress>,
    /// Why `name` is only a stand-in.
    pub unnamed: Option<Unnamed>,
    pub blame: Option<Blame>,
}

/// Whose code a function is. Stored profiles have these names, so they cannot change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Origin {
    Program,
    /// A runtime, a standard or system library, or a dependency.
    Library,
}

/// What a frame stands for. Stored profiles have these names, so they cannot change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, EnumString, IntoStaticStr)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Process,
    Thread,
    /// Machine code from a file.
    Native,
    /// Generated code that belongs to no function of a known language.
    Jit,
    /// A function of a language whose runtime is read. Profiles store the language's name instead.
    Managed,
    Kernel,
    /// Stands where frames are missing.
    Marker,
    /// A culprit in an interpreter, which is counted but not shown: managed frames stand for it.
    Hidden,
    /// The reason for a wait, or the root of the asyncio tasks.
    State,
}

impl Role {
    /// Whether such a frame stands for code, rather than labelling the stack.
    pub fn is_code(self) -> bool {
        matches!(self, Self::Native | Self::Jit | Self::Managed | Self::Kernel)
    }

    /// Whether such a frame has a row in `top` and in the viewer, where a wait's time is its reason's.
    pub fn owns_time(self) -> bool {
        self.is_code() || self == Self::State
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
            Self::Changed => {
                "it changed before its names were read: record again, after a restart if it was overwritten"
            }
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
    pub fn new(role: Role, name: impl Into<Arc<str>>) -> Self {
        Self {
            name: name.into(),
            role,
            language: None,
            is_inlined: false,
            file: None,
            build_id: None,
            line: None,
            start_line: None,
            source: None,
            origin: None,
            address: None,
            unnamed: None,
            blame: None,
        }
    }

    pub fn in_language(language: Language, name: impl Into<Arc<str>>) -> Self {
        Self { language: Some(language), ..Self::new(Role::Managed, name) }
    }

    /// The inverse of [`Self::stored_kind`]. None for a kind that only a later release knows.
    pub fn of_stored_kind(kind: &str, name: Arc<str>) -> Option<Self> {
        let (kind, is_inlined) = match kind.strip_prefix(INLINED) {
            Some("") => (Role::Native.into(), true),
            Some(rest) => (rest.strip_prefix('_')?, true),
            None => (kind, false),
        };
        let frame = match Language::of_stored_name(kind) {
            Some(language) => Self::in_language(language, name),
            None => Self::new(kind.parse().ok().filter(|&role| role != Role::Managed)?, name),
        };
        Some(Self { is_inlined, ..frame })
    }

    /// The role, the language and the inlining as the one word that profiles store.
    pub fn stored_kind(&self) -> Cow<'static, str> {
        let kind = self.language.map_or(self.role.into(), |language| language.stored_name);
        match (self.is_inlined, self.role) {
            (false, _) => kind.into(),
            (true, Role::Native) => INLINED.into(),
            (true, _) => format!("{INLINED}_{kind}").into(),
        }
    }

    /// Generated code that is in no language of ours.
    pub fn generated(name: impl Into<Arc<str>>) -> Self {
        Self::new(Role::Jit, name).in_file(JIT)
    }

    pub fn in_file(self, file: impl Into<Arc<str>>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    pub fn unnamed(self, reason: Unnamed) -> Self {
        Self { unnamed: Some(reason), ..self }
    }

    /// A copy that is counted as a culprit, but shown in no stack.
    pub fn hidden(&self) -> Self {
        Self { role: Role::Hidden, language: None, is_inlined: false, ..self.without_lines() }
    }

    pub fn without_lines(&self) -> Self {
        Self { line: None, start_line: None, address: None, ..self.clone() }
    }

    /// Whether the frame's file is its source.
    pub fn is_script(&self) -> bool {
        self.language.is_some_and(|language| language.is_script)
    }

    /// The frame's language, or else the language that its name in a perf map shows.
    pub fn source_language(&self) -> Option<Language> {
        let is_named_so = |language: &Language| {
            self.role == Role::Jit
                && language.perf_map_prefix.is_some_and(|prefix| self.name.starts_with(prefix))
        };
        self.language.or_else(|| language::ALL.iter().copied().find(is_named_so))
    }

    /// The name, and the file of a script.
    pub fn title(&self) -> Cow<'_, str> {
        match &self.file {
            Some(file) if self.is_script() => format!("{} ({})", self.name, file_name(file)).into(),
            _ => (*self.name).into(),
        }
    }

    pub fn source_file(&self) -> Option<&str> {
        let script = self.file.as_deref().filter(|_| self.is_script());
        self.line.as_ref().map(|line| &*line.file).or(script).or(self.source.as_deref())
    }

    pub fn is_code(&self) -> bool {
        self.role.is_code()
    }
}

impl From<Marker> for Frame {
    fn from(marker: Marker) -> Self {
        Self::new(Role::Marker, marker.text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_released_kind_reads_back() {
        let released = "process thread native inlined jit python javascript inlined_javascript \
                        java inlined_java kernel marker hidden state";
        for kind in released.split(' ') {
            assert_eq!(Frame::of_stored_kind(kind, "f".into()).unwrap().stored_kind(), kind);
        }
        let inlined = Frame { is_inlined: true, ..Frame::in_language(language::JAVA, "f") };
        assert_eq!(Frame::of_stored_kind("inlined_java", "f".into()), Some(inlined));
        for unknown in ["", "managed", "cobol", "inlined_cobol", "inlinedjava"] {
            assert_eq!(Frame::of_stored_kind(unknown, "f".into()), None);
        }
    }
}
