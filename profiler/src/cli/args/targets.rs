//! The flags that select running processes, which several commands share.

use std::path::PathBuf;

use clap::Args;

use super::values::{pid, process_name};

#[derive(Args)]
pub struct Targets {
    /// Profile these processes: all their threads, and children forked from now on
    #[arg(short, long, group = "target", value_delimiter = ',', value_parser = pid, help_heading = "Target")]
    pub pid: Vec<u32>,
    /// With --pid, also profile the descendants that already exist, such as a server's workers
    #[arg(short, long, help_heading = "Target")]
    pub subprocesses: bool,
    /// Profile each process with this name, executable or script, and all its descendants
    #[arg(long, group = "target", value_parser = process_name, help_heading = "Target")]
    pub name: Option<String>,
    /// Profile a cgroup and those below it
    #[arg(long, group = "target", value_name = "PATH", help_heading = "Target")]
    pub cgroup: Option<PathBuf>,
    /// Profile a systemd unit
    #[arg(long, group = "target", value_name = "NAME", help_heading = "Target")]
    pub unit: Option<String>,
    /// Profile the whole host
    #[arg(long, group = "target", help_heading = "Target")]
    pub all: bool,
}
