//! Records the snapshots of the replay tests again.

use std::env::consts::ARCH;
use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fp_profile_tests::truth::Runtime;
use xshell::cmd;

use crate::arch::Arch;
use crate::tools::versions;
use crate::{agent, host, vm};

pub const RUNTIMES: [&str; 8] =
    ["native", "python", "ruby", "php", "node", "jvm", "node-arm64", "jvm-arm64"];
const SNAPSHOTS: &str = "tests/replay/snapshots";
const GUEST_TIMEOUT: Duration = Duration::from_secs(3600);

/// Records each supported version of `runtimes`, and then replays all snapshots.
pub fn run(runtimes: &[String]) -> Result<()> {
    ensure!(ARCH == "x86_64", "snapshots are recorded on an x86-64 host");
    let mut has_passed = true;
    for name in runtimes {
        has_passed &= match name.strip_suffix("-arm64") {
            Some(runtime) => record_in_guest(runtime)?,
            None => record(name)?,
        };
    }
    ensure!(has_passed, "a recording has failed, or has left out stops whose stack was wrong");
    let sh = host::shell()?;
    Ok(cmd!(sh, "cargo test -q -p fp-profile-replay").run()?)
}

fn record(runtime: &str) -> Result<bool> {
    let (sh, mut agent) = (host::shell()?, OsString::from("FP_PROFILE_BIN="));
    agent.push(agent::build()?);
    let build = cmd!(sh, "cargo build -p fp-profile-replay --features record");
    let recorder = agent::executable(build, "record-walks")?;
    let tools = versions::install(Runtime::named(runtime).context("no such runtime")?)?;
    let record = host::as_root(&sh, "env")?.arg(&agent).arg(&recorder).arg(runtime).args(tools);
    Ok(record.quiet().run().is_ok())
}

fn record_in_guest(runtime: &str) -> Result<bool> {
    let (sh, options) = agent::static_build(Arch::Arm64)?;
    let build = cmd!(sh, "cargo build -p fp-profile-replay {options...}");
    let build = build.args(["--features", "record,fp-profile-tests/guest"]);
    let tools = if runtime == "node" { "/opt/*/bin/node" } else { "/opt/jdk-*/bin/java" };
    let folder = host::root().join(SNAPSHOTS);
    // One version's failure must not lose the others. tar refuses to write to a terminal.
    let script = format!(
        "mkdir -p '{0}'; cd '{0}'; record-walks {runtime} {tools} || touch failed; tar -c . | cat >&3",
        folder.display()
    );
    let files = sh.create_temp_dir()?;
    sh.copy_file(
        agent::executable(build, "record-walks")?,
        sh.create_dir(files.path().join("usr/bin"))?,
    )?;
    let archive = vm::run_script(vm::Guest::Arm64Runtimes, files.path(), &script, GUEST_TIMEOUT)?;
    cmd!(sh, "tar -xmf {archive} --no-same-owner -C {folder}").run()?;
    Ok(std::fs::remove_file(folder.join("failed")).is_err())
}
