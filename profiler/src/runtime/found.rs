//! A runtime that some process has, as the user is told about it.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::profile::Note;

/// Python is [listed apart](super::python::PythonBuild).
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FoundRuntime {
    pub name: &'static str,
    pub version: String,
    pub file: Arc<str>,
    /// What would be supported instead. None if this is.
    #[serde(rename = "supported", serialize_with = "is_none")]
    pub needs: Option<&'static str>,
}

impl FoundRuntime {
    /// None if it is supported.
    pub fn note(&self) -> Option<Note> {
        let needs = self.needs?.into();
        Some(Note::UnsupportedRuntime { file: self.file.clone(), runtime: self.to_string(), needs })
    }
}

impl fmt::Display for FoundRuntime {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.name, self.version)
    }
}

fn is_none<S: Serializer>(needs: &Option<&str>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(needs.is_none())
}
