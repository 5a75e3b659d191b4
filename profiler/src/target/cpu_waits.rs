//! How long the target's threads could run but had no CPU, and which cgroup limit has held them back.
//!
//! A CPU profile has no samples of that time, so the scheduler's own statistics are read.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::cgroup_tree::{CgroupTree, cgroup_of};
use crate::sys::clock::thread_cpu_time;
use crate::sys::procfs::{self, Status};

/// The most threads and processes that are read. A larger target's waiting time is a lower bound.
const MAX_THREADS: usize = 1024;
const MAX_PROCESSES: usize = 64;
const MIN_INTERVAL: Duration = Duration::from_millis(200);
/// Readings take about one part in this many of a core.
const PAUSE_PER_READING: u32 = 1000;
/// Where cgroup v1 has its CPU controller.
const V1_MOUNT: &str = "/sys/fs/cgroup/cpu";

#[derive(Clone, Copy, Default)]
pub struct CpuWaits {
    /// The sum over all threads. Zero if the threads were not read.
    pub waited: Duration,
    /// The lowest limit, in cores, of the cgroups that were throttled.
    pub limit: Option<f64>,
}

/// Threads take their statistics with them when they exit, so they are read again and again.
pub struct CpuWaitWatch {
    reads_threads: bool,
    threads: HashMap<u32, ThreadReading>,
    /// Each cgroup that has a limit, with how often it had been throttled when it was first seen.
    cgroups: BTreeMap<PathBuf, u64>,
    tree: CgroupTree,
    /// None before the first reading.
    last: Option<Instant>,
    due: Instant,
    waited: Duration,
}

#[derive(Clone, Copy, Default)]
struct ThreadReading {
    /// The time on a CPU.
    ran: Duration,
    /// The kernel adds a wait only once it has ended.
    waited: Duration,
    /// Since when the thread has been seen to be runnable, without getting a CPU.
    starved_since: Option<Instant>,
    /// How long the last reading knows that to have lasted.
    starved: Duration,
}

impl CpuWaitWatch {
    /// A profile that has waits needs only the cgroups.
    pub fn new(reads_threads: bool) -> Self {
        Self {
            reads_threads,
            threads: HashMap::default(),
            cgroups: BTreeMap::new(),
            tree: CgroupTree::default(),
            last: None,
            due: Instant::now(),
            waited: Duration::ZERO,
        }
    }

    pub fn read_if_due(&mut self, pids: impl Iterator<Item = u32>) {
        if Instant::now() >= self.due {
            self.read(pids);
        }
    }

    pub fn finish(mut self, pids: impl Iterator<Item = u32>) -> CpuWaits {
        self.read(pids);
        let throttled = self.cgroups.iter().filter(|&(it, &before)| throttlings(it) > Some(before));
        CpuWaits {
            waited: self.waited + self.threads.values().map(|thread| thread.starved).sum(),
            limit: throttled.filter_map(|(cgroup, _)| limit_of(cgroup)).min_by(f64::total_cmp),
        }
    }

    fn read(&mut self, pids: impl Iterator<Item = u32>) {
        let (now, cpu_before, pids) = (Instant::now(), thread_cpu_time(), Vec::from_iter(pids));
        pids.iter().take(MAX_PROCESSES).for_each(|&pid| self.note_cgroups(pid));
        let threads =
            pids.iter().filter(|_| self.reads_threads).flat_map(|&pid| procfs::threads(pid));
        let (before, elapsed) = (std::mem::take(&mut self.threads), self.last.map(|it| now - it));
        for tid in threads.take(MAX_THREADS) {
            let Some(mut reading) = ThreadReading::of(tid) else { continue };
            let earlier = before.get(&tid);
            let has_not_run = earlier.is_none_or(|it| it.ran == reading.ran);
            if has_not_run && Status::of(tid).is_some_and(|it| it.is_runnable()) {
                let since = earlier.and_then(|it| it.starved_since).unwrap_or(now);
                (reading.starved_since, reading.starved) = (Some(since), now - since);
            }
            // A wait may have begun before the recording, and a new thread may have come from elsewhere.
            let earlier = earlier.copied().unwrap_or_default();
            let at_most = elapsed.unwrap_or_default() + earlier.starved;
            self.waited += reading.waited.saturating_sub(earlier.waited).min(at_most);
            self.threads.insert(tid, reading);
        }
        self.last = Some(now);
        self.due = now + MIN_INTERVAL.max((thread_cpu_time() - cpu_before) * PAUSE_PER_READING);
    }

    fn note_cgroups(&mut self, pid: u32) {
        let v2 = cgroup_of(pid).map(|name| self.tree.directories(&name)).unwrap_or_default();
        for directory in v2.into_iter().chain(v1_directory(pid)) {
            for cgroup in directory.ancestors().take_while(|it| it.join("cgroup.procs").exists()) {
                if !self.cgroups.contains_key(cgroup) && limit_of(cgroup).is_some() {
                    self.cgroups.extend(throttlings(cgroup).map(|count| (cgroup.into(), count)));
                }
            }
        }
    }
}

impl ThreadReading {
    fn of(tid: u32) -> Option<Self> {
        let text = fs::read_to_string(format!("/proc/{tid}/task/{tid}/schedstat")).ok()?;
        let mut times = text.split(' ').map(|it| it.parse().ok().map(Duration::from_nanos));
        Some(Self { ran: times.next()??, waited: times.next()??, ..Self::default() })
    }
}

fn v1_directory(pid: u32) -> Option<PathBuf> {
    let lines = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    lines.lines().find_map(|line| {
        let (controllers, name) = line.split_once(':')?.1.split_once(":/")?;
        controllers.split(',').any(|it| it == "cpu").then(|| Path::new(V1_MOUNT).join(name))
    })
}

/// The limit in cores. Without one, v2 has the quota `max` and v1 has -1.
fn limit_of(cgroup: &Path) -> Option<f64> {
    let read = |file| fs::read_to_string(cgroup.join(file)).ok();
    let text = read("cpu.max")
        .or_else(|| Some(read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?))?;
    let mut numbers = text.split_whitespace().map(|it| it.parse::<u64>().ok());
    Some(numbers.next()?? as f64 / numbers.next()?? as f64)
}

fn throttlings(cgroup: &Path) -> Option<u64> {
    let text = fs::read_to_string(cgroup.join("cpu.stat")).ok()?;
    text.lines().find_map(|line| line.strip_prefix("nr_throttled ")?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_read_from_either_version() {
        let limit = |files: &[(&str, &str)]| {
            let cgroup = tempfile::tempdir().unwrap();
            files
                .iter()
                .for_each(|(name, text)| fs::write(cgroup.path().join(name), text).unwrap());
            limit_of(cgroup.path())
        };
        let v1 = |quota| limit(&[("cpu.cfs_quota_us", quota), ("cpu.cfs_period_us", "100000\n")]);
        assert_eq!([v1("25000\n"), v1("-1\n")], [Some(0.25), None]);
        let v2 = |text| limit(&[("cpu.max", text)]);
        assert_eq!([v2("150000 100000\n"), v2("max 100000\n")], [Some(1.5), None]);
    }
}
