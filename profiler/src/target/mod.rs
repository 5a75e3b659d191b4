//! Which processes are profiled.

mod cgroup;
mod command;
mod pid;
mod user;

pub use self::cgroup::Cgroup;
pub use self::command::{Command, Launched};
pub use self::pid::{RunningProcess, check_process};
pub use self::user::SudoUser;

pub enum Target {
    Processes(Vec<RunningProcess>),
    Command(Command),
    Cgroup(Cgroup),
    Host,
}

impl Target {
    /// The processes that belong to it right now.
    pub fn members(&self) -> Vec<u32> {
        match self {
            Self::Processes(processes) => processes.iter().map(|process| process.pid).collect(),
            Self::Command(_) => Vec::new(),
            Self::Cgroup(cgroup) => cgroup.members(),
            Self::Host => crate::procfs::processes().collect(),
        }
    }

    /// Whether a process has come to belong to it other than by being forked from a member.
    pub fn has_gained(&self, pid: u32) -> bool {
        match self {
            Self::Processes(_) | Self::Command(_) => false,
            Self::Cgroup(cgroup) => cgroup.holds(pid),
            Self::Host => true,
        }
    }
}
