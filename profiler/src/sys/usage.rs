//! What profiling has cost.

use std::time::Duration;

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use super::procfs::Status;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu: Duration,
    pub rss_bytes: u64,
    pub peak_rss_bytes: u64,
}

impl Usage {
    /// Reads one process's usage. `getrusage` would mix a launched command in with the symbolizer.
    pub fn of_process(pid: u32) -> Option<Self> {
        let cpu = clock_getcpuclockid(Pid::from_raw(pid as i32)).ok()?.now().ok()?.into();
        let (rss_bytes, peak_rss_bytes) =
            Status::of(pid).and_then(|status| status.rss_and_its_peak()).unwrap_or_default();
        Some(Self { cpu, rss_bytes, peak_rss_bytes })
    }

    /// The usage of two processes that ran one after the other.
    pub fn add_sequential(self, next: Self) -> Self {
        Self {
            cpu: self.cpu + next.cpu,
            rss_bytes: next.rss_bytes,
            peak_rss_bytes: self.peak_rss_bytes.max(next.peak_rss_bytes),
        }
    }

    /// The usage of two processes that ran side by side.
    pub fn add_concurrent(self, other: Self) -> Self {
        Self {
            cpu: self.cpu + other.cpu,
            rss_bytes: self.rss_bytes + other.rss_bytes,
            peak_rss_bytes: self.peak_rss_bytes + other.peak_rss_bytes,
        }
    }
}
