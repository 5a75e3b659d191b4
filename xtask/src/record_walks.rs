//! Records the snapshots of the replay tests again.

use std::env::consts::ARCH;
use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use fp_profile_tests::truth::Runtime;
use xshell::cmd;

use crate::tools::versions;
use crate::{agent, host};

pub const RUNTIMES: [&str; 6] = ["native", "python", "ruby", "php", "node", "jvm"];

/// Records each supported version of `runtimes`, and then replays all snapshots.
pub fn run(runtimes: &[String]) -> Result<()> {
    ensure!(ARCH == "x86_64", "snapshots are recorded on x86-64");
    let (sh, mut agent) = (host::shell()?, OsString::from("FP_PROFILE_BIN="));
    agent.push(agent::build()?);
    let build = cmd!(sh, "cargo build -p fp-profile-replay --features record");
    let recorder = agent::executable(build, "record-walks")?;
    let mut has_passed = true;
    for name in runtimes {
        let tools = versions::install(Runtime::named(name).context("no such runtime")?)?;
        let record = host::as_root(&sh, "env")?.arg(&agent).arg(&recorder).arg(name).args(tools);
        has_passed &= record.quiet().run().is_ok();
    }
    ensure!(has_passed, "a recording has failed, or has left out stops whose stack was wrong");
    Ok(cmd!(sh, "cargo test -q -p fp-profile-replay").run()?)
}
