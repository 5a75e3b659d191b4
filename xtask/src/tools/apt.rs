//! System packages on Debian and Ubuntu.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::host;

/// A package's name, and a command that makes it unnecessary when already on `PATH`.
pub type Package = (&'static str, Option<&'static str>);

/// Installs those of `packages` that are missing, without starting any service.
pub fn install(packages: &[Package]) -> Result<()> {
    let sh = host::shell()?;
    let missing: Vec<_> = packages
        .iter()
        .filter(|(name, command)| command.and_then(host::which).is_none() && !installed(&sh, name))
        .map(|(name, _)| *name)
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    ensure!(host::which("apt-get").is_some(), "install your system's equivalents of: {names}");
    // One unreachable third-party source fails the update, though the install may still work.
    host::as_root(&sh, "apt-get")?.args(["update", "-qq"]).ignore_status().run()?;
    host::as_root(&sh, "sh")?
        .arg(host::root().join("xtask/scripts/apt-install.sh"))
        .args(&missing)
        .run()
        .with_context(|| format!("cannot install {names}"))
}

fn installed(sh: &Shell, name: &str) -> bool {
    let format = "${db:Status-Status}\n";
    let status = cmd!(sh, "dpkg-query -W -f {format} {name}").ignore_stderr().read();
    status.is_ok_and(|status| status.lines().any(|line| line == "installed"))
}
