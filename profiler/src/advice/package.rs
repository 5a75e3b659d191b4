//! The package that installed a file, and what the searches for one have in common.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::fix::BuiltBy;

pub struct Package {
    /// The package's name, with its version where that is known.
    pub name: String,
    pub(super) builder: BuiltBy,
}

/// Sorts by the prefix shared with `name`. A package is usually named after its files.
pub(super) fn most_similar_first(mut paths: Vec<PathBuf>, name: &OsStr) -> Vec<PathBuf> {
    paths.sort_by_cached_key(|path| {
        let pairs = path.file_name().unwrap_or_default().as_bytes().iter().zip(name.as_bytes());
        Reverse(pairs.take_while(|(one, other)| one.eq_ignore_ascii_case(other)).count())
    });
    paths
}

/// A package's name goes into commands that people paste into a shell.
pub(super) fn shell_safe(name: &str) -> String {
    let kept = name.chars().filter(|c| c.is_ascii_alphanumeric() || "._+-".contains(*c));
    kept.skip_while(|&c| c == '-').take(100).collect()
}
