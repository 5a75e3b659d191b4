//! Looks for a process's goroutines until they are found, and from then on reads them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::code::GoCode;
use super::goroutines::{Candidates, Goroutines, Traceback};
use crate::process::MappedFile;
use crate::runtime::interface::{TaskReader, TaskRound};
use crate::sampler::CodeRecords;
use crate::sys::backoff::Backoff;
use crate::sys::clock::Time;
use crate::sys::procfs::{self, Stat};
use crate::sys::remote_memory::RemoteMemory;

/// The runtime has started its first goroutines by this time.
const START_UP: Duration = Duration::from_secs(2);
/// A runtime that has started has about this many threads. A process that has just done an exec has one.
const THREADS_ONCE_STARTED: usize = 4;
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(10);

/// Where a process has its Go runtime.
#[derive(Clone)]
pub struct LoadedGo {
    pub pid: u32,
    pub load_bias: u64,
    /// An address that can be read for as long as the runtime is loaded.
    pub code_start: u64,
    /// The goroutines have been looked for in vain, and the user is to be told.
    pub is_unreadable: Arc<AtomicBool>,
}

pub struct GoroutineReader {
    loaded: LoadedGo,
    file: Arc<MappedFile>,
    candidates: Arc<Candidates>,
    goroutines: Option<Goroutines>,
    failing_since: Option<Time>,
    retry: Backoff,
}

impl TaskReader for GoroutineReader {
    fn read(&mut self, _: &mut CodeRecords) -> TaskRound {
        if !self.retry.is_due() {
            return TaskRound::default();
        }
        let round = self.try_to_read();
        let is_unreadable = round.is_none() && self.should_have_started();
        self.loaded.is_unreadable.store(is_unreadable, Relaxed);
        if is_unreadable {
            self.retry.fail(LONGEST_RETRY_WAIT);
        }
        round.unwrap_or_default()
    }
}

impl GoroutineReader {
    pub fn new(loaded: LoadedGo, file: Arc<MappedFile>, candidates: Arc<Candidates>) -> Self {
        let retry = Backoff::default();
        Self { loaded, file, candidates, goroutines: None, failing_since: None, retry }
    }

    fn try_to_read(&mut self) -> Option<TaskRound> {
        let LoadedGo { pid, load_bias, code_start, .. } = self.loaded;
        let binary = self.file.binary().ok()?;
        let table = GoCode::table_of(binary)?;
        let memory = RemoteMemory::of_living_thread(pid, code_start)?;
        if self.goroutines.is_none() {
            let list = self.candidates.find(memory, load_bias)?;
            let traceback = Traceback::new(binary.elf.arch(), load_bias);
            self.goroutines = Some(Goroutines::new(list, traceback));
        }
        self.goroutines.as_mut()?.read(memory, table)
    }

    /// False while a failure may only mean that the process is starting or ending.
    fn should_have_started(&mut self) -> bool {
        let (pid, now) = (self.loaded.pid, Time::now());
        let Some(stat) = Stat::of(pid).filter(|stat| !stat.is_exiting) else { return false };
        let is_old = stat.started.elapsed().is_ok_and(|age| age >= START_UP);
        let has_threads = || procfs::threads(pid).count() >= THREADS_ONCE_STARTED;
        now.since(*self.failing_since.get_or_insert(now)) >= START_UP
            || (self.goroutines.is_none() && is_old && has_threads())
    }
}
