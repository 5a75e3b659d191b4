//! Follows the target's processes as they change, and keeps the walkers up to date with them.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;

use super::task_sampler::TaskSampler;
use super::walker_sync::{Update, WalkerSync};
use crate::process::{Processes, Snapshot};
use crate::runtime::CompiledCode;
use crate::sampler::{ChangeKind, Changes, KernelCode, RawSample};
use crate::sys::clock::Time;
use crate::target::{NewCgroups, Target};

/// The pid of interrupt work on a CPU that is otherwise idle.
const IDLE_TASK: u32 = 0;

pub struct Tracker {
    pub processes: Processes,
    pub walker_sync: WalkerSync,
    pub task_sampler: Option<TaskSampler>,
    code: CompiledCode,
    /// Most of a host's processes sleep, so these get their unwind tables only after a first sample.
    unsampled: HashSet<u32>,
    pub kernel_code: Vec<KernelCode>,
    pub new_cgroups: NewCgroups,
    /// A launched command, and the time until which it was still a copy of us.
    pub launched: Option<(u32, Time)>,
    pub reads_command_lines: bool,
}

pub struct Applied {
    /// The processes that have started a program.
    pub started: Vec<u32>,
    /// Whether a process that was already tracked has changed.
    pub has_changed: bool,
}

impl Tracker {
    pub fn new(
        walker_sync: WalkerSync,
        task_sampler: Option<TaskSampler>,
        code: CompiledCode,
        reads_command_lines: bool,
    ) -> Self {
        Self {
            processes: Processes::default(),
            walker_sync,
            task_sampler,
            code,
            unsampled: HashSet::default(),
            kernel_code: Vec::new(),
            new_cgroups: NewCgroups::default(),
            launched: None,
            reads_command_lines,
        }
    }

    /// Those that `may_sleep` get no unwind tables until they are sampled.
    pub fn adopt(&mut self, pids: BTreeSet<u32>, may_sleep: bool) {
        for pid in pids {
            if !self.processes.is_tracked(pid) {
                self.processes.adopt(pid);
                self.new_cgroups.note_process(pid);
                self.unsampled.extend(may_sleep.then_some(pid));
            }
        }
    }

    /// Returns whether the process is new, as one is that has been moved into the cgroup.
    pub fn adopt_sampled(&mut self, pid: u32) -> bool {
        let is_new = pid != IDLE_TASK && !self.processes.is_tracked(pid);
        if is_new {
            self.processes.adopt(pid);
        }
        is_new
    }

    pub fn apply(&mut self, changes: Changes, target: &Target) -> Applied {
        self.kernel_code.extend(changes.kernel_code);
        let execs =
            changes.processes.iter().filter(|it| matches!(it.kind, ChangeKind::Executed { .. }));
        let started = Vec::from_iter(execs.map(|change| change.pid));
        let mut has_changed = false;
        for change in changes.processes {
            has_changed |= self.processes.is_tracked(change.pid);
            let mut is_launched = false;
            if let Some((pid, executed)) = &mut self.launched
                && *pid == change.pid
                && matches!(change.kind, ChangeKind::Executed { .. })
            {
                (is_launched, *executed) = (true, change.time.min(*executed));
            }
            self.processes.apply(change, |pid| is_launched || target.has_gained(pid));
        }
        if let Some(since) = changes.missed_since {
            self.processes.recover(since);
        }
        if target.has_cgroups() {
            let ours = started.iter().filter(|&&pid| self.processes.is_tracked(pid));
            ours.for_each(|&pid| self.new_cgroups.note_process(pid));
        }
        let changed = self.processes.take_changed();
        if self.reads_command_lines {
            // Now, because a short process is gone before its samples are read.
            self.processes.read_command_lines(&Vec::from_iter(changed.iter().copied()), &[]);
        }
        self.sync_walkers(changed);
        Applied { started, has_changed }
    }

    /// Gives each sample its process as it was at the time.
    pub fn with_processes(&mut self, samples: Vec<RawSample>) -> Vec<(RawSample, Arc<Snapshot>)> {
        self.processes.check_with_samples(&samples);
        let woken =
            samples.iter().map(|sample| sample.record.pid).filter(|pid| self.unsampled.remove(pid));
        let woken = Vec::from_iter(woken.chain(self.processes.take_changed()));
        self.sync_walkers(woken);
        let (unknown, idle) = (Arc::default(), Arc::new(Snapshot::of_idle_task()));
        let samples = samples.into_iter().map(|sample| {
            let process = match sample.record.pid {
                IDLE_TASK => &idle,
                pid => self.processes.at(pid, sample.time()).unwrap_or(&unknown),
            };
            (sample, Arc::clone(process))
        });
        samples.collect()
    }

    fn sync_walkers(&mut self, pids: impl IntoIterator<Item = u32>) {
        let update = |pid| {
            let process = self.processes.now(pid).cloned();
            if process.is_none() {
                self.unsampled.remove(&pid);
            }
            self.code.set_snapshot(pid, process.as_ref());
            self.task_sampler.iter().for_each(|tasks| tasks.update(pid, process.clone()));
            Update { pid, process, wants_tables: !self.unsampled.contains(&pid) }
        };
        let updates = pids.into_iter().map(update).collect();
        self.walker_sync.send(updates);
    }
}
