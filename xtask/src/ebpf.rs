//! Builds the kernel program into the object that the agent embeds.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::host;
use crate::tools::rust;

const OBJECT: &str = "profiler/src/sampler/profiler.bpf.o";
const TARGET: &str = "bpfel-unknown-none";

/// aya insists on an architecture, but the program picks its register layout when it is loaded,
/// so this one object serves arm64 too.
const RUSTFLAGS: [&str; 2] = [r#"--cfg=bpf_target_arch="x86_64""#, "-Clink-arg=--btf"];

/// Rebuilds the committed object.
pub fn update() -> Result<()> {
    let sh = linker_shell()?;
    let object = sh.read_binary_file(build(&sh)?)?;
    // Rewriting the same bytes would make cargo rebuild the agent.
    if sh.read_binary_file(OBJECT).ok().as_ref() != Some(&object) {
        sh.write_file(OBJECT, &object)?;
    }
    eprintln!("{OBJECT}: {} bytes", object.len());
    Ok(())
}

/// Fails unless the committed object has the code and the data that the source builds to.
pub fn check() -> Result<()> {
    let sh = linker_shell()?;
    // LLVM orders some of BTF's types by their addresses in its own heap, so two builds can differ there.
    let without_btf = |object: &Path| {
        cmd!(sh, "llvm-objcopy -R .BTF -R .BTF.ext {object} -").output().map(|it| it.stdout)
    };
    ensure!(
        without_btf(Path::new(OBJECT))? == without_btf(&build(&sh)?)?,
        "{OBJECT} is stale: run `cargo xtask build-ebpf`"
    );
    Ok(())
}

/// Runs clippy on the kernel program, which host builds leave out.
pub fn clippy() -> Result<()> {
    Ok(cargo(&rust::build_std_shell()?, "clippy").args(["--", "-D", "warnings"]).run()?)
}

fn linker_shell() -> Result<Shell> {
    let sh = rust::build_std_shell()?;
    rust::add_bpf_linker(&sh)?;
    Ok(sh)
}

fn build(sh: &Shell) -> Result<PathBuf> {
    cargo(sh, "build").run()?;
    let linked = host::target_dir().join("ebpf").join(TARGET).join("ebpf/profiler-ebpf");
    let stripped = linked.with_extension("o");
    // DWARF is only there for the linker to make BTF from.
    cmd!(sh, "llvm-objcopy --strip-debug {linked} {stripped}").quiet().run()?;
    Ok(stripped)
}

fn cargo<'a>(sh: &'a Shell, verb: &str) -> Cmd<'a> {
    cmd!(sh, "cargo {verb} -p profiler-ebpf --features bpf --profile ebpf --target {TARGET}")
        .args(["-Z", "build-std=core", "--target-dir"])
        .arg(host::target_dir().join("ebpf"))
        .env("CARGO_ENCODED_RUSTFLAGS", RUSTFLAGS.join("\x1f"))
        .env("CARGO_INCREMENTAL", "0")
        .env("RUSTC_WRAPPER", host::root().join("xtask/scripts/reproducible-rustc.sh"))
}
