//! Packs a guest's whole file system, which lives in its memory.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use super::debian::Archive;
use super::guest::Guest;
use super::kernel::Kernel;
use super::{arm64_runtimes, runtimes};
use crate::{host, package};

const SUITE: &str = "bookworm";
/// dash, because busybox's shell prefers its own `setpriv` and `unshare` to util-linux's.
const PACKAGES: &[&str] =
    &["bash", "busybox-static", "dash", "libcap2-bin", "python3.11-minimal", "util-linux"];
const SYSTEMD_PACKAGES: &[&str] =
    &["dbus", "dpkg", "init-system-helpers", "libc-bin", "perl-base", "systemd"];
const MIXED_HOST_PACKAGES: &[&str] =
    &["coreutils", "findutils", "gcc", "libc6-dev", "postgresql-15", "procps", "python3.11"];

/// Writes the archive that the guest boots from, and returns its path.
pub fn assemble(
    guest: Guest,
    kernel: &Kernel,
    programs: &Path,
    more_files: Option<&Path>,
    test_args: &[String],
    work: &Path,
) -> Result<PathBuf> {
    let sh = host::shell()?;
    kernel.modules.iter().try_for_each(|module| sh.copy_file(module, programs))?;
    let selection: &[&str] = match guest {
        // The other tests have run on its kernel in the 6.1 guest.
        Guest::Systemd if test_args.is_empty() => &["chain::", "systemd"],
        Guest::Systemd => &[],
        Guest::Runtimes if test_args.is_empty() => &["node_and_jvm::"],
        Guest::Runtimes => &["--skip=systemd", "--skip=known_calls::"],
        Guest::Arm64Runtimes if test_args.is_empty() => &["known_calls::"],
        Guest::Arm64Runtimes => &["--skip=systemd", "--skip=node_and_jvm::"],
        _ => &["--skip=systemd", "--skip=node_and_jvm::", "--skip=known_calls::"],
    };
    let arguments = test_args.iter().map(String::as_str).chain(selection.iter().copied());
    let lines: String = arguments.flat_map(|argument| [argument, "\n"]).collect();
    sh.write_file(programs.join("etc/test-arguments"), lines)?;

    // The kernel unpacks archives that follow each other, and later files replace earlier ones.
    let mut archive = sh.read_binary_file(userland(guest)?)?;
    archive.extend(pack(&host::root().join("xtask/guest"))?);
    archive.extend(pack(programs)?);
    archive.extend(more_files.map(pack).transpose()?.unwrap_or_default());
    if guest == Guest::Systemd {
        let folder = sh.create_dir(work.join("package"))?;
        package::build_deb(&folder.join("fp-profile.deb"))?;
        sh.copy_file(package::released_deb()?, &folder)?;
        archive.extend(pack(&folder)?);
    }
    if guest == Guest::Runtimes {
        let folder = sh.create_temp_dir()?;
        runtimes::copy_into(folder.path())?;
        archive.extend(pack(folder.path())?);
    }
    if guest == Guest::Arm64Runtimes {
        let folder = sh.create_temp_dir()?;
        arm64_runtimes::copy_programs_into(folder.path())?;
        archive.extend(pack(folder.path())?);
        archive.extend(pack(&arm64_runtimes::install()?)?);
    }
    let path = work.join(format!("{guest}.cpio"));
    sh.write_file(&path, archive)?;
    Ok(path)
}

/// Returns the archive of the guest's Debian packages.
pub fn userland(guest: Guest) -> Result<PathBuf> {
    let (name, packages) = match guest {
        Guest::Systemd => ("systemd", [PACKAGES, SYSTEMD_PACKAGES].concat()),
        Guest::MixedHost => ("mixed", [PACKAGES, MIXED_HOST_PACKAGES].concat()),
        _ => (guest.arch().debian(), PACKAGES.to_vec()),
    };
    let recipe = format!("{SUITE} {}", packages.join(" "));
    let folder = host::cached(&format!("userland-{name}"), &recipe, |folder| {
        let sh = host::shell()?;
        let tree = folder.join("tree");
        Archive::open(SUITE, guest.arch())?.unpack_with_dependencies(&packages, &tree)?;
        sh.write_file(folder.join("root.cpio"), pack(&tree)?)?;
        Ok(sh.remove_path(tree)?)
    })?;
    Ok(folder.join("root.cpio"))
}

fn pack(tree: &Path) -> Result<Vec<u8>> {
    let sh = host::shell()?;
    sh.change_dir(tree);
    let names = cmd!(sh, "find . -print0").output()?.stdout;
    let cpio = cmd!(sh, "cpio --create --null --format=newc --owner=0:0 --quiet");
    Ok(cpio.stdin(names).output()?.stdout)
}
