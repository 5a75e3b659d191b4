//! Asks the symbolizer process, and has it started again when a file has killed or hung it.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use rustix::event::{PollFd, PollFlags, poll};

use super::launcher::Launcher;
use super::protocol::{self, DwarfPart, Key, NameSource, Request, Response, Symbol};
use crate::binary::{Source, Trouble};
use crate::sys::blocking::PATIENCE;
use crate::sys::budget::Charge;
use crate::sys::procfs::Status;
use crate::sys::usage::Usage;
use crate::text::printable;

/// The longest that one lookup may take, even if the worker is busy all the while.
const DEADLINE: Duration = Duration::from_secs(20);
/// The most heap that the worker gets, however large the memory budget is.
const MAX_HEAP_BYTES: u64 = 4 << 30;

#[derive(Default)]
pub struct SymbolizerClient {
    launcher: Arc<Launcher>,
    worker: Option<Worker>,
    last_key: Key,
    /// The cost of the workers that have ended.
    usage: Usage,
}

struct Worker {
    pid: u32,
    socket: UnixStream,
    files: HashSet<Key>,
    heap: Charge,
}

pub struct Question<'a> {
    pub key: Key,
    pub file: &'a File,
    pub table: NameSource,
    pub addresses: &'a [u64],
}

/// Gives the next file to try for a part of the DWARF, after that many were rejected.
pub type FindPart<'a> = &'a mut dyn FnMut(&DwarfPart, usize) -> Option<Source>;

/// A symbol or none for each address. A failure has no [`Trouble`] if the file's contents are to blame.
pub type Answer = Result<Vec<Option<Symbol>>, Option<Trouble>>;

impl SymbolizerClient {
    pub fn new() -> Self {
        Self { launcher: Launcher::shared(), worker: None, last_key: 0, usage: Usage::default() }
    }

    pub fn new_key(&mut self) -> Key {
        self.last_key += 1;
        self.last_key
    }

    /// Has the worker close these files.
    pub fn forget(&mut self, keys: impl IntoIterator<Item = Key>) {
        let Some(worker) = &mut self.worker else { return };
        let keys = Vec::from_iter(keys.into_iter().filter(|key| worker.files.remove(key)));
        if !keys.is_empty()
            && protocol::send_request(&worker.socket, &Request::Forget(keys), None::<File>).is_err()
        {
            self.stop();
        }
    }

    pub fn look_up(&mut self, question: &Question<'_>, find_part: FindPart<'_>) -> Answer {
        let table = question.table;
        loop {
            let (is_fresh, started) = (self.worker.is_none(), Instant::now());
            let error = match self.ask(question, find_part) {
                Ok(Ok(symbols)) if symbols.len() == question.addresses.len() => return Ok(symbols),
                Ok(answer) => {
                    log::warn!(
                        "{table:?} of a file: {}",
                        printable(answer.err().unwrap_or_default())
                    );
                    return Err(None);
                }
                Err(error) => error,
            };
            let lacked_memory = self.stop();
            // Other files may have filled or hung a worker, so only a fresh one can blame this file.
            if is_fresh || started.elapsed() >= DEADLINE {
                log::debug!("{table:?} of a file: the symbolizer died or hung: {error}");
                return Err(Some(if lacked_memory { Trouble::NoMemory } else { Trouble::Slow }));
            }
        }
    }

    /// What the launcher and all workers have cost so far.
    pub fn usage(&self) -> Usage {
        self.workers_usage().add_concurrent(self.launcher.usage())
    }

    /// Frees all that the worker holds. Says whether it had run out of memory.
    pub fn stop(&mut self) -> bool {
        self.usage = self.workers_usage();
        self.worker.take().is_some_and(|worker| self.launcher.stop_worker(worker.pid))
    }

    fn workers_usage(&self) -> Usage {
        let running = self.worker.as_ref().and_then(|worker| Usage::of_process(worker.pid));
        self.usage.add_sequential(running.unwrap_or_default())
    }

    fn ask(
        &mut self,
        question: &Question<'_>,
        find_part: FindPart<'_>,
    ) -> io::Result<Result<Vec<Option<Symbol>>, String>> {
        let worker = match &mut self.worker {
            Some(worker) => worker,
            none => none.insert(Worker::start(&self.launcher)?),
        };
        worker.send(question)?;
        let mut time_left = DEADLINE;
        let answer = loop {
            worker.wait_for_response(&mut time_left)?;
            let (part, rejected) = match protocol::receive(&worker.socket)? {
                Response::Symbols(symbols) => break Ok(symbols),
                Response::Failed(why) => break Err(why),
                Response::Needs { part, rejected } => (part, rejected),
            };
            let offer = find_part(&part, rejected);
            let file = offer.as_ref().map(|source| source.file().descriptor());
            protocol::send_request(&worker.socket, &Request::Offer, file)?;
        };
        // The heap is within what was reserved for it, so this shrinks the charge.
        let _ =
            worker.heap.resize(Status::of(worker.pid).and_then(|it| it.heap_bytes()).unwrap_or(0));
        Ok(answer)
    }
}

impl Drop for SymbolizerClient {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Worker {
    fn start(launcher: &Launcher) -> io::Result<Self> {
        let (pid, socket) = launcher.start_worker()?;
        socket.set_read_timeout(Some(DEADLINE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { pid, socket, files: HashSet::default(), heap: Charge::default() })
    }

    /// Reserves as much of the budget as the worker may have, until it has answered.
    fn send(&mut self, &Question { key, file, table, addresses }: &Question<'_>) -> io::Result<()> {
        while self.heap.resize(self.heap.ceiling().min(MAX_HEAP_BYTES)).is_err() {}
        let (addresses, max_heap_bytes) = (addresses.to_vec(), self.heap.bytes());
        let request = Request::LookUp { key, table, addresses, max_heap_bytes };
        protocol::send_request(&self.socket, &request, self.files.insert(key).then_some(file))
    }

    /// Fails early if the worker sleeps all the while, as it does on a file system that has hung.
    fn wait_for_response(&self, time_left: &mut Duration) -> io::Result<()> {
        let (interval, mut last_sleep) = (PATIENCE / 2, None);
        while !time_left.is_zero() {
            let (started, timeout) = (Instant::now(), interval.try_into().ok());
            let ready = poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], timeout.as_ref());
            *time_left = time_left.saturating_sub(started.elapsed());
            if ready.is_ok_and(|count| count > 0) {
                return Ok(());
            }
            let status = Status::of(self.pid).filter(|status| !status.is_runnable());
            let sleep = status.and_then(|status| status.sleeps()).filter(|_| ready.is_ok());
            if sleep.is_some() && sleep == last_sleep {
                break;
            }
            last_sleep = sleep;
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}
