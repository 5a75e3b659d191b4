//! Builds the chain workload, whose true stack is `main;caller;bridge;callee`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use crate::host;

/// Flags for a `bridge` that keeps the frame-pointer chain.
pub const KEEPS: &[&str] = &["-fno-omit-frame-pointer"];
/// Flags for a `bridge` that hides its caller.
pub const SKIPS: &[&str] = &["-fomit-frame-pointer"];
/// Flags for a `bridge` that ends the walk.
pub const TRUNCATES: &[&str] = &["-fomit-frame-pointer", "-DCLOBBER"];

/// Builds `libbridge.so` with `bridge` flags, then `chain` beside it. `both` applies to both.
pub fn build(cc: &str, folder: &Path, bridge: &[&str], both: &[&str]) -> Result<PathBuf> {
    let sh = host::shell()?;
    sh.create_dir(folder)?;
    let compile = |source: &str, output: &Path| {
        cmd!(sh, "{cc} -O2 -g {both...} tests/workloads/{source} -o {output}").quiet()
    };
    compile("bridge.c", &folder.join("libbridge.so"))
        .args(["-shared", "-fPIC"])
        .args(bridge)
        .run()?;
    let chain = folder.join("chain");
    compile("chain.c", &chain)
        .args(["-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer", "-L"])
        .arg(folder)
        .args(["-lbridge", "-Wl,-rpath,$ORIGIN"])
        .run()?;
    Ok(chain)
}
