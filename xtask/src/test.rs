//! Every check, cheapest first.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use xshell::{Shell, cmd};

use crate::arch::Arch;
use crate::tools::{apt, node, peers, php, python, runtimes};
use crate::vm::{self, Guest};
use crate::{agent, ebpf, host, package, web};

const PACKAGES: &[apt::Package] = &[
    ("apache2-bin", None),
    ("build-essential", Some("g++")),
    ("chromium", Some("chromium")),
    ("clang", Some("clang")),
    ("curl", Some("curl")),
    ("debuginfod", Some("debuginfod-find")),
    ("default-jdk-headless", Some("javac")),
    ("dwz", Some("dwz")),
    ("elfutils", Some("eu-stack")),
    ("gcc-aarch64-linux-gnu", Some("aarch64-linux-gnu-gcc")),
    ("gdb", Some("gdb")),
    ("golang-go", Some("go")),
    ("libapache2-mod-php8.2", None),
    ("libc6-dbg", None),
    ("libc6-dev-arm64-cross", None),
    ("libfcgi-bin", Some("cgi-fcgi")),
    ("libjemalloc2", None),
    ("libmimalloc2.0", None),
    ("libtcmalloc-minimal4", None),
    ("linux-perf", Some("perf")),
    ("lld", Some("ld.lld")),
    ("lua5.4", Some("lua5.4")),
    ("luajit", Some("luajit")),
    ("mold", Some("mold")),
    ("iproute2", Some("ip")),
    ("musl-tools", Some("musl-gcc")),
    ("nodejs", Some("node")),
    ("openssl", Some("openssl")),
    ("php-twig", None),
    ("php8.2-cli", None),
    ("php-excimer", None),
    ("php8.2-fpm", None),
    ("php8.2-mbstring", None),
    ("prometheus", Some("prometheus")),
    ("python3.11-dev", None),
    ("redis-server", Some("redis-server")),
    ("redis-tools", Some("redis-benchmark")),
    ("ruby", None),
    ("socat", Some("socat")),
    ("strace", Some("strace")),
    ("sudo", Some("sudo")),
    ("tcl", Some("tclsh")),
    ("tmux", Some("tmux")),
    ("xz-utils", Some("xz")),
    ("zip", Some("zip")),
];

/// What the tests still see under sudo. rustup's variables let them find the compiler.
const KEPT_VARIABLES: &str = "CI,FP_PROFILE_BIN,FP_PROFILE_FULL,FP_PROFILE_NODE,FP_PROFILE_PYTHON,\
    FP_PROFILE_OTHER_PYTHONS,FP_PROFILE_PACKAGES,FP_PROFILE_RUNTIMES,\
    RUST_BACKTRACE,RUST_TEST_THREADS,RUSTUP_HOME,RUSTUP_TOOLCHAIN";

const END_TO_END: &[&str] = &["-p", "fp-profile-tests"];
const SOAK: &str = "service::soak::";
/// In a full run each of these takes ten minutes, and prints figures.
const LONG_RUNS: [&str; 2] = ["::a_forked_worker_keeps_its_samples", "::among_all_of_them"];
/// Not for all tests: some child leaves our pipe non-blocking, and so much output then fails the run.
const SHOW_FIGURES: &str = "--show-output";
/// What a default run asks of its guest: that each eBPF program loads, and one test of each kind of target.
const IN_GUEST: &[&str] = &[
    "cgroups::of_two_busy",
    "chain::",
    "held_files::known",
    "memory::blocks",
    "namespaces::the_host_sees",
    "overlay::",
    "python::",
    "repair::",
    "runtimes::the_walkers",
    "waiting::each_wait",
    "whole_host::early_and_late",
];

/// Runs the checks. The slow tests go on after a failure, so that one run shows all.
pub fn run(full: bool) -> Result<()> {
    apt::install(PACKAGES)?;
    if full {
        apt::install(&[("firefox-esr", Some("firefox-esr"))])?;
    }
    let python = python::install()?;
    lint(&host::shell()?, &python)?;
    ebpf::check()?;
    web::check()?;
    web::test()?;
    let others = if full { python::install_others()? } else { Vec::new() };
    let packages = full.then(|| package::build(&Arch::buildable())).transpose()?;
    let tests = Tests { agent: agent::build()?, python, others, packages, full };
    tests.run(&["--workspace", "--exclude", "fp-profile-tests"], &[])?;
    let skipped = LONG_RUNS.into_iter().chain([SOAK]).flat_map(|name| ["--skip", name]);
    let mut results = vec![tests.run(END_TO_END, &Vec::from_iter(skipped))];
    if full {
        results.push(tests.run(END_TO_END, &[&LONG_RUNS[..], &[SHOW_FIGURES]].concat()));
    }
    // The soak is mostly idle, and no guest depends on the clock.
    std::thread::scope(|scope| {
        let soak = full.then(|| scope.spawn(|| tests.run(END_TO_END, &[SOAK, SHOW_FIGURES])));
        let (guests, filters) =
            if full { (Guest::ALL, &[][..]) } else { (&[Guest::Linux6_1][..], IN_GUEST) };
        let filters = Vec::from_iter(filters.iter().map(|&it| it.to_owned()));
        results.push(vm::run(guests, &filters, vm::TIMEOUT));
        results.extend(soak.map(|it| it.join().map_err(|_| anyhow!("the soak has panicked"))?));
    });
    let failures =
        Vec::from_iter(results.into_iter().filter_map(Result::err).map(|it| format!("{it:#}")));
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    eprintln!("All checks passed.");
    Ok(())
}

fn lint(sh: &Shell, python: &Path) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "{python} -m ruff check --no-cache").run()?;
    cmd!(sh, "{python} -m ruff format --no-cache --check").run()?;
    let unformatted = cmd!(sh, "gofmt -l tests").read()?;
    ensure!(unformatted.is_empty(), "run `gofmt -w` on {unformatted}");
    web::lint()?;
    cmd!(sh, "cargo clippy --workspace --all-targets --features fp-profile-tests/guest")
        .args(["--features", "fp-profile-fuzz/libfuzzer"])
        .args(["--features", "fp-profile-replay/record"])
        .args(["--", "-D", "warnings"])
        .run()?;
    ebpf::clippy()
}

struct Tests {
    agent: PathBuf,
    python: PathBuf,
    others: Vec<PathBuf>,
    packages: Option<PathBuf>,
    full: bool,
}

impl Tests {
    fn run(&self, packages: &[&str], filters: &[&str]) -> Result<()> {
        let (sh, runner) = (host::shell()?, sudo_runner()?);
        sh.set_var("FP_PROFILE_BIN", &self.agent);
        sh.set_var("FP_PROFILE_NODE", node::install()?);
        sh.set_var("FP_PROFILE_PYTHON", &self.python);
        if self.full {
            sh.set_var("FP_PROFILE_FULL", "1");
            sh.set_var("FP_PROFILE_OTHER_PYTHONS", env::join_paths(&self.others)?);
            let programs = runtimes::install_all()?
                .into_iter()
                .chain(peers::install()?)
                .chain(php::install_others()?);
            let programs =
                programs.chain([runtimes::install(runtimes::DOTNET)?, python::install_servers()?]);
            sh.set_var("FP_PROFILE_RUNTIMES", env::join_paths(programs)?);
        }
        self.packages.iter().for_each(|folder| sh.set_var("FP_PROFILE_PACKAGES", folder));
        // They profile CPU-bound programs, which would starve each other.
        sh.set_var("RUST_TEST_THREADS", "1");
        let full = self.full.then_some("--include-ignored");
        Ok(cmd!(
            sh,
            "cargo test {runner...} --no-fail-fast {packages...} -- {full...} {filters...}"
        )
        .run()?)
    }
}

/// Cargo options that run the tests as root, while the build stays the user's.
fn sudo_runner() -> Result<Option<String>> {
    if host::is_root() {
        return Ok(None);
    }
    // sudo replaces PATH even when told to keep it.
    let path = format!("PATH={}", env::var("PATH")?);
    let runner = ["sudo", &format!("--preserve-env={KEPT_VARIABLES}"), "env", &path];
    Ok(Some(format!("--config=target.'cfg(all())'.runner={}", serde_json::to_string(&runner)?)))
}
