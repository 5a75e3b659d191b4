//! The Python that the tests profile, which also runs the linter.

use std::path::PathBuf;

use anyhow::Result;
use xshell::cmd;

use super::{apt, conda};
use crate::host;

/// conda-forge builds this version with frame pointers.
const SPECS: &[&str] = &["python=3.15.1", "pip", "setuptools"];
const RUFF: &str = "ruff==0.17.5";
const REQUIREMENTS: &str = "tests/workloads/requirements.txt";
const SERVER_REQUIREMENTS: &str = "tests/workloads/servers/requirements.txt";

/// Returns the interpreter.
pub fn install() -> Result<PathBuf> {
    let sh = host::shell()?;
    let recipe = format!("{} {RUFF}\n{}", SPECS.join(" "), sh.read_file(REQUIREMENTS)?);
    let prefix = host::cached("python-3.15", &recipe, |prefix| {
        conda::create(prefix, SPECS)?;
        Ok(cmd!(sh, "{prefix}/bin/python -m pip install -q -r {REQUIREMENTS} {RUFF}")
            .env("PIP_ROOT_USER_ACTION", "ignore")
            .run()?)
    })?;
    Ok(prefix.join("bin/python"))
}

/// Installs the servers of `tests/workloads/servers`. Returns the folder of `gunicorn` and its Python.
pub fn install_servers() -> Result<PathBuf> {
    apt::install(&[("libjetty9-java", None), ("postgresql", None)])?;
    let sh = host::shell()?;
    let prefix = host::cached("servers", &sh.read_file(SERVER_REQUIREMENTS)?, |prefix| {
        conda::create(prefix, &["python=3.12", "pip"])?;
        Ok(cmd!(sh, "{prefix}/bin/python -m pip install -q -r {SERVER_REQUIREMENTS}")
            .env("PIP_ROOT_USER_ACTION", "ignore")
            .run()?)
    })?;
    Ok(prefix.join("bin"))
}

/// Returns the interpreters of the supported versions between Debian's and the newest.
pub fn install_others() -> Result<Vec<PathBuf>> {
    let builds: [(&str, &[&str]); 4] = [
        ("3.12", &["python=3.12"]),
        ("3.13", &["python=3.13"]),
        ("3.14", &["python=3.14=*_cp314"]),
        ("3.14t", &["python=3.14", "python-freethreading"]),
    ];
    let install = |(name, specs): (&str, &[&str])| {
        let prefix = host::cached(&format!("python-{name}"), &specs.join(" "), |prefix| {
            conda::create(prefix, specs)
        })?;
        Ok(prefix.join("bin/python"))
    };
    builds.into_iter().map(install).collect()
}
