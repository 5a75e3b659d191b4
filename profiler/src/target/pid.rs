//! A process that was running before we were.

use std::io;
use std::task::{Context, Poll};

use anyhow::{Context as _, Result, bail};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::sys::fd_watcher::FdWatcher;
use crate::sys::procfs::{self, Status};

pub struct RunningProcess {
    pub pid: u32,
    /// A pidfd, which stays with this process even if its pid is reused.
    exit: FdWatcher,
}

impl RunningProcess {
    pub fn open(pid: u32) -> Result<Self> {
        check_process(pid)?;
        let id = Pid::from_raw(pid as i32).context("pid 0 is not a process")?;
        let handle = pidfd_open(id, PidfdFlags::empty()).with_context(|| format!("pid {pid}"))?;
        Ok(Self { pid, exit: FdWatcher::watch(&handle)? })
    }

    pub fn poll_exit(&self, context: &mut Context<'_>) -> Poll<()> {
        self.exit.poll(context)
    }
}

/// Fails unless `pid` is a process whose mappings we may read.
pub fn check_process(pid: u32) -> Result<()> {
    match Status::of(pid).and_then(|status| status.process()) {
        None => {
            bail!("no such process: pid {pid}; find the right one with `pgrep NAME` or `ps ax`")
        }
        Some(process) if process != pid => {
            bail!("{pid} is a thread of process {process}; use --pid {process}")
        }
        Some(_) => {}
    }
    if procfs::address_space(pid)
        .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    {
        bail!(
            "no permission to read the mappings of pid {pid}; run with sudo, or with CAP_SYS_PTRACE"
        );
    }
    Ok(())
}
