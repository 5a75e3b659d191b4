//! Runs cargo-fuzz on the targets of `profiler/src/fuzz`.

use anyhow::Result;
use xshell::cmd;

use crate::host;
use crate::tools::apt;

const CARGO_FUZZ: &str = "0.13.1";
/// The targets, as `profiler/src/fuzz/mod.rs` names them.
pub const TARGETS: [&str; 11] = [
    "elf", "go", "folded", "pprof", "text", "judge", "unwind", "python", "runtimes", "heaps",
    "scripts",
];

/// Fuzzes each target for `seconds`, and stops at the first finding.
pub fn run(targets: &[String], seconds: u32) -> Result<()> {
    apt::install(&[("build-essential", Some("g++"))])?;
    let sh = host::shell()?;
    let tool = host::cached("cargo-fuzz", CARGO_FUZZ, |folder| {
        Ok(cmd!(sh, "cargo install --debug cargo-fuzz@{CARGO_FUZZ} --root {folder}").run()?)
    })?;
    sh.set_var("PATH", host::path_with(&[&tool.join("bin")])?);
    let folder = host::target_dir().join("fuzz");
    for target in targets {
        let corpus = sh.create_dir(folder.join("corpus").join(target))?;
        // Safe Rust needs no sanitizer, and so no nightly compiler. Overflow checks are on.
        cmd!(sh, "cargo fuzz run fuzz --sanitizer none --features libfuzzer --codegen-units 16")
            .args(["--target-dir".as_ref(), folder.as_os_str(), corpus.as_os_str(), "--".as_ref()])
            .args([
                format!("-max_total_time={seconds}"),
                format!("-artifact_prefix={}/{target}-", folder.display()),
            ])
            .args(["-timeout=10", "-verbosity=0", "-print_final_stats=1"])
            .envs([("FUZZ_TARGET", target.as_ref()), ("FUZZ_CORPUS", corpus.as_os_str())])
            .run()?;
    }
    Ok(())
}
