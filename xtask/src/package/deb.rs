//! The Debian package.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::VERSION;
use crate::arch::Arch;
use crate::host;

/// The commit of the last release.
const RELEASED: &str = "49bdc54";

pub fn build(sh: &Shell, prefix: &Path, deb: &Path) -> Result<()> {
    let work = sh.create_temp_dir()?;
    let root = work.path();
    cmd!(sh, "cp -r {prefix} {root}/usr").quiet().run()?;
    cmd!(sh, "cp -r packaging/deb {root}/DEBIAN").quiet().run()?;
    sh.create_dir(root.join("etc/fp-profile"))?;
    let control = sh.read_file("packaging/deb/control")?.replace("@VERSION@", VERSION);
    let control = control.replace("@ARCHITECTURE@", Arch::of_host().debian());
    sh.write_file(root.join("DEBIAN/control"), control)?;
    cmd!(sh, "chmod -R u=rwX,go=rX {root}").quiet().run()?;
    Ok(cmd!(sh, "dpkg-deb --root-owner-group -Zgzip --build {root} {deb}").ignore_stdout().run()?)
}

/// The package that the last release builds, to upgrade from.
pub fn released() -> Result<PathBuf> {
    const NAME: &str = "released.deb";
    let folder = host::cached("released", RELEASED, |folder| {
        let sh = host::shell()?;
        let source = sh.create_dir(folder.join("source"))?;
        let archive = cmd!(sh, "git archive {RELEASED}").output()?.stdout;
        sh.change_dir(&source);
        cmd!(sh, "tar -x").stdin(archive).run()?;
        let arch = Arch::of_host().debian();
        cmd!(sh, "cargo xtask package {arch}").env_remove("CARGO_TARGET_DIR").run()?;
        let mut built = sh.read_dir("target/package")?.into_iter();
        let deb = built.find(|path| path.extension() == Some("deb".as_ref()));
        sh.copy_file(deb.context("the release built no .deb")?, folder.join(NAME))?;
        Ok(sh.remove_path(source)?)
    })?;
    Ok(folder.join(NAME))
}
