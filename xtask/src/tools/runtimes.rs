//! The supported versions of each runtime that a default run lacks, an older jemalloc, and .NET.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use super::conda;
use crate::host;

/// A package, and the folder in which it has its programs.
pub type Package = (&'static str, &'static str);

pub const GO: Package = ("go-nocgo=1.26", "bin");
pub const NODE: Package = ("nodejs=26", "bin");
pub const JDK: Package = ("openjdk=25", "lib/jvm/bin");
/// This build moves its built-ins beside its generated code, as official builds do and
/// conda-forge's 24 and 26 do not.
pub const NODE_22: Package = ("nodejs=22", "bin");
const OTHERS: &[Package] = &[
    ("go-nocgo=1.20", "bin"),
    ("nodejs=20", "bin"),
    NODE_22,
    ("nodejs=25", "bin"),
    ("openjdk=11", "lib/jvm/bin"),
    ("openjdk=21", "lib/jvm/bin"),
    ("ruby=3.2", "bin"),
    ("ruby=3.3", "bin"),
    ("ruby=3.4", "bin"),
    ("ruby=4.0", "bin"),
    ("jemalloc=5.2", "bin"),
];
/// conda-forge lacks this version, so Go fetches it as a module.
const NEWEST_GO: &str = "go1.27.5";
pub const DOTNET: Package = ("dotnet-sdk=10", "lib/dotnet");

/// Returns the folder of the package's programs.
pub fn install((spec, programs): Package) -> Result<PathBuf> {
    Ok(host::cached(&spec.replace('=', "-"), spec, |prefix| conda::create(prefix, &[spec]))?
        .join(programs))
}

/// All but .NET, each with its oldest version first.
pub fn install_all() -> Result<Vec<PathBuf>> {
    let from_conda = OTHERS.iter().copied().chain([GO, NODE, JDK]).map(install);
    from_conda.chain([install_newest_go()]).collect()
}

fn install_newest_go() -> Result<PathBuf> {
    let (sh, go) = (host::shell()?, install(GO)?.join("go"));
    let folder = host::cached("go-newest", NEWEST_GO, |folder| {
        let root = cmd!(sh, "{go} env GOROOT")
            .env("GOTOOLCHAIN", NEWEST_GO)
            .env("GOMODCACHE", folder.join("modules"))
            .read()?;
        // Go makes modules read-only, and the cache must stay easy to delete.
        cmd!(sh, "chmod -R u+w {folder}").quiet().run()?;
        Ok(symlink(Path::new(&root).join("bin"), folder.join("bin"))?)
    })?;
    Ok(folder.join("bin"))
}
