//! Runs the system calls that a target can make hang, on threads that can be left behind.
//!
//! A call into a hung FUSE or NFS mount can be neither interrupted nor given a time limit. Nor can a
//! look at a process that is in such a call while it holds the lock of its address space.

use std::cell::Cell;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};
use std::{io, process, thread};

use foldhash::HashMap;
use rustix::thread::gettid;

use super::allowance::Allowance;
use super::procfs::Status;

/// The main thread collects the samples, for which the kernel has room for a little over a second.
pub const PATIENCE_OF_MAIN_THREAD: Duration = Duration::from_millis(400);
pub const PATIENCE: Duration = Duration::from_secs(2);
/// Each hung call keeps a thread, and the service may have 64 tasks.
const MAX_HUNG: usize = 32;
/// Past this many subjects, those that owe no time are forgotten.
const USUAL_SUBJECTS: usize = 256;

/// What is blamed for a call that hangs. No other call is made for it until that one has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// A file system, by its device number.
    FileSystem(u64),
    Process(u32),
    /// The paths that the mapped file with this id leads to, such as that of its debug file.
    PathsOf(u64),
}

thread_local! {
    static IS_RUNNER: Cell<bool> = const { Cell::new(false) };
}

type Job = Box<dyn FnOnce() + Send>;

/// A thread that runs calls. The thread ends once the runner is dropped and its jobs are done.
struct Runner {
    jobs: mpsc::Sender<Job>,
    tid: u32,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Runner>,
    subjects: HashMap<Subject, SubjectRecord>,
    hung: usize,
}

#[derive(Default)]
struct SubjectRecord {
    hung: usize,
    allowance: Allowance,
    to_drop: Vec<Box<dyn Send>>,
}

/// Fails with `TimedOut` if `work` hangs, or if its subject has hung or used up its time.
pub fn call<T: Send + 'static>(
    subject: Subject,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    if pool().record(subject).allowance.is_spent() {
        return Err(io::ErrorKind::TimedOut.into());
    }
    // A runner that waited for another would look hung. Its own caller already has a time limit.
    if IS_RUNNER.get() && pool().record(subject).hung == 0 {
        return work();
    }
    run(subject, work)?
}

/// Drops a value that may hang as it is dropped, as a file on FUSE does.
pub fn discard(subject: Subject, value: impl Send + 'static) {
    pool().record(subject).to_drop.push(Box::new(value));
    // If the subject has hung, the value is dropped once that call has returned.
    let _ = run(subject, move || {
        let discarded = std::mem::take(&mut pool().record(subject).to_drop);
        drop(discarded);
    });
}

fn run<T: Send + 'static>(
    subject: Subject,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let idle = pool().take_runner(subject)?;
    let runner = idle.map_or_else(Runner::start, Ok)?;
    let (sender, results) = mpsc::sync_channel(1);
    runner.send(move || {
        IS_RUNNER.set(true);
        let started = Instant::now();
        let _ = sender.send((work(), started.elapsed()));
    });
    let patience = if own_tid() == process::id() { PATIENCE_OF_MAIN_THREAD } else { PATIENCE };
    loop {
        // A thread that only lacks a CPU has not hung, and nor has one that finishes during this look.
        let outcome = match results.recv_timeout(patience) {
            Err(_) if Status::of(runner.tid).is_some_and(|it| it.is_runnable()) => continue,
            outcome => outcome.or_else(|_| results.try_recv()),
        };
        let mut pool = pool();
        let Ok((result, took)) = outcome else {
            pool.leave_behind(runner, subject, patience);
            return Err(io::ErrorKind::TimedOut.into());
        };
        pool.record(subject).allowance.spend(took);
        pool.idle.push(runner);
        return Ok(result);
    }
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(Mutex::default);
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

fn own_tid() -> u32 {
    gettid().as_raw_nonzero().get() as u32
}

impl Pool {
    fn record(&mut self, subject: Subject) -> &mut SubjectRecord {
        if self.subjects.len() > USUAL_SUBJECTS && !self.subjects.contains_key(&subject) {
            self.subjects
                .retain(|_, it| it.hung > 0 || !it.allowance.is_full() || !it.to_drop.is_empty());
        }
        self.subjects.entry(subject).or_default()
    }

    /// None if no thread is idle.
    fn take_runner(&mut self, subject: Subject) -> io::Result<Option<Runner>> {
        if self.record(subject).hung > 0 || self.hung >= MAX_HUNG {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(self.idle.pop())
    }

    fn leave_behind(&mut self, runner: Runner, subject: Subject, waited: Duration) {
        log::debug!("a call has hung, so {subject:?} is set aside until it returns");
        self.hung += 1;
        let record = self.record(subject);
        record.hung += 1;
        record.allowance.spend(waited);
        runner.send(move || {
            let mut locked = pool();
            while let Some(discarded) = locked.record(subject).to_drop.pop() {
                drop(locked);
                drop(discarded);
                locked = pool();
            }
            locked.hung -= 1;
            locked.record(subject).hung -= 1;
        });
    }
}

impl Runner {
    fn start() -> io::Result<Self> {
        let (jobs, inbox) = mpsc::channel::<Job>();
        let (sender, tid) = mpsc::channel();
        thread::Builder::new().name("blocking".into()).spawn(move || {
            let _ = sender.send(own_tid());
            inbox.into_iter().for_each(|job| job());
        })?;
        Ok(Self { jobs, tid: tid.recv().map_err(io::Error::other)? })
    }

    fn send(&self, job: impl FnOnce() + Send + 'static) {
        // This only fails after a panic, which has been reported.
        let _ = self.jobs.send(Box::new(job));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_within_a_call_stays_on_its_thread() {
        let (outer, inner) = (Subject::PathsOf(u64::MAX - 2), Subject::PathsOf(u64::MAX - 3));
        let threads = call(outer, move || Ok([own_tid(), call(inner, || Ok(own_tid()))?])).unwrap();
        assert!(threads[0] == threads[1] && threads[0] != own_tid(), "{threads:?}");
    }

    #[test]
    fn a_hung_call_stops_only_its_own_subject_and_only_until_it_returns() {
        let (hung, other) = (Subject::PathsOf(u64::MAX), Subject::PathsOf(u64::MAX - 1));
        let (release, released) = mpsc::channel::<()>();
        let error = call(hung, move || Ok(released.recv().is_ok())).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut);
        assert!(call(hung, || Ok(())).is_err() && call(other, || Ok(())).is_ok());

        let (value, dropped) = mpsc::channel::<()>();
        discard(hung, value);
        assert_eq!(dropped.try_recv(), Err(mpsc::TryRecvError::Empty));
        drop(release);
        assert!(dropped.recv().is_err());
        while call(hung, || Ok(())).is_err() {
            thread::yield_now();
        }
    }
}
