//! From a target to a profile: drains the sampler, and feeds the tracker and the analysis in order.

mod analysis;
mod code_reader;
mod pace;
mod queue;
mod recording;
mod task_sampler;
mod tracker;
mod waits;
mod walker_sync;

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use anyhow::Result;
use profiler_common::Walker;
use tokio::time::{Instant, sleep_until};

use self::analysis::Analysis;
use self::code_reader::CodeReader;
use self::pace::Pace;
pub use self::pace::Polling;
pub use self::queue::Progress;
use self::queue::Queue;
use self::recording::WindowStats;
pub use self::recording::{PendingRecording, Recording};
use self::task_sampler::TaskSampler;
use self::tracker::Tracker;
use self::waits::{Listing, Waits};
use self::walker_sync::WalkerSync;
use crate::process::Processes;
use crate::profile::Mode;
use crate::resolve::{self, Batch, Resolver};
use crate::runtime::{
    self, CompiledCode, ManagedFrames, ManagedProcesses, Runtimes, code_objects, python,
};
use crate::sampler::{self, Counts, RawBatch, RawSample, Sampler};
use crate::symbolize::{self, Symbolizer};
use crate::sys::clock::Time;
use crate::sys::procfs;
use crate::target::{Command, Launched, Target};

/// How long a sample can take from its timestamp to the ring buffer.
const SAMPLE_LATENCY_NS: u64 = 20_000_000;
/// A server that forks all the time has new descendants at each listing.
const MAX_LISTINGS: usize = 3;

pub struct Options {
    pub sampling: sampler::Options,
    pub names: symbolize::Options,
    pub thread_names: bool,
    pub interpreter_frames: bool,
    /// Adds each native frame's address as a frame of its own.
    pub addresses: bool,
    /// Records command lines, and keeps each process's samples apart in a large profile.
    pub by_process: bool,
    /// Also samples suspended asyncio tasks.
    pub tasks: bool,
    /// Keeps each sample, besides their sums.
    pub keeps_log: bool,
    pub polling: Polling,
}

pub struct Pipeline {
    target: Target,
    sampler: Sampler,
    queue: Queue,
    tracker: Tracker,
    _code_reader: Option<CodeReader>,
    /// None unless waiting time is wanted.
    waits: Option<Waits>,
    dropped_tasks: u64,
    oldest_tasks: Duration,
    /// A process or a thread has come or changed since the open waits were last listed.
    has_changed: bool,
    has_python: bool,
    frequency_hz: u32,
    pace: Pace,
    /// When the current window was opened, and the counts up to then.
    started: Instant,
    counted: Counts,
}

/// What a poll takes from the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Take {
    Samples,
    /// Also the stacks of the waits that are open.
    OpenStacks,
    /// Also the time of those waits so far, as a window begins or ends.
    OpenTime,
}

/// Whether the kernel keeps sampling after a poll.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Then {
    GoOn,
    Stop,
}

/// Sampling is over. Names are not final yet, as a JVM only writes its perf map on exit.
pub struct Stopped {
    queue: Queue,
    stats: WindowStats,
    /// While a process is tracked, its generated code waits for names.
    processes: Processes,
}

impl Stopped {
    pub fn living_pids(&self) -> impl Iterator<Item = u32> {
        self.processes.living()
    }

    pub fn finish(self) -> Result<PendingRecording> {
        let analyzed = self.queue.close_window()?;
        self.queue.finish()?;
        Ok(PendingRecording { analyzed, stats: self.stats })
    }
}

impl Pipeline {
    pub fn start(target: Target, options: Options) -> Result<Self> {
        let mut pipeline = Self::attach(target, options)?;
        pipeline.begin()?;
        Ok(pipeline)
    }

    /// Switches to a newly loaded program, which misses no tick and keeps following the target's
    /// children. Returns the old pipeline. If the new one cannot be loaded, nothing has changed.
    pub fn replace(&mut self, target: Target, options: Options) -> Result<Self> {
        let mut next = Self::attach(target, options)?;
        next.sampler.inherit_descendants(&self.sampler)?;
        self.apply_changes();
        let living = self.tracker.processes.living();
        next.adopt(living.filter(|_| !matches!(self.target, Target::Host)).collect());
        next.tracker.walker_sync.wait();
        self.sampler.pause()?;
        next.begin()?;
        Ok(std::mem::replace(self, next))
    }

    /// Changes the target while sampling goes on. It must be one that [it can sample](Self::can_sample).
    pub fn retarget(&mut self, target: Target) -> Result<()> {
        self.sampler.retarget(&target)?;
        self.target = target;
        self.follow_late_descendants()?;
        self.adopt(self.target.members());
        // This finds the new target's threads that are asleep.
        if self.waits.is_some() {
            self.poll(Take::OpenStacks, Then::GoOn)?;
        }
        Ok(())
    }

    pub fn can_sample(&self, target: &Target) -> bool {
        self.sampler.can_sample(target)
    }

    /// Stops tracking the processes of an earlier target. A later sample of one tracks it again.
    pub fn untrack_non_members(&mut self) {
        let mut members = self.target.members();
        members.extend(procfs::descendants(members.clone()).into_keys());
        self.tracker.processes.retain(|pid| members.contains(&pid));
        self.apply_changes();
    }

    fn attach(target: Target, options: Options) -> Result<Self> {
        let (sampler, mut handles) = Sampler::attach(&target, &options.sampling)?;
        let has_python = options.sampling.python && handles.walkers.load(Walker::Python).is_ok();
        let detail = runtime::Detail { inlined: options.names.inlined, lines: options.names.lines };
        let symbolizer = Symbolizer::new(options.names, handles.kernel_namer);
        let python = python::Options {
            is_wanted: options.sampling.python,
            has_walker: has_python,
            lines: options.sampling.python_lines,
            show_forwarding: options.interpreter_frames,
        };
        let frames = resolve::Options {
            thread_names: options.thread_names,
            addresses: options.addresses,
            python,
        };
        let (runtimes, code) = (Runtimes::default(), CompiledCode::new(detail));
        let managed = ManagedProcesses::new(runtimes.clone(), code.clone());
        let start_reader = |places| CodeReader::start(places, code.clone());
        let _code_reader = handles.new_places.map(start_reader).transpose()?;
        let analysis = Analysis::new(
            Resolver::new(symbolizer, ManagedFrames::new(runtimes, code.clone()), frames),
            options.keeps_log,
            options.by_process,
        );
        let start_tasks = || TaskSampler::start(options.sampling.frequency_hz, python.lines);
        let walker_sync = WalkerSync::start(
            handles.walkers,
            has_python,
            managed,
            handles.tables,
            handles.repairs_all,
        )?;
        let task_sampler = options.tasks.then(start_tasks).transpose()?;
        let mut pipeline = Self {
            target,
            sampler,
            tracker: Tracker::new(walker_sync, task_sampler, code, options.by_process),
            _code_reader,
            waits: options.sampling.waits.then(|| Waits::new(options.sampling.frequency_hz)),
            dropped_tasks: 0,
            oldest_tasks: Duration::ZERO,
            has_changed: false,
            has_python,
            queue: Queue::start(analysis)?,
            frequency_hz: options.sampling.frequency_hz,
            pace: Pace::new(options.polling),
            started: Instant::now(),
            counted: Counts::default(),
        };
        pipeline.follow_late_descendants()?;
        // Changes are being recorded already, so none falls between this look and the first sample.
        pipeline.adopt(pipeline.target.members());
        pipeline.tracker.walker_sync.wait();
        Ok(pipeline)
    }

    /// Adds those that were forked after their parent was listed, but before the kernel followed it.
    fn follow_late_descendants(&mut self) -> Result<()> {
        for _ in 0..MAX_LISTINGS {
            let Target::Selected(selection) = &mut self.target else { return Ok(()) };
            let (before, named) = (selection.pid_count(), selection.to_list_again.clone());
            selection.add_descendants(named, self.sampler.max_pids());
            if selection.pid_count() == before {
                break;
            }
            self.sampler.retarget(&self.target)?;
        }
        if let Target::Selected(selection) = &mut self.target {
            selection.to_list_again.clear();
        }
        Ok(())
    }

    fn adopt(&mut self, pids: BTreeSet<u32>) {
        self.tracker.adopt(pids, matches!(self.target, Target::Host) && self.waits.is_none());
        self.apply_changes();
    }

    fn begin(&mut self) -> Result<()> {
        self.poll(Take::OpenTime, Then::GoOn)?;
        self.started = self.pace.last_poll;
        self.tracker.task_sampler.iter().for_each(TaskSampler::begin);
        Ok(())
    }

    pub fn launch(&mut self, command: &Command) -> Result<Launched> {
        let launched = self.sampler.follow_child(|| command.launch())?;
        self.tracker.launched = Some((launched.pid, Time::now()));
        self.apply_changes();
        Ok(launched)
    }

    /// Without the processes that have exited.
    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn started(&self) -> Instant {
        self.started
    }

    pub fn progress(&self) -> Progress {
        self.queue.progress()
    }

    /// Works until the next batch of samples is on its way, or one of the target's own processes
    /// exits, or a process that `is_awaited` starts a program. Nothing is lost if it is cancelled.
    pub async fn advance(&mut self, is_awaited: impl Fn(u32) -> bool) -> Result<()> {
        loop {
            let first_to_exit = poll_fn(|context| {
                let mut running = self.target.selection().processes.iter();
                let exited = running.position(|it| it.poll_exit(context).is_ready());
                exited.map_or(Poll::Pending, Poll::Ready)
            });
            tokio::select! {
                index = first_to_exit => return self.handle_exit(index),
                // Records that were taken after the last wait still wake us, for nothing.
                () = self.sampler.changes_arrive() => if self.sampler.collect_changes() {
                    self.pace.wait_for_rest_of_burst();
                    if self.apply_changes().into_iter().any(&is_awaited) {
                        return Ok(());
                    }
                    tokio::task::yield_now().await;
                },
                () = self.sampler.buffer_fills() => return self.poll(Take::Samples, Then::GoOn),
                () = sleep_until(self.pace.next_poll()) => {
                    return self.poll(if self.should_list_waits() { Take::OpenStacks } else { Take::Samples }, Then::GoOn);
                }
            }
        }
    }

    fn should_list_waits(&self) -> bool {
        let Some(waits) = &self.waits else { return false };
        // A new process's first waits were walked before its tables were there.
        let has_early_stacks = self.has_changed && self.sampler.walks_waits_at_start();
        // Python frees its threads' frames before their last waits end, and a sleeping thread can be
        // moved into a cgroup.
        has_early_stacks || waits.can_afford_listing(self.has_changed)
    }

    /// Takes an exited process out of the target, before its pid can be reused.
    fn handle_exit(&mut self, index: usize) -> Result<()> {
        if let Target::Selected(selection) = &mut self.target {
            let pid = selection.processes.swap_remove(index).pid;
            log::debug!("pid {pid} has exited");
            selection.exited.push(pid);
        }
        self.sampler.retarget(&self.target)
    }

    /// Closes the current window and opens the next.
    pub fn close_window(&mut self) -> Result<PendingRecording> {
        self.poll(Take::OpenTime, Then::GoOn)?;
        Ok(PendingRecording { stats: self.take_stats()?, analyzed: self.queue.close_window()? })
    }

    pub fn stop(mut self) -> Result<Stopped> {
        self.poll(Take::OpenTime, Then::Stop)?;
        self.tracker.task_sampler.iter().for_each(TaskSampler::finish);
        // Picks up a sample that was under way.
        self.poll(Take::Samples, Then::Stop)?;
        Ok(Stopped {
            stats: self.take_stats()?,
            queue: self.queue,
            processes: self.tracker.processes,
        })
    }

    fn take_stats(&mut self) -> Result<WindowStats> {
        let total = Counts {
            backlog: self.queue.dropped,
            stackless_waits: self.waits.as_ref().map_or(0, |waits| waits.stackless),
            dropped_tasks: self.dropped_tasks,
            ..self.sampler.counts()?
        };
        let started = std::mem::replace(&mut self.started, self.pace.last_poll);
        Ok(WindowStats {
            counts: total.since(std::mem::replace(&mut self.counted, total)),
            mode: if self.waits.is_some() { Mode::Wall } else { Mode::Cpu },
            threads_left_out: self
                .waits
                .as_mut()
                .map_or(0, |waits| std::mem::take(&mut waits.left_out)),
            oldest_tasks: std::mem::take(&mut self.oldest_tasks),
            frequency_hz: self.frequency_hz,
            lacks_python: !self.has_python,
            lacks_repair: self.sampler.lacks_repair(),
            missing_features: self.sampler.missing_features(),
            tables: self.tracker.walker_sync.take_report(),
            ended: Time(Time::now().0 - self.pace.last_poll.elapsed().as_nanos() as u64),
            duration: self.pace.last_poll - started,
        })
    }

    fn poll(&mut self, take: Take, then: Then) -> Result<()> {
        let (mut listing, keep_sampling) = (self.list_open_waits(take)?, then == Then::GoOn);
        let settled = Time(Time::now().0.saturating_sub(SAMPLE_LATENCY_NS));
        self.pace.last_poll = Instant::now();
        let RawBatch { mut samples, mut ended_waits, mut code_objects, epoch } =
            self.sampler.take_samples(keep_sampling)?;
        if let Some(Listing { open, .. }) = &mut listing {
            samples.append(&mut open.stacks);
            code_objects.extend(std::mem::take(&mut open.code).into_records());
        }
        // Read after the samples, so that every change that came before one of them is there.
        self.apply_changes();
        if let Some(since) = keep_sampling.then(|| self.sampler.follow_hotplug()).flatten() {
            self.tracker.processes.recover(since);
        }
        if let Some((pid, executed)) = self.tracker.launched {
            samples.retain(|sample| sample.record.pid != pid || sample.time() >= executed);
            ended_waits.retain(|wait| wait.pid != pid || Time(wait.wait.since) >= executed);
        }
        self.track_sampled(&samples);
        let mut samples = self.tracker.with_processes(samples);
        if let Some(waits) = &mut self.waits {
            let process_at =
                |pid, time| self.tracker.processes.at(pid, time).cloned().unwrap_or_default();
            waits.update(&mut samples, ended_waits, listing, process_at);
        }
        let tasks = self.tracker.task_sampler.as_ref().map(TaskSampler::take).unwrap_or_default();
        self.dropped_tasks += tasks.dropped;
        self.oldest_tasks = self.oldest_tasks.max(tasks.oldest);
        code_objects.extend(tasks.code.into_records());
        let expiring = self.waits.as_ref().filter(|_| code_objects::is_expiry(epoch));
        let batch = Batch {
            samples,
            tasks: tasks.samples,
            kernel_code: std::mem::take(&mut self.tracker.kernel_code),
            new_cgroups: self.tracker.new_cgroups.take(),
            code_objects,
            epoch,
            waiting_code: expiring.map(Waits::code_in_use).unwrap_or_default(),
        };
        self.tracker.processes.forget_before(settled);
        self.queue.send(batch)
    }

    fn list_open_waits(&mut self, take: Take) -> Result<Option<Listing>> {
        if take == Take::Samples || self.waits.is_none() {
            return Ok(None);
        }
        // Their stacks can only be walked once the maps have their processes.
        self.adopt(self.target.members());
        self.tracker.walker_sync.wait();
        self.has_changed = false;
        let has_stack =
            |report: &_| self.waits.as_ref().is_some_and(|waits| waits.has_final_stack(report));
        let began = Time::now();
        let open = self.sampler.list_open_waits(&self.target, has_stack)?;
        Ok(Some(Listing { open, time: began..Time::now(), ends_window: take == Take::OpenTime }))
    }

    fn track_sampled(&mut self, samples: &[RawSample]) {
        for sample in samples {
            if self.tracker.adopt_sampled(sample.record.pid) {
                self.apply_changes();
            }
        }
        if self.tracker.reads_command_lines {
            self.tracker.processes.read_command_lines(&[], samples);
            self.apply_changes();
        }
    }

    /// Returns the processes that have started a program.
    fn apply_changes(&mut self) -> Vec<u32> {
        self.pace.last_changes = Instant::now();
        let applied = self.tracker.apply(self.sampler.take_changes(), &self.target);
        self.has_changed |= applied.has_changed;
        applied.started
    }
}
