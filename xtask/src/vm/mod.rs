//! Runs the guest tests on other kernels and architectures, under emulation.

mod arm64_runtimes;
pub mod debian;
mod guest;
mod initramfs;
mod kernel;
mod mirror;
mod programs;
mod qemu;
mod runtimes;
mod verdict;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub use self::guest::Guest;
use self::kernel::Kernel;
use crate::arch::Arch;
use crate::host;
use crate::tools::apt;

/// How long a guest may take from power-on to power-off.
pub const TIMEOUT: Duration = Duration::from_secs(900);

/// Puts the emulator, and each guest's kernel and Debian packages, in the cache.
pub fn fetch(guests: &[Guest]) -> Result<()> {
    ensure!(ARCH == "x86_64", "the guests need an x86-64 host");
    apt::install(&[("cpio", Some("cpio")), ("xz-utils", Some("xz"))])?;
    qemu::install()?;
    for &guest in guests {
        Kernel::fetch(guest)?;
        initramfs::userland(guest)?;
    }
    Ok(())
}

/// Boots each guest in turn, and fails unless all pass.
pub fn run(guests: &[Guest], test_args: &[String], timeout: Duration) -> Result<()> {
    fetch(guests)?;
    apt::install(&[("build-essential", Some("gcc")), ("golang-go", Some("go"))])?;
    let work = host::target_dir().join("vm");
    fs::create_dir_all(&work)?;

    let mut built = HashMap::new();
    let mut report = Vec::new();
    let mut passed = true;
    for &guest in guests {
        // Other runs may boot other guests meanwhile, but they share the programs' folder.
        let _running = host::lock(&work.join(format!("{guest}.lock")))?;
        let building = host::lock(&work.join("lock"))?;
        let programs = match built.entry(guest.arch()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(programs::build(guest.arch(), &work)?),
        };
        let kernel = Kernel::fetch(guest)?;
        let initramfs = initramfs::assemble(guest, &kernel, programs, None, test_args, &work)?;
        drop(building);
        let qemu = qemu::command(guest, &kernel, &initramfs)?;
        eprintln!("Booting guest {guest}");
        let start = Instant::now();
        let verdict = verdict::watch(qemu, timeout, &work.join(format!("{guest}.log")));
        passed &= verdict.is_ok();
        let verdict = verdict.map_or_else(|why| format!("FAILED: {why:#}"), |()| "passed".into());
        report.push(format!("guest {guest}: {verdict} ({} s)", start.elapsed().as_secs()));
    }
    eprintln!("{}", report.join("\n"));
    ensure!(passed, "a guest failed; the consoles are saved in {}", work.display());
    Ok(())
}

/// Runs `script` in a guest, with `files` laid over its root. Returns the file that has what the
/// script wrote to descriptor 3.
pub fn run_script(guest: Guest, files: &Path, script: &str, timeout: Duration) -> Result<PathBuf> {
    let sh = host::shell()?;
    fetch(&[guest])?;
    let work = sh.create_dir(host::target_dir().join("vm"))?;
    let _running = host::lock(&work.join(format!("{guest}.lock")))?;
    let building = host::lock(&work.join("lock"))?;
    let (programs, kernel) = (programs::build(guest.arch(), &work)?, Kernel::fetch(guest)?);
    let port = if guest.arch() == Arch::Arm64 { "ttyAMA1" } else { "ttyS1" };
    // The script takes the place of the tests, and its descriptor is the second serial port.
    let script =
        format!("#!/bin/sh -e\nexec 3>/dev/{port}\nstty raw <&3\n{script}\nstty sane <&3\n");
    sh.write_file(programs.join("usr/bin/guest-tests"), script)?;
    let initramfs = initramfs::assemble(guest, &kernel, &programs, Some(files), &[], &work)?;
    drop(building);
    let (mut qemu, output) = (qemu::command(guest, &kernel, &initramfs)?, work.join("output"));
    qemu.arg("-serial").arg(format!("file:{}", output.display()));
    verdict::watch(qemu, timeout, &work.join(format!("{guest}.log")))?;
    Ok(output)
}
