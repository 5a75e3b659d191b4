//! A runtime that some process has, as the user is told about it.

use std::fmt;
use std::sync::Arc;

use crate::process::MappedFile;
use crate::profile::{Language, Note};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct FoundRuntime {
    pub name: &'static str,
    /// Empty if the version does not matter.
    pub version: String,
    pub file: Arc<str>,
    pub support: Support,
    /// None unless the runtime's frames are interleaved with native ones.
    pub interpreter: Option<InterpreterBuild>,
    /// What the runtime calls its light threads that wait, if those cannot be read.
    pub unread_tasks: Option<&'static str>,
}

/// Whether a runtime's frames can be read, or why not.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Support {
    Supported,
    /// Says what would be supported instead.
    Needs(&'static str),
    /// An interpreter of which no version is read. `needs` says what would show its functions.
    NoReader {
        needs: &'static str,
        is_embedded: bool,
    },
    /// The file or a process contradicts the layout of its version.
    LayoutDiffers,
    /// The kernel cannot run the walker. Names the oldest kernel that can.
    NoWalker(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct InterpreterBuild {
    pub language: Language,
    pub keeps_frame_pointers: bool,
}

impl FoundRuntime {
    /// A supported runtime.
    pub fn new(name: &'static str, version: Option<String>, file: &MappedFile) -> Self {
        Self {
            name,
            version: version.unwrap_or_else(|| "of an unknown version".into()),
            file: file.shown_path.clone(),
            support: Support::Supported,
            interpreter: None,
            unread_tasks: None,
        }
    }

    pub fn needing(self, instead: &'static str) -> Self {
        Self { support: Support::Needs(instead), ..self }
    }

    /// `tasks` is a plural, such as `parked goroutines`.
    pub fn unable_to_read(self, tasks: &'static str) -> Self {
        Self { unread_tasks: Some(tasks), ..self }
    }

    pub fn is_supported(&self) -> bool {
        self.support == Support::Supported
    }

    /// The build of an interpreter whose version is supported, whether or not this kernel can walk it.
    pub fn known_interpreter(&self) -> Option<InterpreterBuild> {
        self.interpreter
            .filter(|_| matches!(self.support, Support::Supported | Support::NoWalker(_)))
    }

    /// Whether this is an interpreter that no walker would read, on any kernel.
    pub fn is_unread_interpreter(&self) -> bool {
        matches!(self.note(), Some(Note::InterpreterUnread { .. }))
    }

    /// None if the runtime is supported.
    pub fn note(&self) -> Option<Note> {
        let (file, runtime) = (self.file.clone(), self.to_string());
        Some(match self.support {
            Support::Supported => return None,
            Support::NoReader { needs, is_embedded } => {
                Note::InterpreterUnread { file, runtime, needs: needs.into(), is_embedded }
            }
            Support::Needs(needs) if self.interpreter.is_some() => {
                Note::InterpreterUnread { file, runtime, needs: needs.into(), is_embedded: false }
            }
            Support::Needs(needs) => {
                Note::UnsupportedRuntime { file, runtime, needs: needs.into() }
            }
            Support::LayoutDiffers => Note::LayoutDiffers { file, runtime },
            Support::NoWalker(kernel) => {
                Note::NoWalker { runtime: self.name.into(), kernel: kernel.into() }
            }
        })
    }
}

impl fmt::Display for FoundRuntime {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = if self.version.is_empty() { "" } else { " " };
        write!(out, "{}{space}{}", self.name, self.version)
    }
}
