//! Starts the symbolizer process, asks it, and starts it again when a file has killed or hung it.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use foldhash::HashSet;

use super::protocol::{self, Key, Request, Response, Symbol, Table};
use crate::text::printable;
use crate::usage::Usage;

/// The hidden command that runs [`super::serve`].
pub const WORKER_COMMAND: &str = "symbolize-worker";
const DEADLINE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Client {
    worker: Option<Worker>,
    last_key: Key,
    forgotten: Vec<Key>,
    /// Never asked about again.
    failed: HashSet<(Key, Table)>,
    /// Of the workers that have ended.
    usage: Usage,
}

struct Worker {
    process: Child,
    socket: UnixStream,
}

impl Client {
    pub fn new_key(&mut self) -> Key {
        self.last_key += 1;
        self.last_key
    }

    pub fn forget(&mut self, key: Key) {
        self.failed.retain(|(failed, _)| *failed != key);
        self.forgotten.push(key);
    }

    /// One answer for each address, or none if that table of the file is of no use.
    pub fn look_up(
        &mut self,
        key: Key,
        file: &File,
        table: Table,
        addresses: Vec<u64>,
    ) -> Option<Vec<Option<Symbol>>> {
        if self.failed.contains(&(key, table)) {
            return None;
        }
        let request =
            Request { key, table, addresses, forget: std::mem::take(&mut self.forgotten) };
        // The worker may have been killed since its last answer, through no fault of this file.
        if self.worker.as_mut().is_some_and(|worker| !matches!(worker.process.try_wait(), Ok(None)))
        {
            self.stop();
        }
        let response = self.ask(file, &request).unwrap_or_else(|error| {
            self.stop();
            Err(format!("the symbolizer died or took over {DEADLINE:?}: {error}"))
        });
        let symbols =
            response.inspect_err(|error| log::warn!("{table:?} of a file: {}", printable(error)));
        let symbols = symbols.ok().filter(|symbols| symbols.len() == request.addresses.len());
        if symbols.is_none() {
            self.failed.insert((key, table));
        }
        symbols
    }

    /// What all workers have cost so far.
    pub fn usage(&self) -> Usage {
        let running =
            self.worker.as_ref().and_then(|worker| Usage::of_process(worker.process.id()));
        self.usage.then(running.unwrap_or_default())
    }

    fn stop(&mut self) {
        self.usage = self.usage();
        if let Some(Worker { mut process, socket }) = self.worker.take() {
            // Without CAP_KILL it is left to notice the closed socket.
            drop(socket);
            if process.kill().is_ok() {
                let _ = process.wait();
            }
        }
    }

    fn ask(&mut self, file: &File, request: &Request) -> io::Result<Response> {
        let worker = match &mut self.worker {
            Some(worker) => worker,
            none => none.insert(Worker::start()?),
        };
        protocol::send_request(&worker.socket, file, request)?;
        protocol::receive(&worker.socket)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Worker {
    fn start() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(DEADLINE))?;
        socket.set_write_timeout(Some(DEADLINE))?;
        // By this path it is the same build even after an upgrade. In its own group, Ctrl-C spares it.
        let process = Command::new("/proc/self/exe")
            .arg0("fp-profile")
            .arg(WORKER_COMMAND)
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { process, socket })
    }
}
