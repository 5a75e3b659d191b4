//! Which processes are profiled.

mod cgroup;
mod cgroup_tree;
mod command;
mod pid;
mod user;

use std::collections::BTreeSet;

pub use self::cgroup::Cgroup;
pub use self::cgroup_tree::CgroupTree;
pub use self::command::{Command, Launched};
pub use self::pid::{RunningProcess, check_process};
pub use self::user::SudoUser;

pub enum Target {
    /// These processes with their children, and these cgroups with those below them.
    Selected {
        processes: Vec<RunningProcess>,
        cgroups: Vec<Cgroup>,
    },
    Command(Command),
    Host,
}

impl Target {
    pub fn processes(&self) -> &[RunningProcess] {
        if let Self::Selected { processes, .. } = self { processes } else { &[] }
    }

    pub fn cgroups(&self) -> &[Cgroup] {
        if let Self::Selected { cgroups, .. } = self { cgroups } else { &[] }
    }

    /// The processes that belong to it right now.
    pub fn members(&self) -> BTreeSet<u32> {
        if matches!(self, Self::Host) {
            return crate::procfs::processes().collect();
        }
        let named = self.processes().iter().map(|process| process.pid);
        named.chain(self.cgroups().iter().flat_map(Cgroup::members)).collect()
    }

    /// Whether a process has come to belong to it other than by being forked from a member.
    pub fn has_gained(&self, pid: u32) -> bool {
        matches!(self, Self::Host) || self.cgroups().iter().any(|cgroup| cgroup.holds(pid))
    }
}
