//! Profiles a workload whose frame-pointer chain is broken on purpose.

use std::process::Command;

use anyhow::Result;

use crate::host::{self, Running};
use crate::tools::apt;
use crate::{agent, chain};

/// Outlasts the profile, yet ends the workload should this process be killed.
const WORKLOAD_SECONDS: &str = "60";

/// Leaves `flamegraph.svg` in the project's top folder.
pub fn run() -> Result<()> {
    apt::install(&[("build-essential", Some("cc"))])?;
    let agent = agent::build()?;
    let chain = chain::build("cc", &host::target_dir().join("demo"), chain::TRUNCATES, &[])?;
    let sh = host::shell()?;
    // Any password prompt comes before the workload's time starts to run.
    host::as_root(&sh, "true")?.quiet().run()?;
    let workload = Running(Command::new(chain).arg(WORKLOAD_SECONDS).spawn()?);
    host::as_root(&sh, agent)?.args(["--pid", &workload.0.id().to_string(), "-d", "3"]).run()?;
    eprintln!("Open {} in a browser.", host::root().join("flamegraph.svg").display());
    Ok(())
}
