//! The other ends of a fleet: OpenTelemetry's receiver, a CRI client and Kubernetes' schemas.

use std::path::PathBuf;

use anyhow::Result;
use xshell::cmd;

use super::{apt, runtimes, venv};
use crate::host;

/// Returns the folders of the peers' programs.
pub fn install() -> Result<[PathBuf; 2]> {
    apt::install(&[("containerd", Some("containerd")), ("runc", Some("runc"))])?;
    apt::install(&[("puma", None), ("ruby-sinatra", None), ("ruby-stackprof", None)])?;
    let (sh, built) = (host::shell()?, host::target_dir().join("peers"));
    let go = runtimes::install(runtimes::GO)?.join("go");
    cmd!(sh, "{go} -C tests/peers vet ./...").run()?;
    cmd!(sh, "{go} -C tests/peers build -buildvcs=false -o {built}/ ./...").run()?;
    Ok([built, venv::install("kubernetes", &["kubernetes-validate==1.37.0"])?])
}
