//! Packages one static binary for each architecture.

mod deb;
mod image;
mod prefix;
mod wheel;

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

pub use self::deb::released as released_deb;
use crate::arch::Arch;
use crate::host;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Makes a tarball and a wheel for each architecture, one image for all, and a `.deb` for this
/// machine's. Returns their folder.
pub fn build(arches: &[Arch]) -> Result<PathBuf> {
    let (sh, folder) = (host::shell()?, host::target_dir().join("package"));
    let work = sh.create_temp_dir()?;
    let prefixes = prefix::fill(&sh, arches, work.path())?;
    sh.remove_path(&folder)?;
    sh.create_dir(&folder)?;
    for (arch, prefix) in &prefixes {
        tarball(&sh, prefix, &folder)?;
        wheel::build(&sh, *arch, prefix, &folder)?;
        if *arch == Arch::of_host() {
            deb::build(
                &sh,
                prefix,
                &folder.join(format!("fp-profile_{VERSION}_{}.deb", arch.debian())),
            )?;
        }
    }
    image::build(&sh, &prefixes, &folder.join(format!("fp-profile-{VERSION}.oci.tar")))?;
    sh.read_dir(&folder)?.iter().for_each(|path| eprintln!("Wrote {}", path.display()));
    Ok(folder)
}

/// Makes only the `.deb`.
pub fn build_deb(path: &Path) -> Result<()> {
    let sh = host::shell()?;
    let work = sh.create_temp_dir()?;
    let prefixes = prefix::fill(&sh, &[Arch::of_host()], work.path())?;
    prefixes.iter().try_for_each(|(_, prefix)| deb::build(&sh, prefix, path))
}

fn tarball(sh: &Shell, prefix: &Path, folder: &Path) -> Result<()> {
    let (parent, name) = (prefix.join(".."), prefix.file_name().unwrap_or_default());
    let options = "--owner=root:0 --group=root:0 --sort=name".split(' ');
    Ok(cmd!(sh, "tar -czf {folder}/{name}.tar.gz -C {parent} {options...} {name}").quiet().run()?)
}
