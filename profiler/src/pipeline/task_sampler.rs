//! A thread that reads the suspended tasks of the target's processes, round after round.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use profiler_common::wait::{period_ns, ticks_between, ticks_until, time_of_tick};

use crate::process::Snapshot;
use crate::runtime::{TaskReaders, TaskSample, Tasks};
use crate::sys::clock::Time;

/// The thread rests for this many times as long as a round has taken.
const REST: u32 = 19;

pub struct TaskSampler {
    messages: mpsc::Sender<Message>,
    rounds: Arc<Mutex<Rounds>>,
}

/// A round stands for each tick from its start until the next round.
#[derive(Default)]
struct Rounds {
    period_ns: u32,
    /// What the last round found, for one tick.
    last: Tasks,
    last_began: Time,
    counted_until: Time,
    counted: Tasks,
    /// When the recording ended.
    end: Option<Time>,
}

impl Rounds {
    fn count_until(&mut self, time: Time) {
        let time = self.end.map_or(time, |end| time.min(end));
        let ticks = ticks_between(self.counted_until.0, time.0, self.period_ns) as u32;
        self.counted_until = self.counted_until.max(time);
        if ticks > 0 && !(self.last.samples.is_empty() && self.last.dropped == 0) {
            let lasting = |it: &TaskSample| TaskSample {
                time,
                weight: it.weight.saturating_mul(ticks),
                ..it.clone()
            };
            self.counted.samples.extend(self.last.samples.iter().map(lasting));
            self.counted.dropped += self.last.dropped * u64::from(ticks);
            self.counted.oldest = self.counted.oldest.max(time.since(self.last_began));
        }
    }

    fn add(&mut self, began: Time, mut round: Tasks) {
        self.count_until(began);
        self.counted.code.append(std::mem::take(&mut round.code));
        (self.last, self.last_began) = (round, began);
    }
}

enum Message {
    /// The snapshot is None once the process has exited.
    Update(u32, Option<Arc<Snapshot>>),
    Begin,
    /// The sender is dropped once the round that is under way is over. No round follows.
    Fence(mpsc::Sender<()>),
}

impl TaskSampler {
    /// Nothing is read until [`Self::begin`].
    pub fn start(frequency_hz: u32, readers: TaskReaders) -> Result<Self> {
        let (messages, inbox) = mpsc::channel();
        let rounds = Arc::new(Mutex::new(Rounds {
            period_ns: period_ns(frequency_hz),
            ..Rounds::default()
        }));
        let shared = rounds.clone();
        let work = move || run(readers, &inbox, &shared);
        thread::Builder::new().name("tasks".into()).spawn(work)?;
        Ok(Self { messages, rounds })
    }

    pub fn begin(&self) {
        self.send(Message::Begin);
    }

    /// `process` is None once it has exited.
    pub fn update(&self, pid: u32, process: Option<Arc<Snapshot>>) {
        self.send(Message::Update(pid, process));
    }

    /// Waits for a round that is under way, which with many tasks may be the only one.
    pub fn finish(&self) {
        lock(&self.rounds).end = Some(Time::now());
        let (fence, passed) = mpsc::channel();
        self.send(Message::Fence(fence));
        // Either way there is nothing more to wait for.
        let _ = passed.recv();
    }

    /// Waits for one round, and returns it with one sample for each task.
    pub fn read_once(&self) -> Tasks {
        self.begin();
        self.finish();
        let Rounds { last, counted, .. } = &mut *lock(&self.rounds);
        Tasks { code: std::mem::take(&mut counted.code), ..std::mem::take(last) }
    }

    /// The samples since the last call.
    pub fn take(&self) -> Tasks {
        let mut rounds = lock(&self.rounds);
        // Before the first round is over, nothing is known about these ticks.
        if rounds.last_began != Time(0) {
            rounds.count_until(Time::now());
        }
        std::mem::take(&mut rounds.counted)
    }

    fn send(&self, message: Message) {
        if self.messages.send(message).is_err() {
            log::error!("the thread that reads suspended tasks has failed");
        }
    }
}

fn run(mut readers: TaskReaders, inbox: &mpsc::Receiver<Message>, rounds: &Mutex<Rounds>) {
    let (mut due, period_ns) = (Time(u64::MAX), lock(rounds).period_ns);
    let mut had_readers = false;
    loop {
        // Most targets have no tasks, and a wake-up for each tick would add to their cost.
        let has_work = had_readers || !readers.is_empty();
        let patience = if has_work { due.since(Time::now()) } else { Duration::MAX };
        match inbox.recv_timeout(patience) {
            Ok(Message::Update(pid, process)) => {
                if process.is_none() {
                    let mut rounds = lock(rounds);
                    rounds.count_until(Time::now());
                    rounds.last.samples.retain(|task| task.pid != pid);
                }
                readers.update(pid, process);
            }
            Ok(Message::Begin) => due = Time(0),
            Ok(Message::Fence(fence)) => {
                drop(fence);
                due = Time(u64::MAX);
            }
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {}
        }
        let now = Time::now();
        if now >= due {
            let round = readers.read(now);
            lock(rounds).add(now, round);
            (due, had_readers) = (next_round(now, period_ns), !readers.is_empty());
        }
    }
}

fn lock(rounds: &Mutex<Rounds>) -> MutexGuard<'_, Rounds> {
    rounds.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first tick after the rest that a round has earned.
fn next_round(began: Time, period_ns: u32) -> Time {
    let now = Time::now();
    let rested = now.0 + (now.since(began) * REST).as_nanos() as u64;
    Time(time_of_tick(ticks_until(rested, period_ns), period_ns))
}
