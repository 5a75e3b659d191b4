//! Opens a page in the user's browser, and never as root.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{env, io};

use crate::sys::user::UserIds;

/// Returns whether a browser was started. Without a desktop, `xdg-open` would take over the terminal.
pub fn open(url: &str) -> io::Result<bool> {
    if ["DISPLAY", "WAYLAND_DISPLAY"]
        .iter()
        .all(|name| env::var_os(name).is_none_or(|it| it.is_empty()))
    {
        return Ok(false);
    }
    let mut command = Command::new("xdg-open");
    if rustix::process::geteuid().is_root() {
        let Some(user) = UserIds::of_sudo_caller() else { return Ok(false) };
        let Some(account) = user.account() else { return Ok(false) };
        // This also drops root's supplementary groups.
        command.uid(user.uid).gid(user.gid).env("HOME", &account.home);
        command.envs([("USER", &account.name), ("LOGNAME", &account.name)]);
        command.env("XDG_RUNTIME_DIR", format!("/run/user/{}", user.uid));
    }
    // In a group of its own, the browser outlives our Ctrl-C.
    command
        .arg(url)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command.spawn().map(|_| true)
}
