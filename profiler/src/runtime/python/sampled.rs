//! Which interpreters a recording has met, and what the user should know about them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::interpreter::Interpreter;
use crate::process::Snapshot;
use crate::profile::Note;

/// Past this many, the interpreters of a long run are no longer listed.
const MAX_LISTED: usize = 64;

/// An interpreter that was sampled.
#[derive(Clone, Serialize)]
pub struct PythonBuild {
    pub version: String,
    pub file: Arc<str>,
    pub keeps_frame_pointers: bool,
    #[serde(skip)]
    pub has_readable_tasks: bool,
}

/// The interpreters that were sampled, by their files.
#[derive(Clone, Default)]
pub struct SampledInterpreters {
    known: BTreeMap<Arc<str>, PythonBuild>,
    unknown: BTreeSet<(Arc<str>, Option<String>)>,
    /// The interpreters whose structures are not what their version says.
    misfits: BTreeSet<(Arc<str>, String)>,
    /// Samples whose Python frames did not fit their native stack.
    pub(super) contradictions: u64,
}

impl SampledInterpreters {
    pub(super) fn add(&mut self, interpreter: &Interpreter, process: &Snapshot) {
        let path = &interpreter.shown_path;
        match (&interpreter.version, interpreter.layout) {
            _ if self.known.len() + self.unknown.len() + self.misfits.len() >= MAX_LISTED => {}
            (Some(version), _) if interpreter.has_misfit() => {
                self.misfits.insert((path.clone(), version.clone()));
            }
            (Some(version), Some(_)) => {
                self.known.entry(path.clone()).or_insert_with(|| {
                    let code = process.code().find(|code| code.file.id == interpreter.file);
                    let keeps =
                        code.is_some_and(|code| interpreter.keeps_frame_pointers(code.binary));
                    PythonBuild {
                        version: version.clone(),
                        file: path.clone(),
                        keeps_frame_pointers: keeps,
                        has_readable_tasks: interpreter.coroutines.is_some(),
                    }
                });
            }
            (version, _) => drop(self.unknown.insert((path.clone(), version.clone()))),
        }
    }

    /// Those whose frames can be read.
    pub fn into_builds(self) -> Vec<PythonBuild> {
        self.known.into_values().collect()
    }

    pub fn notes(&self, lacks_walker: bool) -> Vec<Note> {
        let unknown = self.unknown.iter().cloned();
        let unknown = unknown.map(|(file, version)| Note::UnsupportedPython { file, version });
        let misfits = self.misfits.iter().cloned();
        let misfits = misfits.map(|(file, version)| Note::PythonLayoutDiffers { file, version });
        let kernel = (lacks_walker && !self.known.is_empty()).then_some(Note::NoPythonWalker);
        let contradictions = (self.contradictions > 0).then_some(Note::PythonFramesDoNotFit);
        unknown.chain(misfits).chain(kernel).chain(contradictions).collect()
    }
}
