//! Builds the kernel program into the objects that the agent embeds.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::host;
use crate::tools::rust;

/// Each committed object, after the feature that makes it.
const OBJECTS: [(&str, &str); 2] = [
    ("bpf", "profiler/src/sampler/profiler.bpf.o"),
    ("allocations", "profiler/src/sampler/allocations.bpf.o"),
];
const TARGET: &str = "bpfel-unknown-none";

/// aya insists on an architecture, but the program picks its register layout when it is loaded,
/// so this one object serves arm64 too.
const RUSTFLAGS: [&str; 2] = [r#"--cfg=bpf_target_arch="x86_64""#, "-Clink-arg=--btf"];

/// Rebuilds the committed objects.
pub fn update() -> Result<()> {
    let sh = linker_shell()?;
    for (feature, path) in OBJECTS {
        let object = sh.read_binary_file(build(&sh, feature)?)?;
        // Rewriting the same bytes would make cargo rebuild the agent.
        if sh.read_binary_file(path).ok().as_ref() != Some(&object) {
            sh.write_file(path, &object)?;
        }
        eprintln!("{path}: {} bytes", object.len());
    }
    Ok(())
}

/// Fails unless the committed objects have the code and the data that the source builds to.
pub fn check() -> Result<()> {
    let sh = linker_shell()?;
    // LLVM orders some of BTF's types by their addresses in its own heap, so two builds can differ there.
    let without_btf = |object: &Path| {
        cmd!(sh, "llvm-objcopy -R .BTF -R .BTF.ext {object} -").output().map(|it| it.stdout)
    };
    for (feature, path) in OBJECTS {
        ensure!(
            without_btf(Path::new(path))? == without_btf(&build(&sh, feature)?)?,
            "{path} is stale: run `cargo xtask build-ebpf`"
        );
    }
    Ok(())
}

/// Runs clippy on the kernel program, which host builds leave out.
pub fn clippy() -> Result<()> {
    let sh = rust::build_std_shell()?;
    let lint = |(feature, _)| cargo(&sh, "clippy", feature).args(["--", "-D", "warnings"]).run();
    Ok(OBJECTS.into_iter().try_for_each(lint)?)
}

fn linker_shell() -> Result<Shell> {
    let sh = rust::build_std_shell()?;
    rust::add_bpf_linker(&sh)?;
    Ok(sh)
}

fn build(sh: &Shell, feature: &str) -> Result<PathBuf> {
    cargo(sh, "build", feature).run()?;
    let linked = host::target_dir().join("ebpf").join(TARGET).join("ebpf/profiler-ebpf");
    let stripped = linked.with_extension("o");
    // DWARF is only there for the linker to make BTF from.
    cmd!(sh, "llvm-objcopy --strip-debug {linked} {stripped}").quiet().run()?;
    Ok(stripped)
}

fn cargo<'a>(sh: &'a Shell, verb: &str, feature: &str) -> Cmd<'a> {
    cmd!(sh, "cargo {verb} -p profiler-ebpf --features {feature} --profile ebpf --target {TARGET}")
        .args(["-Z", "build-std=core", "--target-dir"])
        .arg(host::target_dir().join("ebpf"))
        .env("CARGO_ENCODED_RUSTFLAGS", RUSTFLAGS.join("\x1f"))
        .env("CARGO_INCREMENTAL", "0")
        .env("RUSTC_WRAPPER", host::root().join("xtask/scripts/reproducible-rustc.sh"))
}
