//! How much of our time one file or process may take.

use std::time::Duration;

use super::clock::Time;

/// The most time that may be spent at once.
const BURST: Duration = Duration::from_secs(5);
/// In the long run, one part in this many may be spent.
const PARTS: u32 = 10;

/// A token bucket of time.
#[derive(Clone, Copy, Default)]
pub struct Allowance {
    /// When the bucket will be full again.
    full_at: Time,
}

impl Allowance {
    pub fn spend(&mut self, time: Duration) {
        self.full_at = Time(self.full_at.max(Time::now()).0 + (time * PARTS).as_nanos() as u64);
    }

    pub fn is_spent(&self) -> bool {
        self.full_at.since(Time::now()) > BURST * PARTS
    }

    pub fn is_full(&self) -> bool {
        self.full_at <= Time::now()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_costs_add_up() {
        let mut allowance = Allowance::default();
        assert!(allowance.is_full());
        (0..4).for_each(|_| allowance.spend(BURST / 5));
        assert!(!allowance.is_full() && !allowance.is_spent());
        allowance.spend(BURST);
        assert!(allowance.is_spent());
    }
}
