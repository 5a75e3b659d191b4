//! Finds a Debian mirror in the host's own configuration.

use std::env;

use anyhow::{Context, Result};
use xshell::cmd;

use crate::host;
use crate::tools::apt;

const OVERRIDE: &str = "FP_PROFILE_DEBIAN_MIRROR";

/// The address of the archive that has `suite`.
pub fn for_suite(suite: &str) -> Result<String> {
    let (label, suffix) = if suite.ends_with("-security") {
        ("Debian-Security", "-security")
    } else {
        ("Debian", "")
    };
    let main = match (env::var(OVERRIDE), configured(label)?) {
        (Ok(mirror), _) => mirror,
        (_, Some(mirror)) => return Ok(mirror),
        _ => debootstrap_default()?,
    };
    Ok(format!("{}{suffix}", main.trim_end_matches('/')))
}

fn configured(label: &str) -> Result<Option<String>> {
    let sh = host::shell()?;
    let filter = format!("Label: {label}");
    let mirrors = cmd!(sh, "apt-get indextargets --format '$(REPO_URI)' {filter}").read()?;
    Ok(mirrors.lines().next().map(String::from))
}

/// Ubuntu has no Debian source, but its debootstrap knows one.
fn debootstrap_default() -> Result<String> {
    apt::install(&[("debootstrap", None)])?;
    let script = host::shell()?.read_file("/usr/sbin/debootstrap")?;
    let mirror = script.lines().find_map(|line| line.strip_prefix("DEF_MIRROR="));
    Ok(mirror.with_context(|| format!("set {OVERRIDE}"))?.trim_matches('"').into())
}
