//! Lost samples, and the other events that the sampler counts.

use std::time::Duration;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// Samples lost because the ring buffer was full.
    pub ring_full: u64,
    /// Samples lost because their stacks had been cleared.
    pub late: u64,
    /// Samples lost because too many were waiting for names.
    pub backlog: u64,
    /// Samples lost because they could not be parsed.
    pub malformed: u64,
    /// Ticks lost because the walkers took too long.
    pub overrun: u64,
    /// Stacks that were shortened to keep the walkers within their share of the CPU.
    pub shortened: u64,
    /// Await chains that changed while they were read.
    pub dropped_tasks: u64,
    pub collisions: u64,
    pub unfollowed_tasks: u64,
    pub throttles: u64,
    pub cpus_added: u64,
    pub run_time: Option<Duration>,
}

impl Counts {
    pub fn lost(&self) -> u64 {
        self.losses().into_iter().map(|(_, samples)| samples).sum()
    }

    /// The lost samples by their cause, as the metrics name it.
    pub fn losses(&self) -> [(&'static str, u64); 5] {
        [
            ("ring_full", self.ring_full),
            ("late", self.late),
            ("backlog", self.backlog),
            ("malformed", self.malformed),
            ("overrun", self.overrun),
        ]
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            ring_full: self.ring_full - earlier.ring_full,
            late: self.late - earlier.late,
            backlog: self.backlog - earlier.backlog,
            malformed: self.malformed - earlier.malformed,
            overrun: self.overrun - earlier.overrun,
            shortened: self.shortened - earlier.shortened,
            dropped_tasks: self.dropped_tasks - earlier.dropped_tasks,
            collisions: self.collisions - earlier.collisions,
            unfollowed_tasks: self.unfollowed_tasks - earlier.unfollowed_tasks,
            throttles: self.throttles - earlier.throttles,
            cpus_added: self.cpus_added - earlier.cpus_added,
            run_time: self.run_time.map(|time| time - earlier.run_time.unwrap_or_default()),
        }
    }
}
