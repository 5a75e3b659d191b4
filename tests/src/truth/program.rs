//! Builds a runtime's program for one version of that runtime, and records its cases.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{Case, KnownCalls, Tally};
use crate::{Running, wait_until, workload};

/// How many times longer everything takes under emulation.
pub const SLOWDOWN: u32 = if cfg!(feature = "guest") { 8 } else { 1 };
/// A much higher frequency would spend the kernel's budget for walks, which cuts stacks short.
const FREQUENCY: u32 = 3999 / SLOWDOWN;
const WARM_UP_CPU_SECONDS: f64 = 0.7;
/// A JVM is still compiling, and changing its call sites, for about two seconds.
const JVM_WARM_UP_CPU_SECONDS: f64 = 3.0;
/// How a program exits if this version of its runtime lacks the case.
const LACKS_CASE: i64 = 3;
/// What Node and the JVM say to an option that this version lacks.
const LACKS_OPTION: [&str; 3] =
    [": bad option: ", "Could not create the Java Virtual Machine", "Option -XX:"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runtime {
    /// C, for the walker of `--repair`.
    Native,
    Node,
    Jvm,
    Go,
    Python,
    Php,
    Ruby,
}

impl Runtime {
    pub fn named(name: &str) -> Option<Self> {
        let all =
            [Self::Native, Self::Node, Self::Jvm, Self::Go, Self::Php, Self::Python, Self::Ruby];
        all.into_iter().find(|runtime| runtime.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Node => "node",
            Self::Jvm => "jvm",
            Self::Go => "go",
            Self::Python => "python",
            Self::Php => "php",
            Self::Ruby => "ruby",
        }
    }

    pub fn known_calls(self) -> KnownCalls {
        let path = workload(&format!("truth/{}.toml", self.name()));
        KnownCalls::parse(&fs::read_to_string(path).unwrap())
    }
}

pub struct Program {
    runtime: Runtime,
    /// One version's `gcc`, `node`, `java`, `go`, `python` or `ruby`.
    pub tool: PathBuf,
    pub calls: KnownCalls,
    folder: TempDir,
}

impl Program {
    /// `go_cache` keeps Go's standard library from being compiled each time.
    pub fn build(runtime: Runtime, tool: &Path, go_cache: &Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        // A guest is given the classes, as it would take long to compile them.
        let is_compiled = runtime == Runtime::Jvm && cfg!(feature = "guest");
        let mut compiler = Command::new(match runtime {
            _ if is_compiled => "cp".into(),
            Runtime::Jvm => tool.with_file_name("javac"),
            _ => tool.into(),
        });
        match runtime {
            _ if is_compiled => compiler.arg("-r").arg(workload("truth/classes/.")).arg("."),
            Runtime::Native => compiler
                .args(["-O2", "-fomit-frame-pointer", "-o", "calls"])
                .arg(workload("truth/calls.c")),
            Runtime::Jvm => compiler.args(["-d", "."]).arg(workload("truth/Calls.java")),
            Runtime::Go => (compiler.args(["build", "-ldflags=-s -w", "-o", "calls"]))
                .arg(workload("truth/calls.go"))
                .envs([("GOCACHE", go_cache), ("GOPATH", &folder.path().join("path"))])
                .env("CGO_ENABLED", "0"),
            Runtime::Node | Runtime::Php | Runtime::Python | Runtime::Ruby => {
                compiler.arg("--version")
            }
        };
        let output = compiler.current_dir(&folder).output().unwrap();
        assert!(
            output.status.success(),
            "{compiler:?}\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Self { runtime, tool: tool.into(), calls: runtime.known_calls(), folder }
    }

    /// `profiler` runs `fp-profile` as root. None if this version lacks the case.
    ///
    /// A steady case is recorded as a server is, once it is warm. Any other is recorded from its
    /// first instruction to its exit.
    pub fn record(&self, mut profiler: Command, case: &Case, seconds: f64) -> Option<Tally> {
        profiler.current_dir(&self.folder);
        profiler.args([
            "-F",
            &FREQUENCY.to_string(),
            "--no-kernel",
            "-o",
            "out.folded",
            "--summary",
            "s.json",
        ]);
        profiler.args(
            matches!(
                self.runtime,
                Runtime::Native | Runtime::Php | Runtime::Python | Runtime::Ruby
            )
            .then_some("--repair"),
        );
        let mut server = None;
        if case.is_steady() {
            let pid = server.insert(self.warm_up(case)?).pid();
            profiler.args(["-p", &pid, "-d", &format!("{:.0}ms", 1000.0 * seconds)]);
        } else {
            profiler.args(["--", "env"]).args(self.command_line(case, seconds));
        }
        let output = profiler.output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let take = |name: &str| {
            let path = self.folder.path().join(name);
            let text = fs::read_to_string(&path).and_then(|it| fs::remove_file(path).and(Ok(it)));
            text.unwrap_or_else(|error| panic!("{}: no {name}: {error}\n{said}", case.name))
        };
        let summary: Value = serde_json::from_str(&take("s.json")).unwrap();
        if server.is_none() && !has_run(case, summary["command"]["exit_code"].as_i64(), &said) {
            return None;
        }
        assert!(output.status.success(), "{}\n{said}", case.name);
        Some(Tally::of_folded(&take("out.folded"), Some(&self.calls)))
    }

    /// Starts a case, and returns once it is warm. None if this version lacks the case.
    pub fn warm_up(&self, case: &Case) -> Option<Running> {
        let log = self.folder.path().join("log");
        let mut command = Command::new("env");
        command.args(self.command_line(case, 600.0)).current_dir(&self.folder);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap());
        let mut process = Running::start(&mut command);
        let is_jvm = self.runtime == Runtime::Jvm;
        let warm = if is_jvm { JVM_WARM_UP_CPU_SECONDS } else { WARM_UP_CPU_SECONDS };
        let warm = warm * f64::from(SLOWDOWN);
        wait_until("the program is warm", || process.has_exited() || process.cpu_seconds() >= warm);
        let Some(status) = process.0.try_wait().unwrap() else { return Some(process) };
        let said = fs::read_to_string(log).unwrap();
        assert!(!has_run(case, status.code().map(i64::from), &said), "{} ended early", case.name);
        None
    }

    /// The arguments of `env`.
    fn command_line(&self, case: &Case, seconds: f64) -> Vec<PathBuf> {
        let (tool, program) = match self.runtime {
            Runtime::Node => (Some(&self.tool), workload("truth/calls.js")),
            Runtime::Python => (Some(&self.tool), workload("truth/calls.py")),
            Runtime::Php => (Some(&self.tool), workload("truth/calls.php")),
            Runtime::Ruby => (Some(&self.tool), workload("truth/calls.rb")),
            Runtime::Jvm => (Some(&self.tool), "Calls".into()),
            Runtime::Native | Runtime::Go => (None, "./calls".into()),
        };
        let options = case.options.split_whitespace().map(PathBuf::from);
        let arguments = [program, case.name.clone().into(), seconds.to_string().into()];
        tool.cloned().into_iter().chain(options).chain(arguments).collect()
    }
}

/// False if the version lacks the case. Panics if the program has failed.
fn has_run(case: &Case, exit_code: Option<i64>, said: &str) -> bool {
    let is_lacking =
        exit_code == Some(LACKS_CASE) || LACKS_OPTION.iter().any(|it| said.contains(it));
    assert!(exit_code == Some(0) || is_lacking, "{} exited with {exit_code:?}\n{said}", case.name);
    exit_code == Some(0)
}
