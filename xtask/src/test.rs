//! Every check, cheapest first.

use std::env;
use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::tools::{apt, python};
use crate::vm::{self, Guest};
use crate::{agent, ebpf, host};

const PACKAGES: &[apt::Package] = &[
    ("build-essential", Some("g++")),
    ("chromium", Some("chromium")),
    ("clang", Some("clang")),
    ("curl", Some("curl")),
    ("debuginfod", Some("debuginfod")),
    ("default-jdk-headless", Some("javac")),
    ("elfutils", Some("eu-stack")),
    ("gcc-aarch64-linux-gnu", Some("aarch64-linux-gnu-gcc")),
    ("gdb", Some("gdb")),
    ("golang-go", Some("go")),
    ("libc6-dbg", None),
    ("libc6-dev-arm64-cross", None),
    ("linux-perf", Some("perf")),
    ("lld", Some("ld.lld")),
    ("mold", Some("mold")),
    ("musl-tools", Some("musl-gcc")),
    ("nodejs", Some("node")),
    ("openssl", Some("openssl")),
    ("prometheus", Some("prometheus")),
    ("python3.11-dev", None),
    ("redis-server", Some("redis-server")),
    ("redis-tools", Some("redis-benchmark")),
    ("socat", Some("socat")),
    ("sudo", Some("sudo")),
    ("xz-utils", Some("xz")),
    ("zip", Some("zip")),
];

/// What the tests still see under sudo. rustup's variables let them find the compiler.
const KEPT_VARIABLES: &str = "CI,FP_PROFILE_BIN,FP_PROFILE_FULL,FP_PROFILE_PYTHON,FP_PROFILE_OTHER_PYTHONS,\
    RUST_BACKTRACE,RUST_TEST_THREADS,RUSTUP_HOME,RUSTUP_TOOLCHAIN";

/// Runs the checks, and stops at the first that fails.
pub fn run(full: bool) -> Result<()> {
    apt::install(PACKAGES)?;
    let python = python::install()?;
    let sh = host::shell()?;
    lint(&sh, &python)?;
    ebpf::check()?;
    sh.set_var("FP_PROFILE_BIN", agent::build()?);
    sh.set_var("FP_PROFILE_PYTHON", python);
    host_tests(&sh, full)?;
    vm::run(if full { Guest::ALL } else { &[Guest::Linux6_1] }, &[], vm::TIMEOUT)?;
    eprintln!("All checks passed.");
    Ok(())
}

fn lint(sh: &Shell, python: &Path) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "{python} -m ruff check --no-cache").run()?;
    cmd!(sh, "{python} -m ruff format --no-cache --check").run()?;
    cmd!(sh, "cargo clippy --workspace --all-targets --features fp-profile-tests/guest")
        .args(["--features", "fp-profile-fuzz/libfuzzer"])
        .args(["--", "-D", "warnings"])
        .run()?;
    ebpf::clippy()
}

fn host_tests(sh: &Shell, full: bool) -> Result<()> {
    let runner = &sudo_runner()?;
    let ignored = full.then_some("--include-ignored");
    if full {
        sh.set_var("FP_PROFILE_FULL", "1");
        sh.set_var("FP_PROFILE_OTHER_PYTHONS", env::join_paths(python::install_others()?)?);
    }
    let test = |packages: &[&str]| {
        cmd!(sh, "cargo test {runner...} --no-fail-fast {packages...} -- {ignored...}")
    };
    test(&["--workspace", "--exclude", "fp-profile-tests"]).run()?;
    // These profile CPU-bound programs, which would starve each other.
    Ok(test(&["-p", "fp-profile-tests"]).env("RUST_TEST_THREADS", "1").run()?)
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
