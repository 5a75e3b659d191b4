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

/// Sorts by the prefix shared with `name`. A package is usually named after its files, as `libc6` is after
/// `libc.so.6`. Failing that, a short name is more often that of a package with many files.
pub(super) fn most_similar_first(mut paths: Vec<PathBuf>, name: &OsStr) -> Vec<PathBuf> {
    let name = name.to_string_lossy().replace(".so.", "");
    paths.sort_by_cached_key(|path| {
        let other = path.file_name().unwrap_or_default().as_bytes();
        let shared = other
            .iter()
            .zip(name.as_bytes())
            .take_while(|(one, other)| one.eq_ignore_ascii_case(other));
        (Reverse(shared.count()), other.len())
    });
    paths
}

/// A package's name goes into commands that people paste into a shell.
pub(super) fn shell_safe(name: &str) -> String {
    let kept = name.chars().filter(|c| c.is_ascii_alphanumeric() || "._+-".contains(*c));
    kept.skip_while(|&c| c == '-').take(100).collect()
}
