//! The pinned compiler, its library source and the eBPF linker.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::{apt, conda};
use crate::host;

/// The eBPF object's bytes depend on the compiler, and bpf-linker must use the same LLVM as it.
const RUST: &str = "1.95.0";
const BPF_LINKER: &str = "0.13.0";
const LLVM_BIN: &str = "/usr/lib/llvm-22/bin";
const LLVM_PACKAGES: &[apt::Package] = &[
    ("llvm-22-dev", None),
    ("libpolly-22-dev", None),
    ("zlib1g-dev", None),
    ("libzstd-dev", None),
];
const LIBRARY: &str = "lib/rustlib/src/rust/library";

/// A shell whose cargo is the pinned one and accepts `-Z build-std`.
pub fn build_std_shell() -> Result<Shell> {
    let sh = host::shell()?;
    if cmd!(sh, "rustc --version").read()?.split(' ').nth(1) != Some(RUST) {
        cmd!(sh, "rustup toolchain install {RUST} --profile minimal -c clippy --no-self-update")
            .run()
            .with_context(|| format!("this step needs Rust {RUST}"))?;
        sh.set_var("RUSTUP_TOOLCHAIN", RUST);
    }
    sh.set_var("__CARGO_TESTS_ONLY_SRC_ROOT", library_source(&sh)?);
    sh.set_var("RUSTC_BOOTSTRAP", "1");
    Ok(sh)
}

fn library_source(sh: &Shell) -> Result<PathBuf> {
    let in_toolchain = Path::new(&cmd!(sh, "rustc --print sysroot").read()?).join(LIBRARY);
    let name = format!("rust-src-{RUST}");
    if !in_toolchain.exists() && !host::cache_dir()?.join(&name).exists() {
        // Where this fails, conda-forge has the same files.
        cmd!(sh, "rustup component add rust-src").ignore_stderr().run().ok();
    }
    if in_toolchain.exists() {
        return Ok(in_toolchain);
    }
    let spec = format!("rust-src={RUST}");
    Ok(host::cached(&name, "", |prefix| conda::create(prefix, &[&spec]))?.join(LIBRARY))
}

/// Puts `bpf-linker` and LLVM's tools on the shell's `PATH`.
pub fn add_bpf_linker(sh: &Shell) -> Result<()> {
    apt::install(LLVM_PACKAGES)?;
    let llvm = Path::new(LLVM_BIN);
    let prefix = host::cached(&format!("bpf-linker-{BPF_LINKER}"), "", |prefix| {
        let sh = host::shell()?;
        sh.set_var("PATH", host::path_with(&[llvm])?);
        let options = ["--locked", "--no-default-features", "--features", "llvm-22"];
        Ok(cmd!(sh, "cargo install bpf-linker@{BPF_LINKER} {options...} --root {prefix}").run()?)
    })?;
    sh.set_var("PATH", host::path_with(&[&prefix.join("bin"), llvm])?);
    Ok(())
}
