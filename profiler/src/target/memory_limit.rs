//! How much memory our own cgroup lets us have.

use std::fs;
use std::path::{Path, PathBuf};

use super::cgroup_tree::{CgroupTree, cgroup_of};
use crate::sys::budget;

/// Where cgroup v1 has its memory controller.
const V1_MOUNT: &str = "/sys/fs/cgroup/memory";

/// Sets the memory budget to half of the cgroup's limit, or of `without_limit` bytes. The other half is for
/// what has a fixed bound: the kernel's maps, the samples that wait, and the profile.
pub fn set_memory_budget(without_limit: u64) {
    let system = rustix::system::sysinfo();
    let installed = system.totalram * u64::from(system.mem_unit);
    let limit = cgroup_limit().filter(|&limit| limit < installed).unwrap_or(without_limit);
    log::debug!("the memory budget is {} MiB", limit.min(installed) >> 21);
    budget::set_size(limit.min(installed) / 2);
}

/// The lowest memory limit of our cgroup and its ancestors.
fn cgroup_limit() -> Option<u64> {
    let tree = CgroupTree::default();
    let v2 = cgroup_of(std::process::id()).map(|name| tree.directories(&name)).unwrap_or_default();
    let v2 = v2.into_iter().map(|directory| (directory, "memory.max"));
    let limits = v2.chain(v1_directory().map(|directory| (directory, "memory.limit_in_bytes")));
    let lowest = |(directory, file): (PathBuf, &str)| {
        let read = |cgroup: &Path| fs::read_to_string(cgroup.join(file)).ok()?.trim().parse().ok();
        directory.ancestors().filter_map(read).min()
    };
    limits.filter_map(lowest).min()
}

fn v1_directory() -> Option<PathBuf> {
    let lines = fs::read_to_string("/proc/self/cgroup").ok()?;
    let (_, name) = lines.lines().find_map(|line| line.split_once(":memory:/"))?;
    Some(Path::new(V1_MOUNT).join(name))
}
