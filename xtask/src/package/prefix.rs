//! What goes under `/usr` or `/usr/local`. Every package takes its files from here.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use super::VERSION;
use crate::arch::Arch;
use crate::{agent, host, web};

pub const BINARY: &str = "bin/fp-profile";
pub const DOC: &str = "share/doc/fp-profile";
/// The licence files in [`DOC`].
pub const LICENCES: [&str; 4] =
    ["LICENSE-APACHE", "LICENSE-MIT", "LICENSE-GPL-2.0", "THIRD-PARTY-LICENSES"];
const CARGO_ABOUT: &str = "0.9.3";
const GLIBC_LICENCE: &str = "/usr/share/common-licenses/LGPL-2.1";

/// Makes a folder in `work` for each architecture.
pub fn fill(sh: &Shell, arches: &[Arch], work: &Path) -> Result<Vec<(Arch, PathBuf)>> {
    let common = work.join("common");
    fill_common(sh, &common)?;
    let fill = |&arch: &Arch| {
        let prefix = work.join(format!("fp-profile-{VERSION}-{}", arch.machine()));
        cmd!(sh, "cp -r {common} {prefix}").quiet().run()?;
        let (built, triplet) = (agent::build_static(arch)?, arch.triplet());
        sh.create_dir(prefix.join("bin"))?;
        cmd!(sh, "{triplet}-strip --strip-debug {built} -o {prefix}/{BINARY}").quiet().run()?;
        cmd!(sh, "chmod -R u=rwX,go=rX {prefix}").quiet().run()?;
        Ok((arch, prefix))
    };
    arches.iter().map(fill).collect()
}

fn fill_common(sh: &Shell, prefix: &Path) -> Result<()> {
    let binary = agent::build_static(Arch::of_host())?;
    for (what, place) in [
        ("man", "share/man/man1/fp-profile.1"),
        ("bash", "share/bash-completion/completions/fp-profile"),
        ("zsh", "share/zsh/vendor-completions/_fp-profile"),
        ("fish", "share/fish/vendor_completions.d/fp-profile.fish"),
    ] {
        sh.write_file(prefix.join(place), cmd!(sh, "{binary} generate {what}").output()?.stdout)?;
    }
    cmd!(sh, "gzip -9n {prefix}/share/man/man1/fp-profile.1").quiet().run()?;

    for (source, place) in [
        ("packaging/fp-profile.service", "lib/systemd/system/fp-profile.service"),
        ("packaging/config.toml", "share/fp-profile/config.toml"),
        ("packaging/daemonset.yaml", "share/fp-profile/daemonset.yaml"),
        ("packaging/sysusers.conf", "lib/sysusers.d/fp-profile.conf"),
    ] {
        sh.write_file(prefix.join(place), sh.read_file(source)?)?;
    }
    let doc = prefix.join(DOC);
    sh.write_file(doc.join("THIRD-PARTY-LICENSES"), third_party_licences(sh)?)?;
    let licences = ["LICENSE-APACHE", "LICENSE-MIT", "profiler-ebpf/LICENSE-GPL-2.0"];
    Ok(cmd!(sh, "cp -r README.md SECURITY.md docs packaging/config.toml {licences...} {doc}")
        .quiet()
        .run()?)
}

/// Fails if a crate's licence is not among those that `packaging/about.toml` accepts.
fn third_party_licences(sh: &Shell) -> Result<String> {
    let tool = host::cached("cargo-about", CARGO_ABOUT, |folder| {
        // Even optimized, it takes minutes to recognize the texts.
        let options = "--debug --config profile.dev.opt-level=1 --locked --features cli".split(' ');
        Ok(cmd!(sh, "cargo install cargo-about@{CARGO_ABOUT} {options...} --root {folder}")
            .run()?)
    })?;
    let inputs =
        ["Cargo.lock", "profiler/Cargo.toml", "packaging/about.toml", "packaging/about.hbs"];
    let digest = cmd!(sh, "sha256sum {inputs...}").read()?;
    let listed = host::cached("licences", &digest, |folder| {
        cmd!(sh, "cargo fetch --locked").run()?;
        let crates =
            cmd!(sh, "{tool}/bin/cargo-about generate --frozen --fail -m profiler/Cargo.toml")
                .args(["--config", "packaging/about.toml", "packaging/about.hbs"])
                .read()?;
        Ok(sh.write_file(folder.join("crates"), crates)?)
    })?;
    let crates = sh.read_file(listed.join("crates"))?;
    Ok(format!(
        "{crates}\n========{}\n======== glibc\n\n{}",
        web::licences()?,
        sh.read_file(GLIBC_LICENCE)?
    ))
}
