//! Which processes are profiled.

mod cgroup;
mod cgroup_labels;
mod cgroup_name;
mod cgroup_tree;
mod command;
mod cpu_waits;
mod memory_limit;
mod name;
mod pid;
pub mod pod;
mod selection;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use self::cgroup::Cgroup;
pub use self::cgroup_labels::{CgroupLabels, Lookup, NewCgroups};
pub use self::cgroup_name::CgroupName;
pub use self::cgroup_tree::{CgroupTree, cgroup_of};
pub use self::command::{Command, Launched};
pub use self::cpu_waits::{CpuWaitWatch, CpuWaits};
pub use self::memory_limit::set_memory_budget;
pub use self::name::{Named, select_named};
pub use self::pid::{RunningProcess, check_process};
pub use self::selection::Selection;

#[derive(Clone)]
pub enum Target {
    Selected(Selection),
    /// A command that is yet to be launched, with its children.
    Command,
    Host,
}

impl Target {
    /// The target's processes and cgroups. Empty for a command and for the host.
    pub fn selection(&self) -> &Selection {
        static EMPTY: Selection = Selection::EMPTY;
        if let Self::Selected(selection) = self { selection } else { &EMPTY }
    }

    pub fn of_cgroup(cgroup: Cgroup) -> Self {
        Self::Selected(Selection { cgroups: vec![Arc::new(cgroup)], ..Selection::default() })
    }

    /// Whether the target takes in whatever starts in the host or in a cgroup.
    pub fn has_cgroups(&self) -> bool {
        matches!(self, Self::Host) || !self.selection().cgroups.is_empty()
    }

    /// The processes that belong to the target right now.
    pub fn members(&self) -> BTreeSet<u32> {
        if matches!(self, Self::Host) {
            return crate::sys::procfs::processes().collect();
        }
        let Selection { processes, cgroups, .. } = self.selection();
        let named = processes.iter().map(|process| process.pid);
        named.chain(cgroups.iter().flat_map(|cgroup| cgroup.members())).collect()
    }

    /// Whether a process has come to belong to the target other than by being forked from a member.
    pub fn has_gained(&self, pid: u32) -> bool {
        matches!(self, Self::Host)
            || self.selection().cgroups.iter().any(|cgroup| cgroup.holds(pid))
    }
}
