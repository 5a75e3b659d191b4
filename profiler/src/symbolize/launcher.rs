//! A small unprivileged process that forks each symbolizer, and ends it.
//!
//! The agent cannot do so itself. A child of its own would close copies of all the targets' files as it
//! starts, and hang if one of them is on a FUSE mount that has hung. The launcher starts before any is open.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::unistd::{ForkResult, fork};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions, kill_process, pidfd_open};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{protocol, sandbox, worker};
use crate::sys::usage::Usage;

/// The hidden command that runs [`serve`].
pub const WORKER_COMMAND: &str = "symbolize-worker";
const ANSWER_TIME: Duration = Duration::from_secs(20);
/// How long a killed worker is waited for. One that hangs on a file system outlives SIGKILL.
const EXIT_TIME: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };

#[derive(Serialize, Deserialize)]
enum LauncherOrder {
    /// Comes with the worker's socket. The answer is the worker's pid.
    Start,
    /// The answer is whether the worker had aborted, as it does when an allocation fails.
    Stop(u32),
}

#[derive(Default)]
pub struct Launcher(Mutex<Option<LauncherProcess>>);

struct LauncherProcess {
    child: Child,
    socket: Option<UnixStream>,
}

impl Launcher {
    /// A pipeline that replaces another shares its launcher, as files are open by then.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Launcher>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let start = || Arc::new(Self(LauncherProcess::start().ok().into()));
        let launcher = shared.upgrade().unwrap_or_else(start);
        *shared = Arc::downgrade(&launcher);
        launcher
    }

    /// Returns the worker's pid, and the socket to it.
    pub fn start_worker(&self) -> io::Result<(u32, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut process = self.lock();
        process.take_if(|it| !matches!(it.child.try_wait(), Ok(None)));
        if process.is_none() {
            *process = Some(LauncherProcess::start()?);
        }
        Ok((ask(&mut process, &LauncherOrder::Start, Some(theirs))?, ours))
    }

    /// Says whether the worker had run out of memory.
    pub fn stop_worker(&self, pid: u32) -> bool {
        ask(&mut self.lock(), &LauncherOrder::Stop(pid), None).unwrap_or(false)
    }

    pub fn usage(&self) -> Usage {
        self.lock().as_ref().and_then(|it| Usage::of_process(it.child.id())).unwrap_or_default()
    }

    fn lock(&self) -> MutexGuard<'_, Option<LauncherProcess>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn ask<T: DeserializeOwned>(
    process: &mut Option<LauncherProcess>,
    order: &LauncherOrder,
    attached: Option<UnixStream>,
) -> io::Result<T> {
    let socket = process.as_ref().and_then(|it| it.socket.as_ref());
    let socket = socket.ok_or(io::ErrorKind::NotConnected)?;
    let answer =
        protocol::send_request(socket, order, attached).and_then(|()| protocol::receive(socket));
    // A late answer would be taken for that to the next order.
    answer.inspect_err(|_| *process = None)
}

impl LauncherProcess {
    fn start() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(ANSWER_TIME))?;
        // By this path it is the same build even after an upgrade. Ctrl-C does not reach its group.
        let child = Command::new("/proc/self/exe")
            .arg0("fp-profile")
            .arg(WORKER_COMMAND)
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { child, socket: Some(socket) })
    }
}

impl Drop for LauncherProcess {
    fn drop(&mut self) {
        // Without CAP_KILL it is left to notice the closed socket.
        self.socket = None;
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
            wait_for_exit(Pid::from_child(&self.child));
            let _ = self.child.try_wait();
        }
    }
}

/// Takes orders on stdin, a socket, until the agent closes it.
pub fn serve() -> Result<()> {
    // Started through /proc/self/exe, it would go by `exe`.
    rustix::thread::set_name(c"fp-launcher")?;
    sandbox::drop_privileges()?;
    let agent = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // A worker's pid is not free for reuse until it has been waited for.
    let (mut workers, mut unreaped) = (Vec::new(), Vec::new());
    while let Ok((order, socket)) = protocol::receive_request(&agent) {
        match order {
            LauncherOrder::Start => {
                let socket = OwnedFd::from(socket.context("an order came without its socket")?);
                #[expect(unsafe_code, reason = "a fork costs a tenth of a new program's start")]
                // SAFETY: this process has one thread, so the child finds no lock held.
                let forked = unsafe { fork() }?;
                let ForkResult::Parent { child } = forked else {
                    drop(agent);
                    nix::unistd::close(0)?;
                    return worker::serve(&socket.into());
                };
                workers.push(child.as_raw() as u32);
                protocol::send(&agent, &(child.as_raw() as u32))?;
            }
            LauncherOrder::Stop(pid) => {
                let ours = workers.extract_if(.., |it| *it == pid).last();
                let ours = ours.and_then(|pid| Pid::from_raw(pid as i32));
                protocol::send(&agent, &ours.is_some_and(|it| stop(it, &mut unreaped)))?;
            }
        }
    }
    Ok(())
}

/// Says whether the worker had aborted. `unreaped` has the workers that were killed, but had yet to exit.
fn stop(worker: Pid, unreaped: &mut Vec<Pid>) -> bool {
    let reap = |pid| rustix::process::waitpid(Some(pid), WaitOptions::NOHANG).ok().flatten();
    unreaped.retain(|&pid| reap(pid).is_none());
    let _ = kill_process(worker, Signal::KILL);
    wait_for_exit(worker);
    let status = reap(worker);
    unreaped.extend(status.is_none().then_some(worker));
    status.is_some_and(|(_, it)| it.terminating_signal() == Some(Signal::ABORT.as_raw()))
}

fn wait_for_exit(child: Pid) {
    if let Ok(exited) = pidfd_open(child, PidfdFlags::empty()) {
        let _ = poll(&mut [PollFd::new(&exited, PollFlags::IN)], Some(&EXIT_TIME));
    }
}
