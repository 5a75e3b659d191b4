//! Environments from conda-forge.

use std::path::Path;

use anyhow::Result;
use xshell::cmd;

use crate::host;

/// Creates an environment with `specs` in `prefix`.
pub fn create(prefix: &Path, specs: &[&str], options: &[&str]) -> Result<()> {
    let sh = host::shell()?;
    let channel = ["--override-channels", "-c", "conda-forge"];
    Ok(cmd!(sh, "micromamba create -qy -p {prefix} {channel...} {options...} {specs...}").run()?)
}
