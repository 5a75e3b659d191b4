//! The tools, the workloads, and the folder in which they run.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::agent;
use crate::host::{self, Running};
use crate::tools::{apt, python};

const INFERNO_VERSION: &str = "0.12.8";
const PROFILE_BEE_VERSION: &str = "0.3.13";
const PY_SPY: &str = "py-spy==0.4.4";

pub struct Rig {
    pub sh: Shell,
    /// The prefix of the Python environment that runs `service.py`.
    pub python_prefix: PathBuf,
    /// Puts the tools on a script's `PATH`, which sudo would reset.
    preamble: String,
}

/// The cost of a script and all that it started.
pub struct Cost {
    pub wall_seconds: f64,
    pub cpu_seconds: f64,
    /// The peak of the script's largest process.
    pub peak_megabytes: f64,
}

impl Rig {
    pub fn set_up() -> Result<Self> {
        apt::install(&[
            ("binutils", Some("objdump")),
            ("build-essential", Some("gcc")),
            ("linux-perf", Some("perf")),
            ("openssl", Some("openssl")),
            ("redis-server", Some("redis-server")),
            ("redis-tools", Some("redis-benchmark")),
            ("time", None),
        ])?;
        let (sh, python, agent) = (host::shell()?, python::install()?, agent::build()?);
        let peers = host::cached("peers", &format!("{INFERNO_VERSION} {PY_SPY}"), |folder| {
            cmd!(sh, "{python} -m pip install -q --target {folder} {PY_SPY}").run()?;
            let install =
                cmd!(sh, "cargo install inferno --version {INFERNO_VERSION} --root {folder}");
            Ok(install
                .args(["--bin", "inferno-collapse-perf", "--bin", "inferno-flamegraph"])
                .run()?)
        })?;
        let bee = host::cached("profile-bee", PROFILE_BEE_VERSION, |folder| {
            let install = cmd!(
                sh,
                "cargo install profile-bee --version {PROFILE_BEE_VERSION} --root {folder}"
            );
            Ok(install.args(["--locked", "--bin", "probee"]).run()?)
        })?;
        let workloads = host::root().join("tests/workloads");
        sh.change_dir(sh.create_dir(host::target_dir().join("bench"))?);
        sh.copy_file(workloads.join("service.py"), ".")?;
        for name in ["wide", "shapes", "waits"] {
            cmd!(sh, "gcc -O2 -fno-omit-frame-pointer -pthread {workloads}/{name}.c -o {name}")
                .quiet()
                .run()?;
        }
        let python_prefix = python.ancestors().nth(2).context("Python has no prefix")?.to_owned();
        let folders = [
            &agent.with_file_name(""),
            &peers.join("bin"),
            &bee.join("bin"),
            &python_prefix.join("bin"),
        ];
        let preamble =
            format!("PATH='{}'; ", host::path_with(&folders.map(PathBuf::as_path))?.display());
        Ok(Self { sh, python_prefix, preamble })
    }

    /// Runs a script in the background.
    pub fn start(&self, script: &str) -> Result<Running> {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("{}{script}", self.preamble)])
            .current_dir(self.sh.current_dir());
        Ok(Running(shell.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?))
    }

    /// The server, and the client that keeps it busy.
    pub fn redis_under_load(&self) -> Result<(Running, Running)> {
        let server = self.start("exec redis-server --port 0 --unixsocket redis.sock --save ''")?;
        let client = self.start(
            "until redis-cli -s redis.sock ping; do :; done
             exec redis-benchmark -s redis.sock -l -q -P 64 -r 10000 -t set,get,zadd,lrange_100",
        )?;
        Ok((server, client))
    }

    /// Runs a script as root, and returns what it printed.
    pub fn as_root(&self, script: &str) -> Result<String> {
        let shell = host::as_root(&self.sh, "bash")?;
        Ok(shell.args(["-ec", &format!("{}{script}", self.preamble)]).read()?)
    }

    pub fn measure(&self, script: &str) -> Result<Cost> {
        let timed = host::as_root(&self.sh, "/usr/bin/time")?
            .args(["-o", "cost", "-f", "%M", "bash", "-ec"])
            .arg(format!("{}{{ {script}\n}} >log 2>&1; times", self.preamble));
        let started = Instant::now();
        let times = timed.read().with_context(|| self.sh.read_file("log").unwrap_or_default())?;
        let wall_seconds = started.elapsed().as_secs_f64();
        // The shell has milliseconds, where GNU time has hundredths.
        let seconds = |time: &str| {
            let (minutes, seconds) = time.strip_suffix('s')?.split_once('m')?;
            Some(
                60.0 * minutes.parse::<f64>().ok()?
                    + seconds.replace(',', ".").parse::<f64>().ok()?,
            )
        };
        let Some(cpu_seconds) = times.split_whitespace().skip(2).map(seconds).sum() else {
            bail!("cannot read the shell's times: {times}");
        };
        let kibibytes: f64 = self.sh.read_file("cost")?.trim().parse()?;
        Ok(Cost { wall_seconds, cpu_seconds, peak_megabytes: kibibytes * 1024.0 / 1e6 })
    }

    /// A number in the `s.json` that was written last, by its JSON pointer.
    pub fn summary(&self, pointer: &str) -> Result<f64> {
        let summary: Value = serde_json::from_str(&self.sh.read_file("s.json")?)?;
        summary.pointer(pointer).and_then(Value::as_f64).with_context(|| format!("no {pointer}"))
    }

    pub fn our_whole_samples(&self) -> Result<f64> {
        Ok(self.summary("/verdicts/complete")? + self.summary("/verdicts/repaired")?)
    }

    /// The agent, its symbolizer and its maps.
    pub fn our_megabytes(&self) -> Result<f64> {
        Ok((self.summary("/overhead/peak_rss_bytes")? + self.summary("/overhead/bpf_map_bytes")?)
            / 1e6)
    }
}
