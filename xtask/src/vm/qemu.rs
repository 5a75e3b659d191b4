//! The emulator and its command line.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::debian::Archive;
use super::guest::Guest;
use super::kernel::Kernel;
use crate::arch::Arch;
use crate::host;

const SUITE: &str = "trixie";
const PACKAGES: &[&str] = &["qemu-system-x86", "qemu-system-arm"];

/// Returns the folder that the emulator's packages are unpacked in.
pub fn install() -> Result<PathBuf> {
    host::cached("qemu", &format!("{SUITE} {}", PACKAGES.join(" ")), |root| {
        Archive::open(SUITE, Arch::Amd64)?.unpack_with_dependencies(PACKAGES, root)
    })
}

/// A command that boots the guest, with its console on standard output.
pub fn command(guest: Guest, kernel: &Kernel, initramfs: &Path) -> Result<Command> {
    let root = install()?;
    let (program, machine, cpu, console) = match guest.arch() {
        Arch::Amd64 => ("qemu-system-x86_64", "q35", "Nehalem", "ttyS0"),
        // The architected signing algorithm is many times slower to emulate.
        Arch::Arm64 => {
            ("qemu-system-aarch64", "virt", "max,pauth-impdef=on,sve=off,pmu=off", "ttyAMA0")
        }
    };

    // With its own loader and libraries, QEMU does not depend on the host's release.
    let lib = root.join("usr/lib").join(Arch::Amd64.triplet());
    let mut qemu = Command::new(lib.join(Arch::Amd64.loader()));
    qemu.arg("--library-path").arg(&lib).arg(root.join("usr/bin").join(program));
    qemu.env("QEMU_MODULE_DIR", lib.join("qemu"));
    for firmware in ["usr/share/qemu", "usr/share/seabios"] {
        qemu.arg("-L").arg(root.join(firmware));
    }
    qemu.args([
        "-accel",
        "tcg",
        "-machine",
        machine,
        "-cpu",
        cpu,
        "-smp",
        "2",
        "-m",
        guest.memory(),
    ]);
    qemu.args(["-nodefaults", "-no-user-config", "-nic", "none", "-display", "none"]);
    qemu.args(["-serial", "stdio", "-no-reboot"]);
    qemu.arg("-kernel").arg(&kernel.image).arg("-initrd").arg(initramfs);
    // An oops becomes a panic, and a panic ends QEMU at once.
    let options = format!("console={console} quiet oops=panic panic=-1 fp_profile_guest={guest}");
    // Page-table isolation would empty the emulator's address cache on every system call.
    qemu.args(["-append", &format!("{options} mitigations=off")]);
    Ok(qemu)
}
