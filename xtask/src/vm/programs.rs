//! Builds the programs that run in a guest.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use crate::arch::Arch;
use crate::{agent, chain, host};

const LIBRARIES: [&str; 3] = ["libc.so.6", "libm.so.6", "libgcc_s.so.1"];

/// Returns a folder to lay over the guest's root.
pub fn build(arch: Arch, work: &Path) -> Result<PathBuf> {
    let sh = host::shell()?;
    let root = work.join(arch.debian());
    sh.remove_path(&root)?;

    let (agent, tests) = match arch {
        Arch::Amd64 => build_native()?,
        Arch::Arm64 => build_arm64()?,
    };
    let bin = sh.create_dir(root.join("usr/bin"))?;
    sh.copy_file(agent, bin.join("fp-profile"))?;
    sh.copy_file(tests, bin.join("guest-tests"))?;

    let cc = format!("{}-gcc", arch.triplet());
    build_workloads(arch, &cc, &root.join("workloads"))?;

    // The programs were linked against the host's C library, which may be newer than the guest's.
    let lib = sh.create_dir(root.join("usr/lib").join(arch.triplet()))?;
    for name in LIBRARIES.into_iter().chain([arch.loader()]) {
        sh.copy_file(cmd!(sh, "{cc} -print-file-name={name}").read()?, lib.join(name))?;
    }
    Ok(root)
}

fn build_workloads(arch: Arch, cc: &str, folder: &Path) -> Result<()> {
    let sh = host::shell()?;
    let compile = |source: &str, output: &str, flags: &[&str]| {
        let output = folder.join(output);
        cmd!(sh, "{cc} -O2 -pthread {flags...} tests/workloads/{source} -o {output}")
            .args(["-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer"])
            .quiet()
            .run()
    };
    chain::build(cc, &folder.join("keeps"), chain::KEEPS, &[])?;
    chain::build(cc, &folder.join("skips"), chain::SKIPS, &[])?;
    chain::build(cc, &folder.join("truncates"), chain::TRUNCATES, &[])?;
    compile("shapes.c", "keeps/shapes", &[])?;
    if arch == Arch::Arm64 {
        chain::build(cc, &folder.join("signed"), chain::KEEPS, &["-mbranch-protection=standard"])?;
        // With `leaf`, even a frameless function has a signed return address in x30.
        compile("shapes.c", "signed/shapes", &["-mbranch-protection=pac-ret+leaf"])?;
    }
    compile("borrowed.c", "borrowed", &[])?;
    compile("leak.c", "leak", &[])?;
    compile("waits.c", "waits", &[])?;
    compile("wakers.c", "wakers", &[])?;
    sh.copy_file("tests/workloads/waits.py", folder)?;
    for (source, name) in [("goroutine", "goroutine"), ("parked", "parked"), ("leak", "leak_in_go")]
    {
        cmd!(sh, "go build '-ldflags=-s -w' -o {folder}/{name} tests/workloads/{source}.go")
            .env("GOARCH", arch.debian())
            .quiet()
            .run()?;
    }
    compile("in_bpf.c", "in_bpf", &[])?;
    // At fixed addresses, so that taking one for the other gives a wrong name, not a missing one.
    compile("alpha_beta.c", "alpha", &["-no-pie", "-DSPIN=in_alpha"])?;
    compile("alpha_beta.c", "beta", &["-no-pie", "-DSPIN=in_beta"])?;
    Ok(())
}

const GUEST_TESTS: &[&str] =
    &["test", "--no-run", "-p", "fp-profile-tests", "--test", "guest", "--features", "guest"];

fn build_native() -> Result<(PathBuf, PathBuf)> {
    let sh = host::shell()?;
    Ok((agent::build()?, agent::executable(cmd!(sh, "cargo {GUEST_TESTS...}"), "guest")?))
}

fn build_arm64() -> Result<(PathBuf, PathBuf)> {
    let (sh, options) = agent::static_build(Arch::Arm64)?;
    let tests = cmd!(sh, "cargo {GUEST_TESTS...} {options...}");
    Ok((agent::build_static(Arch::Arm64)?, agent::executable(tests, "guest")?))
}
