//! A command that we launch.

use std::ffi::OsString;
use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{self, Child};
use tokio::time::timeout;

use crate::host::limits::OriginalLimits;
use crate::sys::hold::{self, Hold};
use crate::sys::user::UserIds;
use crate::text::printable;

/// How long a command has to end after SIGTERM. It is never killed, as it may be saving its work.
const TERMINATION_GRACE: Duration = Duration::from_secs(2);

pub struct Command {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub user: Option<UserIds>,
    /// Set when our stdout carries a profile.
    pub stdout_to_stderr: bool,
    pub limits: OriginalLimits,
}

pub struct Launched {
    pub pid: u32,
    child: Child,
}

impl Command {
    /// With `holds`, the command's own code does not start until the [`Hold`] is dropped.
    pub fn launch(&self, holds: bool) -> Result<(Launched, Option<Hold>)> {
        let mut command = process::Command::new(&self.program);
        command.args(&self.arguments);
        if self.stdout_to_stderr {
            command.stdout(io::stderr());
        }
        self.prepare_child(&mut command, holds);
        let child = command.spawn().map_err(|error| self.explain(&error))?;
        let pid = child.id().unwrap_or_default();
        Ok((Launched { pid, child }, holds.then(|| Hold::after_loader(pid)).flatten()))
    }

    #[expect(unsafe_code, reason = "std cannot set supplementary groups or limits")]
    fn prepare_child(&self, command: &mut process::Command, holds: bool) {
        let account = self.user.and_then(UserIds::account);
        if let Some(account) = &account {
            command.env("HOME", &account.home);
            command.envs([("USER", &account.name), ("LOGNAME", &account.name)]);
        }
        let groups = account.map(|account| account.groups).unwrap_or_default();
        let (user, limits) = (self.user, self.limits);
        let before_exec = move || {
            limits.restore()?;
            // A set-user-id program keeps its rights only if the tracing has begun with ours.
            holds.then(hold::allow);
            // Capabilities given to us in place of root would be inherited.
            rustix::thread::clear_ambient_capability_set()?;
            user.map_or(Ok(()), |user| user.switch_to(&groups))
        };
        // SAFETY: between fork and exec the closure only makes system calls, and allocates nothing.
        unsafe { command.pre_exec(before_exec) };
    }

    fn explain(&self, error: &io::Error) -> anyhow::Error {
        let remedy = match error.kind() {
            io::ErrorKind::NotFound if self.program.as_encoded_bytes().contains(&b'/') => {
                "; check the path"
            }
            io::ErrorKind::NotFound => "; give its full path, as sudo resets PATH",
            io::ErrorKind::PermissionDenied if self.user.is_some() => {
                "; it runs as the user who called sudo, unless you pass --as-root"
            }
            io::ErrorKind::PermissionDenied => "; make sure that it is an executable file",
            _ => "",
        };
        anyhow!("cannot run `{}`: {error}{remedy}", printable(self.program.as_encoded_bytes()))
    }
}

impl Launched {
    pub async fn wait(&mut self) -> Option<ExitStatus> {
        self.child.wait().await.ok()
    }

    /// Sends SIGTERM unless the command ends within `grace`. None if it is still running afterwards.
    pub async fn end(&mut self, grace: Duration) -> Option<ExitStatus> {
        if let Ok(status) = timeout(grace, self.wait()).await {
            return status;
        }
        // The command has not been reaped, so the pid is still its own.
        kill_process(Pid::from_raw(self.pid as i32)?, Signal::TERM).ok()?;
        timeout(TERMINATION_GRACE, self.wait()).await.ok()?
    }
}
