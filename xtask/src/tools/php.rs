//! The versions of PHP that a default run lacks.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::Result;

use super::runtimes;
use crate::arch::Arch;
use crate::host;
use crate::vm::debian::Archive;

/// Returns the folder of each version's `php`, the oldest first. PHP's frames are only read on x86-64.
pub fn install_others() -> Result<Vec<PathBuf>> {
    if Arch::of_host() != Arch::Amd64 {
        return Ok(Vec::new());
    }
    let from_conda = |spec| runtimes::install((spec, "bin"));
    Ok(vec![from_conda("php=8.1")?, install_from_debian_13()?, from_conda("php=8.5")?])
}

/// conda-forge lacks 8.4. Debian's needs a newer C library than the host may have, so a script starts its loader.
fn install_from_debian_13() -> Result<PathBuf> {
    host::cached("php-8.4", "php8.4-cli", |root| {
        Archive::open("trixie", Arch::Amd64)?.unpack_with_dependencies(&["php8.4-cli"], root)?;
        let script = r#"#!/bin/sh
usr=${0%/*}/usr
libraries=$usr/lib/x86_64-linux-gnu
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$usr/bin/php8.4" \
    -dextension_dir="$usr/lib/php/20240924" "$@"
"#;
        fs::write(root.join("php"), script)?;
        Ok(fs::set_permissions(root.join("php"), Permissions::from_mode(0o755))?)
    })
}
