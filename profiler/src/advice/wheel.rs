//! Which installed Python distribution a file belongs to, by the `RECORD` that lists it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use super::fix::{BuildBackend, BuiltBy};
use super::package::{Package, most_similar_first, shell_safe};
use crate::sys::confined_dir::ConfinedDir;

const MAX_RECORD_BYTES: u64 = 16 << 20;
const MAX_DESCRIPTION_BYTES: u64 = 64 << 10;
/// `pip install --target` makes a site directory of any name, so a few levels are all tried.
const MAX_LEVELS: usize = 8;

pub fn installed(root: &ConfinedDir, path: &Path) -> Option<Package> {
    path.ancestors().skip(1).take(MAX_LEVELS).find_map(|site| {
        let member = path.strip_prefix(site).ok()?;
        let mut records = root.list(site);
        records.retain(|entry| entry.extension().is_some_and(|extension| extension == "dist-info"));
        let owner =
            most_similar_first(records, member.iter().next()?).into_iter().find(|directory| {
                root.read(&directory.join("RECORD"), MAX_RECORD_BYTES)
                    .is_ok_and(|record| lists(&record, member))
            })?;
        let description =
            root.read(&owner.join("WHEEL"), MAX_DESCRIPTION_BYTES).unwrap_or_default();
        Some(package(&owner.file_stem()?.to_string_lossy(), &description, member))
    })
}

/// `stem` is `NAME-VERSION`, and `member` the file's path within the wheel.
pub fn package(stem: &str, description: &[u8], member: &Path) -> Package {
    let (project, version) = stem.split_once('-').unwrap_or((stem, ""));
    let project = shell_safe(project).replace('_', "-");
    // auditwheel and maturin copy libraries to `NAME.libs`.
    let is_bundle = |part: Component<'_>| part.as_os_str().as_bytes().ends_with(b".libs");
    Package {
        name: format!("{project} {}", shell_safe(version)).trim_end().into(),
        builder: BuiltBy::Wheel {
            project,
            version: shell_safe(version),
            backend: BuildBackend::of_wheel(&String::from_utf8_lossy(description)),
            vendored: member.components().any(is_bundle),
        },
    }
}

fn lists(record: &[u8], member: &Path) -> bool {
    let member = member.as_os_str().as_bytes();
    record.split(|&byte| byte == b'\n').any(|line| {
        let rest = line.strip_prefix(b"\"").unwrap_or(line).strip_prefix(member);
        rest.is_some_and(|rest| rest.starts_with(b",") || rest.starts_with(b"\","))
    })
}
