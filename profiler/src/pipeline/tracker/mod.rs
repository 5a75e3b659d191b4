//! Puts the kernel's events in order, so that each sample meets its process as it was at the time.
//!
//! The tracker starts no thread and writes to no map. It reads an [`EventSource`] and a
//! [`ProcessTable`], and returns what has changed, so tests can replay events without a kernel.

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod waits;

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};

pub use self::waits::WaitLosses;
use self::waits::{WaitListing, Waits};
use super::events::{EventSource, Then};
use super::held_files::Candidate;
use super::spec::SamplingSpec;
use crate::process::{ProcessTable, Processes, Snapshot};
use crate::resolve::Batch;
use crate::runtime;
use crate::runtime::code_objects;
use crate::sampler::{Change, ChangeKind, KernelCode, RawBatch, RawSample};
use crate::sys::clock::Time;
use crate::target::{NewCgroups, Target};

/// The pid of interrupt work on a CPU that is otherwise idle.
const IDLE_TASK: u32 = 0;
/// How long a sample can take from its timestamp to the ring buffer.
const SAMPLE_LATENCY_NS: u64 = 20_000_000;

pub struct Tracker {
    processes: Processes,
    /// The processes whose updates are yet to be returned.
    changed: HashSet<u32>,
    /// Most of a host's processes sleep, so these get their unwind tables only after a first sample.
    unsampled: HashSet<u32>,
    launch: Option<Launch>,
    reads_command_lines: bool,
    /// None unless waiting time is wanted.
    waits: Option<Waits>,
    /// A tracked process or thread has come or changed since the open waits were last listed.
    has_changed_since_listing: bool,
    kernel_code: Vec<KernelCode>,
    new_cgroups: NewCgroups,
    candidates: Vec<Candidate>,
}

/// A command that the agent has launched.
struct Launch {
    pid: u32,
    /// Until this time the process was a copy of the agent.
    executed: Time,
}

/// The latest state of a process whose mappings have changed, or that has exited.
pub struct ProcessUpdate {
    pub pid: u32,
    /// None once the process has exited.
    pub process: Option<Arc<Snapshot>>,
    pub wants_tables: bool,
}

/// What a poll takes from the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Take {
    Samples,
    /// Also the stacks of the waits that are open.
    OpenStacks,
    /// Also the time of those waits so far, as a window begins or ends.
    OpenTime,
}

pub struct Applied {
    pub updates: Vec<ProcessUpdate>,
    /// The processes that have started a program, tracked or not.
    pub started: Vec<u32>,
}

pub struct Polled {
    pub updates: Vec<ProcessUpdate>,
    pub batch: Batch,
    /// When the samples were taken from the kernel.
    pub time: Time,
}

impl Tracker {
    pub fn new(spec: &SamplingSpec, table: Box<dyn ProcessTable>) -> Self {
        Self {
            processes: Processes::with_table(runtime::HOOKS, table),
            changed: HashSet::default(),
            unsampled: HashSet::default(),
            launch: None,
            reads_command_lines: spec.by_process,
            waits: spec.waits.then(|| Waits::new(spec.frequency_hz)),
            has_changed_since_listing: false,
            kernel_code: Vec::new(),
            new_cgroups: NewCgroups::default(),
            candidates: Vec::new(),
        }
    }

    /// Starts tracking processes that are already running.
    pub fn adopt(&mut self, pids: BTreeSet<u32>, source: &mut impl EventSource) -> Applied {
        let may_sleep = matches!(source.target(), Target::Host) && self.waits.is_none();
        for pid in pids {
            if !self.processes.is_tracked(pid) {
                self.processes.adopt(pid);
                self.new_cgroups.note_process(pid);
                self.unsampled.extend(may_sleep.then_some(pid));
            }
        }
        self.apply_changes(source)
    }

    /// Tracks a child that has just started its program, and drops its samples from before that.
    pub fn adopt_launched(&mut self, pid: u32, source: &mut impl EventSource) -> Applied {
        self.launch = Some(Launch { pid, executed: source.now() });
        self.apply_changes(source)
    }

    /// Stops tracking all other processes. A later sample of one tracks it again.
    pub fn retain(&mut self, pids: &BTreeSet<u32>, source: &mut impl EventSource) -> Applied {
        self.processes.retain(|pid| pids.contains(&pid));
        self.apply_changes(source)
    }

    /// Applies the side-band records so far, which opens each new file while its process lives.
    pub fn apply_changes(&mut self, source: &mut impl EventSource) -> Applied {
        let started = self.replay_records(source);
        Applied { updates: self.take_updates(), started }
    }

    /// Takes the samples so far, and gives each its process as it was at the time.
    pub fn poll(
        &mut self,
        take: Take,
        then: Then,
        source: &mut impl EventSource,
    ) -> Result<Polled> {
        let mut listing = self.list_open_waits(take, source)?;
        let time = source.now();
        let RawBatch { mut samples, mut ended_waits, wait_details, mut code_objects, epoch } =
            source.take_samples(then)?;
        if let Some(WaitListing { open, .. }) = &mut listing {
            samples.append(&mut open.stacks);
            code_objects.extend(mem::take(&mut open.code).into_records());
        }

        // Records are read after the samples, so every change that came before a sample is applied.
        self.replay_records(source);
        if let Some(since) = (then == Then::GoOn).then(|| source.follow_hotplug()).flatten() {
            self.processes.recover(since);
        }
        if let Some(Launch { pid, executed }) = self.launch {
            samples.retain(|sample| sample.record.pid != pid || sample.time() >= executed);
            ended_waits.retain(|wait| wait.pid != pid || Time(wait.wait.since) >= executed);
        }
        self.learn_from_samples(&mut samples, source);

        let mut samples = self.with_processes(samples);
        if let Some(waits) = &mut self.waits {
            let process_at = |pid, time| self.processes.at(pid, time).cloned().unwrap_or_default();
            waits.update(&mut samples, ended_waits, wait_details, listing, process_at);
        }
        let expiring = self.waits.as_ref().filter(|_| code_objects::is_expiry(epoch));
        let batch = Batch {
            samples,
            tasks: Vec::new(),
            heap_stacks: Vec::new(),
            kernel_code: mem::take(&mut self.kernel_code),
            new_cgroups: self.new_cgroups.take(),
            code_objects,
            epoch,
            waiting_code: expiring.map(Waits::code_in_use).unwrap_or_default(),
        };
        let updates = self.take_updates();
        self.processes.forget_before(Time(time.0.saturating_sub(SAMPLE_LATENCY_NS)));
        Ok(Polled { updates, batch, time })
    }

    /// Whether the next poll should take [`Take::OpenStacks`].
    pub fn is_listing_due(&self, now: Time, walks_waits_at_start: bool) -> bool {
        let Some(waits) = &self.waits else { return false };
        // A new process's first waits were walked before its tables were there.
        let has_early_stacks = self.has_changed_since_listing && walks_waits_at_start;
        // Python frees its threads' frames before their last waits end, and a sleeping thread can be
        // moved into a cgroup.
        has_early_stacks || waits.can_afford_listing(now, self.has_changed_since_listing)
    }

    /// What could not be known about waits, since the last call.
    pub fn take_wait_losses(&mut self) -> WaitLosses {
        self.waits.as_mut().map(Waits::take_losses).unwrap_or_default()
    }

    /// The mappings since the last call whose files the kernel side has not known to be held.
    pub fn take_candidates(&mut self) -> Vec<Candidate> {
        mem::take(&mut self.candidates)
    }

    pub fn living_pids(&self) -> impl Iterator<Item = u32> {
        self.processes.living()
    }

    fn list_open_waits(
        &mut self,
        take: Take,
        source: &mut impl EventSource,
    ) -> Result<Option<WaitListing>> {
        let Some(waits) = self.waits.as_ref().filter(|_| take != Take::Samples) else {
            return Ok(None);
        };
        self.has_changed_since_listing = false;
        let began = source.now();
        let open = source.list_open_waits(|report| waits.has_final_stack(report))?;
        Ok(Some(WaitListing {
            open,
            time: began..source.now(),
            ends_window: take == Take::OpenTime,
        }))
    }

    /// Must follow each look at `/proc`, which may show a change whose record is yet to be read.
    /// Returns the processes that have started a program.
    fn replay_records(&mut self, source: &mut impl EventSource) -> Vec<u32> {
        let changes = source.take_changes();
        self.kernel_code.extend(changes.kernel_code);
        // For each reported target, whether all was known. It may be gone, and `/proc` no help.
        let mut reported = HashMap::<u32, bool>::default();
        changes
            .reports
            .iter()
            .for_each(|it| *reported.entry(it.pid).or_insert(true) &= it.is_held != 0);
        let mut started = Vec::new();
        for change in changes.processes {
            let is_exec = matches!(change.kind, ChangeKind::Executed { .. });
            started.extend(is_exec.then_some(change.pid));
            self.has_changed_since_listing |= self.processes.is_tracked(change.pid);
            let is_launch = is_exec && self.note_exec(&change);
            let is_wanted =
                |pid| is_launch || reported.contains_key(&pid) || source.target().has_gained(pid);
            self.processes.apply(change, is_wanted);
        }
        if let Some(since) = changes.missed_since {
            self.processes.recover(since);
        }
        if source.target().has_cgroups() {
            let is_new =
                |pid: &&u32| self.processes.is_tracked(**pid) && reported.get(pid) != Some(&true);
            started.iter().filter(is_new).for_each(|&pid| self.new_cgroups.note_process(pid));
        }
        let unknown = changes.reports.into_iter().filter(|report| report.is_held == 0);
        self.candidates.extend(unknown.filter_map(|report| {
            Some((report, self.processes.at(report.pid, Time(report.time_ns))?.clone()))
        }));
        let changed = Vec::from_iter(self.processes.take_changed());
        if self.reads_command_lines {
            // A short process is gone before its samples are read.
            self.processes.read_missing_command_lines(&changed);
        }
        self.changed.extend(changed);
        started
    }

    /// Returns whether the exec is one of the launched command.
    fn note_exec(&mut self, exec: &Change) -> bool {
        let launch = self.launch.as_mut().filter(|launch| launch.pid == exec.pid);
        launch.map(|launch| launch.executed = launch.executed.min(exec.time)).is_some()
    }

    /// A sample can show a process that was moved into the cgroup or has woken, and code that has moved.
    fn learn_from_samples(&mut self, samples: &mut [RawSample], source: &mut impl EventSource) {
        for pid in samples.iter().map(|sample| sample.record.pid) {
            if pid != IDLE_TASK && !self.processes.is_tracked(pid) {
                self.processes.adopt(pid);
                self.replay_records(source);
            }
            if self.unsampled.remove(&pid) {
                self.changed.insert(pid);
            }
        }
        if self.reads_command_lines {
            self.processes.read_sampled_command_lines(samples);
            self.replay_records(source);
            self.processes.add_titles(samples);
        }
        self.processes.check_with_samples(samples);
    }

    fn with_processes(&self, samples: Vec<RawSample>) -> Vec<(RawSample, Arc<Snapshot>)> {
        let (unknown, idle) = (Arc::default(), Arc::new(Snapshot::of_idle_task()));
        let with_process = |sample: RawSample| {
            let process = match sample.record.pid {
                IDLE_TASK => &idle,
                pid => self.processes.at(pid, sample.time()).unwrap_or(&unknown),
            };
            (sample, Arc::clone(process))
        };
        samples.into_iter().map(with_process).collect()
    }

    fn take_updates(&mut self) -> Vec<ProcessUpdate> {
        self.changed.extend(self.processes.take_changed());
        let update = |pid| {
            let process = self.processes.now(pid).cloned();
            if process.is_none() {
                self.unsampled.remove(&pid);
            }
            ProcessUpdate { pid, process, wants_tables: !self.unsampled.contains(&pid) }
        };
        mem::take(&mut self.changed).into_iter().map(update).collect()
    }
}
