//! Takes one stack of every thread and task, with the holders of what the threads wait for.
//!
//! ```text
//!   round:   ticks and waits | list the open waits | read their locks | list them again
//!   dump:    round, round for the threads that were missed ... | pause | round for the cycles
//! ```
//!
//! A holder only counts if its waiter is in the same wait at both listings. So the holders of one
//! round were all read while none of their waiters ran.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use profiler_common::SampleRecord;

use super::Pipeline;
use super::events::{EventSource, Then};
use super::recording::{PendingRecording, WindowStats};
use super::spec::SamplingSpec;
use super::tracker::{Take, WaitLosses};
use crate::locks::{Awaited, BlockingCall, Cycle, Holder, LockReader, cycles};
use crate::process::Snapshot;
use crate::profile::{Note, Profile, Reason, State};
use crate::resolve::Batch;
use crate::sampler::{Counts, RawSample};
use crate::sys::procfs::{self, Stat};
use crate::target::Target;
use crate::text::printable;

/// A round is long enough for every thread to be met by a tick, whether it runs or waits.
const PERIODS_PER_ROUND: u32 = 3;
/// Rounds go on while a thread is missed, until both of these are reached.
const MIN_ROUNDS: u32 = 4;
const PATIENCE: Duration = Duration::from_millis(100);
/// The time between the two readings of a cycle.
const PAUSE: Duration = Duration::from_millis(50);

/// What a target was doing at one moment, give or take a few milliseconds.
pub struct Dump {
    /// Has a log, with one sample of weight 1 for each thread that is not in `missed`. The weight
    /// of a task's sample is the number of tasks that have its stack.
    pub profile: Profile,
    /// The threads that gave no sample.
    pub missed: Vec<Holder>,
    /// By tid.
    pub awaited: HashMap<u32, Awaited>,
    /// The cycles on which two readings agree.
    pub cycles: Vec<Cycle>,
    /// The names of the holders and of the missed threads, and of their processes.
    pub names: HashMap<Holder, String>,
    pub gaps: BTreeSet<DumpGap>,
}

/// A known cause for which a holder or a deadlock may be missing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DumpGap {
    UnsearchedFiles,
    ConfusedOwners,
    StoppedThreads,
    RestlessThreads,
    UnprovedDeadlock,
}

/// One thread in one round.
struct Sighting {
    sample: RawSample,
    process: Arc<Snapshot>,
    awaited: Option<Awaited>,
    /// The thread went on while its lock was read.
    has_lost_lock: bool,
}

/// By tid.
type Sightings = HashMap<u32, Sighting>;

struct Dumper {
    pipeline: Pipeline,
    locks: LockReader,
    /// What the rounds have brought besides their samples.
    batch: Batch,
    gaps: BTreeSet<DumpGap>,
}

impl Dump {
    /// `spec` must have waits, and keep a log.
    pub fn take(target: Target, spec: SamplingSpec) -> Result<Self> {
        let pipeline = Pipeline::attach(target, spec)?;
        let mut pids = pipeline.target().members();
        pids.remove(&std::process::id());
        let locks = LockReader::new(pipeline.workers.runtimes.clone(), &pids);
        let mut dumper = Dumper { pipeline, locks, batch: Batch::default(), gaps: BTreeSet::new() };
        let (seen, missed) = dumper.sight_all(&pids)?;
        let first_reading = Instant::now();
        dumper.analyze(&seen)?;
        let cycles = dumper.confirmed_cycles(&seen, first_reading + PAUSE)?;

        let awaited = proved_waits(&seen);
        let holders = awaited.values().flat_map(|it| &it.holders).chain(&missed);
        let holders = HashSet::from_iter(holders.flat_map(|&it| [it, Holder::process(it.pid)]));
        let with_name =
            |it: Holder| Some((it, printable(Stat::of(it.tid.unwrap_or(it.pid))?.name)));
        let names = holders.into_iter().filter_map(with_name).collect();
        let mut gaps = std::mem::take(&mut dumper.gaps);
        gaps.extend(dumper.locks.may_lack_holders().then_some(DumpGap::UnsearchedFiles));
        gaps.extend(dumper.locks.has_confused_owners().then_some(DumpGap::ConfusedOwners));
        let profile = dumper.finish()?.wait()?.profile;
        let has_stopped = profile.entries().any(|it| it.state == State::Waiting(Reason::Stopped));
        gaps.extend(has_stopped.then_some(DumpGap::StoppedThreads));
        Ok(Self { profile, missed, awaited, cycles, names, gaps })
    }
}

impl Dumper {
    /// Also returns the threads that still live, and were never seen.
    fn sight_all(&mut self, pids: &BTreeSet<u32>) -> Result<(Sightings, Vec<Holder>)> {
        // The first poll only starts the sampling.
        self.poll()?;
        let threads_of = |&pid: &u32| procfs::threads(pid).map(move |tid| (tid, pid));
        let mut wanted = HashMap::from_iter(pids.iter().flat_map(threads_of));
        let (mut seen, mut rounds, began) = (Sightings::default(), 0, Instant::now());
        while !wanted.is_empty() && (rounds < MIN_ROUNDS || began.elapsed() < PATIENCE) {
            for (tid, sighting) in self.round(|tid| wanted.contains_key(&tid))? {
                if has_stack(&sighting.sample) && !sighting.has_lost_lock {
                    wanted.remove(&tid);
                }
                if has_stack(&sighting.sample) || !seen.contains_key(&tid) {
                    seen.insert(tid, sighting);
                }
            }
            wanted.retain(|&tid, _| is_alive(tid));
            rounds += 1;
        }
        log::debug!(
            "{} threads were seen in {rounds} rounds, in {:?}",
            seen.len(),
            began.elapsed()
        );
        if wanted.keys().any(|tid| seen.get(tid).is_some_and(|it| it.has_lost_lock)) {
            self.gaps.insert(DumpGap::RestlessThreads);
        }
        let missed = wanted.into_iter().filter(|(tid, _)| !seen.contains_key(tid));
        let missed = missed.map(|(tid, pid)| Holder::thread(pid, tid)).collect();
        Ok((seen, missed))
    }

    /// The cycles of the `first` reading that one round finds again after `due`, on the same locks.
    /// One whose threads have run is no deadlock, as they may have got their locks and come back.
    fn confirmed_cycles(&mut self, first: &Sightings, due: Instant) -> Result<Vec<Cycle>> {
        let mut suspected = cycles_among(first.values());
        let mut confirmed = Vec::<Cycle>::new();
        if suspected.is_empty() {
            return Ok(confirmed);
        }
        sleep(due.saturating_duration_since(Instant::now()));
        let (mut recurring, mut steady) = (HashSet::default(), HashSet::default());
        let (mut rounds, began) = (0, Instant::now());
        // A round can miss a thread that wakes now and then only to try again.
        while !suspected.is_empty() && (rounds < MIN_ROUNDS || began.elapsed() < PATIENCE) {
            let second =
                self.round(|tid| first.get(&tid).is_some_and(|it| it.awaited.is_some()))?;
            let earlier = |now: &Sighting| &first[&now.sample.record.tid];
            let alike = second.values().filter(|now| now.lock_name() == earlier(now).lock_name());
            let unmoved = cycles_among(alike.clone().filter(|now| now.has_stayed(earlier(now))));
            confirmed.extend(suspected.extract_if(.., |cycle| unmoved.contains(cycle)));
            recurring.extend(cycles_among(alike).into_iter().map(|cycle| cycle.threads));
            steady.extend(second.values().filter(|it| !it.has_lost_lock).map(Sighting::thread));
            rounds += 1;
        }
        for cycle in suspected {
            if recurring.contains(&cycle.threads) {
                self.gaps.extend(cycle.is_deadlock.then_some(DumpGap::UnprovedDeadlock));
                confirmed.push(Cycle { is_deadlock: false, ..cycle });
            } else if cycle.threads.iter().any(|thread| !steady.contains(thread)) {
                self.gaps.insert(DumpGap::RestlessThreads);
            }
        }
        Ok(confirmed)
    }

    fn round(&mut self, is_wanted: impl Fn(u32) -> bool) -> Result<Sightings> {
        sleep(Duration::from_secs(PERIODS_PER_ROUND.into()) / self.pipeline.spec.frequency_hz);
        let mut samples = self.poll()?;
        samples.retain(|(sample, _)| is_wanted(sample.record.tid));
        samples.sort_by_cached_key(|(sample, _)| preference(sample));
        let sighting = |(sample, process): (RawSample, _)| {
            (sample.record.tid, Sighting { sample, process, awaited: None, has_lost_lock: false })
        };
        let mut seen = Sightings::from_iter(samples.into_iter().map(sighting));

        let mut by_pid = BTreeMap::<_, (_, Vec<_>)>::new();
        for Sighting { sample, process, .. } in seen.values() {
            by_pid.entry(sample.record.pid).or_insert((process, Vec::new())).1.push(sample);
        }
        let read = by_pid.values().flat_map(|(process, all)| self.locks.read(process, all));
        let mut awaited = HashMap::from_iter(read);
        if awaited.is_empty() {
            return Ok(seen);
        }
        let open = self.pipeline.attachment.list_open_waits(|_| true)?.reports;
        let blocked = open.iter().filter(|report| report.wait.woken == 0);
        let blocked = HashMap::from_iter(blocked.map(|report| (report.tid, report.wait.since)));
        for (tid, sighting) in &mut seen {
            let (lock, has_stayed) =
                (awaited.remove(tid), blocked.get(tid).copied() == sighting.since());
            sighting.has_lost_lock = lock.is_some() && !has_stayed;
            sighting.awaited = lock.filter(|_| has_stayed);
        }
        Ok(seen)
    }

    /// The ticks and waits since the last call.
    fn poll(&mut self) -> Result<Vec<(RawSample, Arc<Snapshot>)>> {
        let mut batch = self.pipeline.take_batch(Take::OpenTime, Then::GoOn)?;
        self.batch.kernel_code.append(&mut batch.kernel_code);
        self.batch.new_cgroups.append(&mut batch.new_cgroups);
        self.batch.code_objects.append(&mut batch.code_objects);
        Ok(batch.samples)
    }

    /// Has the threads' stacks named, and meanwhile reads the tasks.
    fn analyze(&mut self, seen: &Sightings) -> Result<()> {
        let samples = seen.values().map(|it| (counted_once(&it.sample), it.process.clone()));
        let batch = Batch { samples: samples.collect(), ..std::mem::take(&mut self.batch) };
        self.pipeline.workers.queue.send(batch, None)?;
        self.pipeline.workers.analyze_tasks_once()
    }

    /// A sample that was lost has been made up for, or its thread is marked, so few notes apply.
    fn finish(mut self) -> Result<PendingRecording> {
        self.pipeline.attachment.sampler.pause()?;
        let mut stats = self.pipeline.take_stats(self.pipeline.pace.last_poll())?;
        stats.missing_features.retain(|note| *note != Note::NoSchedExit);
        let counts = Counts { dropped_tasks: stats.counts.dropped_tasks, ..Counts::default() };
        let stats = WindowStats { counts, wait_losses: WaitLosses::default(), ..stats };
        let analyzed = self.pipeline.workers.queue.close_window()?;
        self.pipeline.workers.queue.finish()?;
        Ok(PendingRecording { analyzed, stats })
    }
}

impl Sighting {
    fn thread(&self) -> Holder {
        Holder::thread(self.sample.record.pid, self.sample.record.tid)
    }

    /// Identifies the thread's wait.
    fn since(&self) -> Option<u64> {
        self.sample.wait.map(|wait| wait.cause.since)
    }

    fn futex(&self) -> Option<u64> {
        Some(BlockingCall::of(&self.sample)?.futex()?.address)
    }

    fn lock_name(&self) -> Option<&str> {
        Some(&self.awaited.as_ref()?.name)
    }

    /// Whether the thread has not run. A waiter for the GIL or a Java monitor sets a timer although it
    /// never gives up, so it may have tried again for the same holder.
    fn has_stayed(&self, earlier: &Self) -> bool {
        let only_retries = |it: &Self| {
            let futex = BlockingCall::of(&it.sample).and_then(BlockingCall::futex);
            futex.is_some_and(|wait| wait.has_timeout)
                && it.awaited.as_ref().is_some_and(|lock| !lock.may_end_otherwise)
        };
        self.since() == earlier.since()
            || self.awaited == earlier.awaited && only_retries(self) && only_retries(earlier)
    }

    fn waits_for_same_lock(&self, other: &Self) -> bool {
        let (one, another) = (&self.sample.record, &other.sample.record);
        let is_same_futex = self.futex().is_some() && self.futex() == other.futex();
        one.pid == another.pid
            && (is_same_futex || one.flags & another.flags & SampleRecord::AT_GIL != 0)
    }
}

fn has_stack(sample: &RawSample) -> bool {
    !sample.user.entries.is_empty() || !sample.kernel.entries.is_empty()
}

fn is_alive(tid: u32) -> bool {
    Stat::of(tid).is_some_and(|stat| !stat.is_exiting)
}

/// A thread's best sample is its latest. A wait for a CPU ranks lower, as the agent may be its cause.
fn preference(sample: &RawSample) -> impl Ord + use<> {
    let (lacks_cpu, time) = sample.wait.map_or((false, sample.time()), |wait| {
        (wait.time.blocked.count == 0, wait.time.blocked.end)
    });
    (has_stack(sample), sample.record.flags & SampleRecord::SHORT_WALK == 0, !lacks_cpu, time)
}

fn counted_once(sample: &RawSample) -> RawSample {
    let mut sample = sample.clone();
    if let Some(wait) = &mut sample.wait {
        wait.time.blocked.count = wait.time.blocked.count.min(1);
        wait.time.runnable.count = 1 - wait.time.blocked.count;
    }
    sample
}

fn cycles_among<'a>(seen: impl Iterator<Item = &'a Sighting>) -> Vec<Cycle> {
    let waits = seen.filter_map(|it| Some((it.thread(), it.awaited.as_ref()?)));
    let living = |pid| procfs::threads(pid).filter(|&tid| tid != pid || is_alive(tid)).collect();
    cycles(&waits.collect(), living)
}

/// Leaves out a holder whose own stack is from before it got the lock.
fn proved_waits(seen: &Sightings) -> HashMap<u32, Awaited> {
    let waits = seen.iter().filter_map(|(&tid, waiter)| {
        let mut awaited = waiter.awaited.clone()?;
        awaited.holders.retain(|holder| {
            let other = holder.tid.filter(|&it| it != tid).and_then(|it| seen.get(&it));
            !other.is_some_and(|other| other.waits_for_same_lock(waiter))
        });
        Some((tid, awaited))
    });
    waits.collect()
}
