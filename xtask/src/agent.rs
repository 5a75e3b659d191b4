//! Builds the binary that users run.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Cmd, cmd};

use crate::host;

/// Builds the release `fp-profile` for this machine.
pub fn build() -> Result<PathBuf> {
    let sh = host::shell()?;
    executable(cmd!(sh, "cargo build --release -p fp-profile"), "fp-profile")
}

/// Runs a cargo build, and returns where it put the executable of the target `name`.
pub fn executable(cargo: Cmd<'_>, name: &str) -> Result<PathBuf> {
    eprintln!("$ {cargo}");
    cargo
        .arg("--message-format=json-render-diagnostics")
        .read()?
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("cargo built no executable named {name}"))
}
