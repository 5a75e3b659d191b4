//! Finds the binaries whose functions are named after their packages.

use foldhash::HashMap;

use crate::profile::language::{self, PackageNames};
use crate::profile::{Frame, Role};

#[derive(Default)]
pub struct PackagedFiles<'a>(HashMap<Option<&'a str>, &'static PackageNames>);

impl<'a> PackagedFiles<'a> {
    pub fn among(frames: impl Iterator<Item = &'a Frame>) -> Self {
        let with_runtime = |frame: &'a Frame| {
            let names =
                language::PACKAGED.iter().find(|it| frame.name.starts_with(it.runtime_prefix))?;
            Some((frame.file.as_deref(), names))
        };
        Self(frames.filter(|frame| frame.role == Role::Native).filter_map(with_runtime).collect())
    }

    /// How the frame's binary names its functions. None for any other binary.
    pub fn names_of(&self, frame: &Frame) -> Option<&'static PackageNames> {
        self.0.get(&frame.file.as_deref()).copied()
    }
}
