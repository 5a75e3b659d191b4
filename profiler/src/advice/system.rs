//! Which conda or system package a file belongs to.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::fix::BuiltBy;
use super::package::{Package, most_similar_first, shell_safe};
use crate::binary::Elf;
use crate::sys::confined_dir::ConfinedDir;

const MAX_LIST_BYTES: u64 = 16 << 20;
/// The search gives up after reading this much.
const MAX_SEARCH_BYTES: usize = 64 << 20;

pub fn conda(root: &ConfinedDir, path: &Path) -> Option<Package> {
    let prefix = path.ancestors().find(|prefix| root.has(&prefix.join("conda-meta")))?;
    let quoted = [b"\"", path.strip_prefix(prefix).ok()?.as_os_str().as_bytes(), b"\""].concat();
    let list = find_list(root, &prefix.join("conda-meta"), "json", path, &[quoted])?;
    let stem = list.file_stem()?.to_string_lossy();
    let (name, version) = stem.rsplit_once('-')?.0.rsplit_once('-')?;
    Some(Package {
        name: format!("{} {}", shell_safe(name), shell_safe(version)),
        builder: BuiltBy::Conda,
    })
}

/// `.note.package`, which Fedora and Ubuntu link into all that they build.
pub fn noted(elf: &Elf) -> Option<Package> {
    let note = elf.small_section(".note.package")?;
    let json = note[memchr::memchr(b'{', &note)?..].split(|&byte| byte == 0).next()?;
    let fields: serde_json::Value = serde_json::from_slice(json).ok()?;
    Some(Package { name: shell_safe(fields["name"].as_str()?), builder: BuiltBy::Distribution })
}

pub fn dpkg(root: &ConfinedDir, path: &Path) -> Option<Package> {
    let is_under = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
    if !is_under(&["/usr", "/lib", "/lib64", "/bin", "/sbin", "/opt"]) || is_under(&["/usr/local"])
    {
        return None;
    }
    // A package may still say `/lib` for what has been merged into `/usr/lib`.
    let full = path.as_os_str().as_bytes();
    let lines = [full, full.strip_prefix(b"/usr").unwrap_or(full)]
        .map(|path| [b"\n", path, b"\n"].concat());
    let list = find_list(root, Path::new("/var/lib/dpkg/info"), "list", path, &lines)?;
    let stem = list.file_stem()?.to_string_lossy();
    Some(Package { name: shell_safe(stem.split(':').next()?), builder: BuiltBy::Distribution })
}

/// The first file list in `directory` that has one of `needles`.
fn find_list(
    root: &ConfinedDir,
    directory: &Path,
    extension: &str,
    path: &Path,
    needles: &[Vec<u8>],
) -> Option<PathBuf> {
    let mut lists = root.list(directory);
    lists.retain(|list| list.extension().is_some_and(|found| found == extension));
    let mut budget = MAX_SEARCH_BYTES;
    for list in most_similar_first(lists, path.file_name()?) {
        let contents = root.read(&list, MAX_LIST_BYTES).unwrap_or_default();
        if needles.iter().any(|needle| memmem::find(&contents, needle).is_some()) {
            return Some(list);
        }
        budget = budget.checked_sub(contents.len())?;
    }
    None
}
