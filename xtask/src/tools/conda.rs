//! Environments from conda-forge.

use std::path::Path;

use anyhow::Result;
use xshell::cmd;

use super::apt;
use crate::host;

/// The conda project's own installer library, for machines without micromamba.
const RATTLER: &str = "py-rattler==0.28.0";

/// Creates an environment with `specs` and their dependencies in `prefix`.
pub fn create(prefix: &Path, specs: &[&str]) -> Result<()> {
    let sh = host::shell()?;
    if host::which("micromamba").is_some() {
        let channel = ["--override-channels", "-c", "conda-forge"];
        return Ok(cmd!(sh, "micromamba create -qy -p {prefix} {channel...} {specs...}").run()?);
    }
    let venv = host::cached("rattler", RATTLER, |venv| {
        apt::install(&[("python3-venv", None)])?;
        cmd!(sh, "python3 -m venv {venv}").run()?;
        Ok(cmd!(sh, "{venv}/bin/pip install -q {RATTLER}").run()?)
    })?;
    Ok(cmd!(sh, "{venv}/bin/python xtask/scripts/conda_create.py {prefix} {specs...}").run()?)
}
