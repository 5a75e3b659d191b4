//! The config's pids, cgroups and units as a target. A cgroup may come and go, as a unit's does.

use std::path::Path;

use super::config::Config;
use crate::target::{Cgroup, CgroupTree, RunningProcess, Target};
use crate::text::printable;

pub struct Selection {
    pub target: Target,
    /// What the config names, and its place in the target if it exists.
    cgroups: Vec<(Wanted, Option<usize>)>,
    tree: CgroupTree,
}

enum Wanted {
    Path(String),
    Unit(String),
}

impl Wanted {
    fn open(&self, tree: &CgroupTree) -> Option<Cgroup> {
        match self {
            Self::Path(path) => Cgroup::find(Path::new(path), tree),
            Self::Unit(unit) => Cgroup::find(&tree.unit_directory(unit)?, tree),
        }
    }
}

impl Selection {
    /// `pids` are those of the config that have not been seen to exit.
    pub fn new(config: &Config, pids: &mut Vec<u32>) -> Self {
        let mut selection =
            Self { target: Target::Host, cgroups: Vec::new(), tree: CgroupTree::default() };
        if config.pids.is_empty() && config.cgroups.is_empty() && config.units.is_empty() {
            return selection;
        }
        let open = |&pid| RunningProcess::open(pid).inspect_err(|why| log::warn!("{why:#}")).ok();
        let processes: Vec<_> = pids.iter().filter_map(open).collect();
        *pids = processes.iter().map(|process| process.pid).collect();
        let mut cgroups = Vec::new();
        let paths = config.cgroups.iter().cloned().map(Wanted::Path);
        for wanted in paths.chain(config.units.iter().cloned().map(Wanted::Unit)) {
            let found = wanted.open(&selection.tree);
            let (Wanted::Path(name) | Wanted::Unit(name)) = &wanted;
            if found.is_none() {
                log::warn!("{} is not running, and is profiled once it is", printable(name));
            }
            selection.cgroups.push((wanted, found.is_some().then_some(cgroups.len())));
            cgroups.extend(found);
        }
        selection.target = Target::Selected { processes, cgroups };
        selection
    }

    /// Whether a wanted cgroup has appeared that the target lacks.
    pub fn is_stale(&self) -> bool {
        self.cgroups.iter().any(|(wanted, place)| {
            place.is_none_or(|index| self.target.cgroups()[index].is_removed())
                && wanted.open(&self.tree).is_some()
        })
    }
}
