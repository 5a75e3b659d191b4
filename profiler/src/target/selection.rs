//! A target that is made of running processes and cgroups.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::cgroup::Cgroup;
use super::pid::RunningProcess;
use crate::profile::Note;
use crate::sys::procfs::{self, Stat};

#[derive(Clone, Default)]
pub struct Selection {
    /// Running processes. The children that they fork from now on belong to the target too.
    pub processes: Vec<Arc<RunningProcess>>,
    /// The pids that have left `processes` by exiting. Their children still belong to the target.
    pub exited: Vec<u32>,
    /// Each cgroup stands for its whole subtree.
    pub cgroups: Vec<Arc<Cgroup>>,
    /// For each process that the user did not name, the named one that it descends from.
    pub named_ancestors: BTreeMap<u32, u32>,
    /// Named processes whose descendants must be listed again once the kernel follows their forks.
    pub to_list_again: BTreeSet<u32>,
}

impl Selection {
    pub(super) const EMPTY: Self = Self {
        processes: Vec::new(),
        exited: Vec::new(),
        cgroups: Vec::new(),
        named_ancestors: BTreeMap::new(),
        to_list_again: BTreeSet::new(),
    };

    pub fn of_processes(processes: impl IntoIterator<Item = RunningProcess>) -> Self {
        Self { processes: processes.into_iter().map(Arc::new).collect(), ..Self::default() }
    }

    /// Whether all named processes have exited, and all cgroups are removed.
    pub fn is_gone(&self) -> bool {
        self.named_pids().next().is_none() && self.cgroups.iter().all(|it| it.is_removed())
    }

    /// The named processes that are still running.
    pub fn named_pids(&self) -> impl Iterator<Item = u32> {
        self.processes.iter().map(|it| it.pid).filter(|pid| !self.named_ancestors.contains_key(pid))
    }

    pub fn pid_count(&self) -> usize {
        self.processes.len() + self.exited.len()
    }

    /// Adds the running descendants of `named`, until the selection has `max_pids`.
    pub fn add_descendants(&mut self, named: BTreeSet<u32>, max_pids: usize) {
        for (pid, ancestor) in self.missing_descendants(&named) {
            if self.pid_count() < max_pids
                && let Ok(process) = RunningProcess::open(pid)
            {
                self.processes.push(Arc::new(process));
                self.named_ancestors.insert(pid, ancestor);
            }
        }
        self.to_list_again = named;
    }

    /// A note on the running descendants that the selection lacks, with their count. Only true
    /// before sampling starts, as forks are followed from then on.
    pub fn left_out(&self) -> Option<(Note, u64)> {
        let may_open = |&pid: &u32| procfs::address_space(pid).is_ok();
        let left_out = self.missing_descendants(&self.named_pids().collect()).into_keys();
        let left_out = left_out.filter(|&pid| Stat::of(pid).is_some_and(|it| !it.is_exiting));
        let lacks_permission = !self.to_list_again.is_empty();
        let count = left_out.filter(|pid| !(lacks_permission && may_open(pid))).count();
        (count > 0).then_some((Note::DescendantsLeftOut { lacks_permission }, count as u64))
    }

    /// Maps each descendant that the selection lacks to its nearest named ancestor. The agent is
    /// left out.
    fn missing_descendants(&self, named: &BTreeSet<u32>) -> BTreeMap<u32, u32> {
        if named.is_empty() {
            return BTreeMap::new();
        }
        let ours = std::process::id();
        let known =
            BTreeSet::from_iter(self.processes.iter().map(|it| it.pid).chain(self.exited.clone()));
        let mut descendants = procfs::descendants(named.iter().copied().chain([ours]).collect());
        descendants.retain(|&pid, &mut ancestor| {
            ancestor != ours
                && !known.contains(&pid)
                && !self.cgroups.iter().any(|it| it.holds(pid))
        });
        descendants
    }
}
