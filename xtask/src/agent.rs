//! Builds the binary that users run.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

use crate::arch::Arch;
use crate::host;
use crate::tools::{apt, rust};

/// `$FP_PROFILE_BIN`, or else builds the release `fp-profile` for this machine.
pub fn build() -> Result<PathBuf> {
    if let Some(given) = std::env::var_os("FP_PROFILE_BIN") {
        return Ok(std::path::absolute(given)?);
    }
    let sh = host::shell()?;
    executable(cmd!(sh, "cargo build --release -p fp-profile"), "fp-profile")
}

/// Builds the `fp-profile` that is packaged, which needs no library.
pub fn build_static(arch: Arch) -> Result<PathBuf> {
    let (sh, options) = static_build(arch)?;
    executable(cmd!(sh, "cargo build --locked -p fp-profile {options...}"), "fp-profile")
}

/// A shell, and the options for its cargo, that build static programs.
pub fn static_build(arch: Arch) -> Result<(Shell, Vec<String>)> {
    ensure!(Arch::buildable().contains(&arch), "build for {} on such a machine", arch.debian());
    // Naming the target keeps RUSTFLAGS away from build scripts and macros.
    let mut options =
        vec!["--release".into(), format!("--target={}-unknown-linux-gnu", arch.machine())];
    let sh = if arch == Arch::of_host() {
        host::shell()?
    } else {
        options.push("-Zbuild-std".into());
        arm64_shell()?
    };
    sh.set_var("RUSTFLAGS", "-Ctarget-feature=+crt-static");
    Ok((sh, options))
}

fn arm64_shell() -> Result<Shell> {
    apt::install(&[
        ("gcc-aarch64-linux-gnu", Some("aarch64-linux-gnu-gcc")),
        ("libc6-dev-arm64-cross", None),
    ])?;
    // Building the standard library works even where rustup cannot add a target.
    let sh = rust::build_std_shell()?;
    sh.set_var("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc");
    sh.set_var("CC_aarch64_unknown_linux_gnu", "aarch64-linux-gnu-gcc");
    // RUSTC_BOOTSTRAP would invalidate the host's build scripts in a shared folder.
    sh.set_var("CARGO_TARGET_DIR", host::target_dir().join("arm64"));
    Ok(sh)
}

/// Runs a cargo build, and returns where it put the executable of the target `name`.
pub fn executable(cargo: Cmd<'_>, name: &str) -> Result<PathBuf> {
    eprintln!("$ {cargo}");
    cargo
        .arg("--message-format=json-render-diagnostics")
        .read()?
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("cargo built no executable named {name}"))
}
