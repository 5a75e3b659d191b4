//! Measures fp-profile beside the tools that it replaces, in the same run.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::cmd;

use crate::agent;
use crate::host::{self, Running};
use crate::tools::{apt, python};

const ROUNDS: usize = 3;
const SECONDS: u32 = 10;
const INFERNO_VERSION: &str = "0.12.8";

/// Prints the figures of `docs/performance.md`.
pub fn run() -> Result<()> {
    apt::install(&[("linux-perf", Some("perf")), ("time", None), ("binutils", Some("objdump"))])?;
    let python = python::install()?;
    let folder = host::target_dir().join("bench");
    host::shell()?.create_dir(&folder)?;
    let bench = Bench { agent: agent::build()?, inferno: inferno()?, folder };
    bench.record(&python)?;
    bench.audit(python.ancestors().nth(2).context("Python has no prefix")?)
}

struct Bench {
    agent: PathBuf,
    inferno: PathBuf,
    folder: PathBuf,
}

/// Of a script and all that it started.
struct Cost {
    wall_seconds: f64,
    cpu_seconds: f64,
    peak_megabytes: f64,
}

impl Bench {
    fn record(&self, python: &Path) -> Result<()> {
        let service = host::root().join("tests/workloads/service.py");
        let workload = Running(Command::new(python).arg(service).arg("3600").spawn()?);
        let (pid, agent, inferno) = (workload.0.id(), self.agent.display(), self.inferno.display());
        let ours =
            |seconds| format!("'{agent}' -p {pid} -d {seconds} --no-inline --summary s.json");
        let perf = format!(
            "perf record -g -F 99 -p {pid} -- sleep {SECONDS} && perf script --no-inline \
             | '{inferno}/inferno-collapse-perf' | '{inferno}/inferno-flamegraph' > perf.svg"
        );
        // This also sees the service through its imports.
        self.measure(&ours(2))?;
        let (mut agent_cpu, mut perf_cpu, mut startup, mut peak) = (vec![], vec![], vec![], vec![]);
        for _ in 0..ROUNDS {
            perf_cpu.push(self.measure(&perf)?.cpu_seconds);
            agent_cpu.push(self.measure(&ours(SECONDS))?.cpu_seconds);
            let summary: Value =
                serde_json::from_slice(&std::fs::read(self.folder.join("s.json"))?)?;
            let overhead =
                |key: &str| summary["overhead"][key].as_f64().context("a summary without overhead");
            startup.push(overhead("startup_s")?);
            peak.push(overhead("peak_rss_bytes")? / 1e6);
        }
        let ratio =
            report("fp-profile, CPU s", agent_cpu) / report("perf pipeline, CPU s", perf_cpu);
        println!("ratio: {ratio:.2}");
        report("start to sampling, s", startup);
        report("fp-profile, peak MB", peak);
        Ok(())
    }

    fn audit(&self, prefix: &Path) -> Result<()> {
        let prefix = prefix.display();
        let audit = |input: &str| {
            format!("'{}' audit {input} > /dev/null; [ $? = 3 ]", self.agent.display())
        };
        let library =
            format!("'{prefix}'/lib/python3.15/site-packages/numpy.libs/libscipy_openblas*");
        let (mut wall, mut peak, mut ours, mut objdump) = (vec![], vec![], vec![], vec![]);
        for _ in 0..ROUNDS {
            let environment = self.measure(&audit(&format!("'{prefix}'")))?;
            wall.push(environment.wall_seconds);
            peak.push(environment.peak_megabytes);
            ours.push(self.measure(&audit(&library))?.wall_seconds);
            objdump.push(self.measure(&format!("objdump -d {library} > /dev/null"))?.wall_seconds);
        }
        report("audit of the environment, s", wall);
        report("audit of the environment, peak MB", peak);
        let ratio =
            report("objdump -d of OpenBLAS, s", objdump) / report("audit of OpenBLAS, s", ours);
        println!("ratio: {ratio:.0}");
        Ok(())
    }

    fn measure(&self, script: &str) -> Result<Cost> {
        let sh = host::shell()?;
        sh.change_dir(&self.folder);
        let timed = host::as_root(&sh, "/usr/bin/time")?
            .args(["-o", "cost", "-f", "%U %S %M", "sh", "-c", script]);
        let started = Instant::now();
        timed.quiet().ignore_stderr().run()?;
        let wall_seconds = started.elapsed().as_secs_f64();
        let figures: Vec<f64> =
            sh.read_file("cost")?.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
        let [user, system, kibibytes] = figures[..] else {
            anyhow::bail!("cannot read GNU time's output")
        };
        Ok(Cost {
            wall_seconds,
            cpu_seconds: user + system,
            peak_megabytes: kibibytes * 1024.0 / 1e6,
        })
    }
}

/// Prints the median and the range, and returns the median.
fn report(what: &str, mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    let median = values[values.len() / 2];
    println!("{what}: {median:.3} ({:.3} to {:.3})", values[0], values[values.len() - 1]);
    median
}

fn inferno() -> Result<PathBuf> {
    let installed = host::cached("inferno", INFERNO_VERSION, |folder| {
        let sh = host::shell()?;
        let install = cmd!(sh, "cargo install inferno --version {INFERNO_VERSION} --root {folder}");
        Ok(install.args(["--bin", "inferno-collapse-perf", "--bin", "inferno-flamegraph"]).run()?)
    })?;
    Ok(installed.join("bin"))
}
