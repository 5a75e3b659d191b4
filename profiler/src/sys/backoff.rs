//! When to try again after a failure that may pass.

use std::time::Duration;

use super::clock::Time;

/// Each failure doubles the wait, so a failure that lasts costs next to nothing.
#[derive(Clone, Copy, Default)]
pub struct Backoff {
    wait: Duration,
    due: Time,
}

impl Backoff {
    const FIRST_WAIT: Duration = Duration::from_secs(1);

    /// Whether the wait is over. True until the first failure.
    pub fn is_due(&self) -> bool {
        self.time_left().is_zero()
    }

    pub fn has_failed(&self) -> bool {
        !self.wait.is_zero()
    }

    pub fn time_left(&self) -> Duration {
        self.due.since(Time::now())
    }

    /// Counts a failed try that has taken `cost`, so that all tries together take a small share of
    /// the time.
    pub fn fail_costing(&mut self, cost: Duration, longest_wait: Duration) {
        self.wait = self.wait.max(cost * 30);
        self.fail(longest_wait);
    }

    /// Puts the next try at least `wait` from now.
    pub fn postpone(&mut self, wait: Duration) {
        self.due = self.due.max(Time(Time::now().0 + wait.as_nanos() as u64));
    }

    /// Counts a failed try. The wait is partly random, so that a fleet does not come back all at once.
    pub fn fail(&mut self, longest_wait: Duration) {
        self.wait = (self.wait * 2).clamp(Self::FIRST_WAIT, longest_wait);
        let wait = self.wait.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.due = Time(Time::now().0 + wait.as_nanos() as u64);
    }
}
