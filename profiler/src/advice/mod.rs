//! Where a file came from and how to fix it. `record` and `audit` give the same advice.

pub mod fix;
mod package;
pub mod system;
pub mod wheel;

use std::path::Path;
use std::sync::Arc;

use memchr::memmem;

use self::fix::{BuiltBy, Toolchain};
pub use self::package::Package;
use crate::binary::Elf;
use crate::profile::language::Interpreter;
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
            fix: fix::text(builder, toolchain(path, elf)).into(),
        }
    }
}

fn toolchain(path: &Path, elf: &Elf) -> Toolchain {
    let is_part = |interpreter: &&Interpreter| {
        interpreter.is_in(path)
            || path.parent().is_some_and(|folder| folder.ends_with(interpreter.module_folder))
    };
    let compilers = elf.small_section(".comment").unwrap_or_default();
    if let Some(interpreter) = Interpreter::all().find(is_part) {
        Toolchain::Interpreter(interpreter)
    } else if memmem::find(&compilers, b"rustc version").is_some() {
        Toolchain::Rust
    } else {
        Toolchain::C
    }
}
