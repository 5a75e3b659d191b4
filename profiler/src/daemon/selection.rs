//! The config's pids, cgroups and units as a target. A cgroup may come and go, as a unit's does.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::config::Config;
use crate::profile::Audience;
use crate::target::{Cgroup, CgroupName, CgroupTree, RunningProcess, Selection, Target, cgroup_of};
use crate::text::printable;

#[derive(Default)]
pub struct Selector {
    /// What the config names, and the cgroup that it was last found to be.
    cgroups: Vec<(CgroupName, Option<Arc<Cgroup>>)>,
    tree: CgroupTree,
    /// The pids whose descendants have been added. The kernel has followed their forks since.
    with_descendants: BTreeSet<u32>,
}

impl Selector {
    /// For a reload, `before` has the old selector and its target. A pid of that target stays the
    /// process that it was, even if that has exited.
    pub fn new(config: &Config, before: Option<(&Self, &Target)>) -> (Self, Target) {
        let mut selector = Self::default();
        if config.is_whole_host() {
            return (selector, Target::Host);
        }
        let current = before.map_or(&Target::Host, |(_, target)| target).selection();
        let (named, mut selection) = (config.pids(), Selection::default());
        if config.subprocesses {
            selector.with_descendants = named.iter().copied().collect();
            selection.named_ancestors = current.named_ancestors.clone();
            selection
                .named_ancestors
                .retain(|pid, ancestor| named.contains(ancestor) && !named.contains(pid));
        }
        for &pid in named.iter().chain(selection.named_ancestors.keys()) {
            let process = match current.processes.iter().find(|process| process.pid == pid) {
                None if !current.exited.contains(&pid) => RunningProcess::open(pid)
                    .inspect_err(|why| log::warn!("{why:#}"))
                    .ok()
                    .map(Arc::new),
                known => known.cloned(),
            };
            match process {
                Some(process) => selection.processes.push(process),
                None => selection.exited.push(pid),
            }
        }
        let paths = config.cgroups.iter().cloned().map(CgroupName::Path);
        for wanted in paths.chain(config.units.iter().cloned().map(CgroupName::Unit)) {
            let found = wanted.open(&selector.tree).map(Arc::new);
            let (CgroupName::Path(name) | CgroupName::Unit(name)) = &wanted;
            if found.is_none() {
                log::warn!("{} is not running, and is profiled once it is", printable(name));
            }
            selector.cgroups.push((wanted, found));
        }
        let mut selection = selector.with_cgroups(&selection);
        let is_new = |pid: &u32| before.is_none_or(|(old, _)| !old.with_descendants.contains(pid));
        let new = BTreeSet::from_iter(selection.named_pids().filter(is_new));
        if config.subprocesses {
            selection.add_descendants(new, usize::MAX);
        }
        // After a reload, descendants may be followed although they are not listed.
        if before.is_none()
            && let Some((note, count)) = selection.left_out()
        {
            log::warn!("{}", note.text(count, Audience::Service));
        }
        (selector, Target::Selected(selection))
    }

    /// Whether the process is in a wanted cgroup that the target lacks.
    pub fn is_in_new_cgroup(&self, pid: u32) -> bool {
        let is_missing =
            |found: &Option<Arc<Cgroup>>| found.as_ref().is_none_or(|it| it.is_removed());
        // This runs at each exec, and reading a process's cgroup costs the most.
        let cgroup = LazyCell::new(|| cgroup_of(pid));
        self.cgroups.iter().any(|(wanted, found)| {
            is_missing(found) && cgroup.as_ref().is_some_and(|it| wanted.contains(it, &self.tree))
        })
    }

    /// A new target, if a wanted cgroup has appeared that `current` lacks.
    pub fn with_new_cgroups(&mut self, current: &Target) -> Option<Target> {
        let mut has_appeared = false;
        for (wanted, found) in &mut self.cgroups {
            if found.as_ref().is_none_or(|cgroup| cgroup.is_removed()) {
                *found = wanted.open(&self.tree).map(Arc::new);
                has_appeared |= found.is_some();
            }
        }
        has_appeared.then(|| Target::Selected(self.with_cgroups(current.selection())))
    }

    fn with_cgroups(&self, processes: &Selection) -> Selection {
        let cgroups = self.cgroups.iter().filter_map(|(_, found)| found.clone()).collect();
        Selection { cgroups, ..processes.clone() }
    }
}
