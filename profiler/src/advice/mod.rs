//! Where a file came from and how to fix it. `record` and `audit` give the same advice.

pub mod fix;
mod package;
pub mod system;
pub mod wheel;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use memchr::memmem;

use self::fix::{BuiltBy, Language};
pub use self::package::Package;
use crate::binary::Elf;
use crate::sys::confined_dir::ConfinedDir;

#[derive(Clone)]
pub struct Advice {
    pub package: Option<Arc<str>>,
    /// The fix for the file's compiled code. No flag fixes [assembly](fix::ASSEMBLY).
    pub fix: Arc<str>,
}

impl Package {
    /// `path` is absolute, within `root`.
    pub fn of_installed(root: &ConfinedDir, path: &Path, elf: &Elf) -> Option<Self> {
        wheel::installed(root, path)
            .or_else(|| system::conda(root, path))
            .or_else(|| system::dpkg(root, path))
            .or_else(|| system::noted(elf))
    }
}

impl Advice {
    pub fn new(package: Option<&Package>, path: &Path, elf: &Elf) -> Self {
        let builder = package.map_or(&BuiltBy::Unknown, |package| &package.builder);
        Self {
            package: package.map(|package| package.name.as_str().into()),
            fix: fix::text(builder, language(path, elf)).into(),
        }
    }
}

/// Whether the file's name is that of the CPython executable or of its library.
pub fn is_interpreter(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let version = name.strip_prefix(b"lib").unwrap_or(name).strip_prefix(b"python");
    version.is_some_and(|version| version.first().is_none_or(u8::is_ascii_digit))
}

fn language(path: &Path, elf: &Elf) -> Language {
    let compilers = elf.small_section(".comment").unwrap_or_default();
    if is_interpreter(path) || path.parent().is_some_and(|folder| folder.ends_with("lib-dynload")) {
        Language::CPython
    } else if memmem::find(&compilers, b"rustc version").is_some() {
        Language::Rust
    } else {
        Language::C
    }
}
