//! A wheel with no Python in it. pip puts the binary on `PATH` as a script.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::VERSION;
use super::prefix::{BINARY, DOC, LICENCES};
use crate::arch::Arch;
use crate::tools::venv;

/// The wheel's platform tags. A static binary runs on all of them.
const PLATFORMS: [&str; 3] = ["manylinux_2_17", "manylinux2014", "musllinux_1_1"];

pub fn build(sh: &Shell, arch: Arch, prefix: &Path, folder: &Path) -> Result<()> {
    let work = sh.create_temp_dir()?;
    let (root, name) = (work.path(), format!("fp_profile-{VERSION}"));
    let scripts = sh.create_dir(root.join(format!("{name}.data/scripts")))?;
    sh.copy_file(prefix.join(BINARY), scripts)?;

    let info = root.join(format!("{name}.dist-info"));
    let licences = sh.create_dir(info.join("licenses"))?;
    LICENCES.iter().try_for_each(|file| sh.copy_file(prefix.join(DOC).join(file), &licences))?;
    let files = LICENCES.map(|file| format!("License-File: {file}\n")).concat();
    let fields = sh.read_file("packaging/wheel/METADATA")?.replace("@VERSION@", VERSION);
    sh.write_file(
        info.join("METADATA"),
        format!("{fields}{files}\n{}", sh.read_file("README.md")?),
    )?;
    let tags = PLATFORMS.map(|it| format!("Tag: py3-none-{it}_{}\n", arch.machine())).concat();
    let fields = "Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\n";
    sh.write_file(info.join("WHEEL"), format!("{fields}{tags}"))?;

    let tools = venv::install("wheel", &["wheel==0.48.0"])?;
    Ok(cmd!(sh, "{tools}/wheel pack {root} --dest-dir {folder}").quiet().ignore_stdout().run()?)
}
