//! One memory budget for all that grows with a target's data, in the agent and in its symbolizer.
//!
//! No holder may have more than it leaves free. So a few large files cannot crowd out the ordinary ones.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static BUDGET: Budget = Budget::new(u64::MAX);

struct Budget {
    size: AtomicU64,
    used: AtomicU64,
}

#[derive(Debug, thiserror::Error)]
#[error("the memory budget has no room")]
pub struct NoRoom;

/// The share of the budget that one cache or table holds. Dropping the charge frees that share.
pub struct Charge {
    budget: &'static Budget,
    bytes: u64,
}

/// Sets the budget. Before the first call, no charge is refused.
pub fn set_size(bytes: u64) {
    BUDGET.size.store(bytes, Relaxed);
}

/// Whether over half of the budget is in use, so that idle caches should be dropped.
pub fn is_tight() -> bool {
    BUDGET.used.load(Relaxed) > BUDGET.size.load(Relaxed) / 2
}

impl Budget {
    const fn new(size: u64) -> Self {
        Self { size: AtomicU64::new(size), used: AtomicU64::new(0) }
    }
}

impl Default for Charge {
    fn default() -> Self {
        Self { budget: &BUDGET, bytes: 0 }
    }
}

impl Charge {
    pub fn new(bytes: u64) -> Result<Self, NoRoom> {
        let mut charge = Self::default();
        charge.resize(bytes).map(|()| charge)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The most that this charge could be resized to now.
    pub fn ceiling(&self) -> u64 {
        self.ceiling_at(self.budget.used.load(Relaxed))
    }

    pub fn grow(&mut self, bytes: u64) -> Result<(), NoRoom> {
        self.resize(self.bytes.saturating_add(bytes))
    }

    /// Shrinking never fails. After a failure the charge is as it was.
    pub fn resize(&mut self, bytes: u64) -> Result<(), NoRoom> {
        let resized = |used| (bytes <= self.ceiling_at(used)).then(|| used - self.bytes + bytes);
        self.budget.used.fetch_update(Relaxed, Relaxed, resized).map_err(|_| NoRoom)?;
        self.bytes = bytes;
        Ok(())
    }

    fn ceiling_at(&self, used: u64) -> u64 {
        let left_by_others = self.budget.size.load(Relaxed).saturating_sub(used - self.bytes);
        (left_by_others / 2).max(self.bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_holders_leave_room_for_a_small_one() {
        static SMALL: Budget = Budget::new(1000);
        let take = |bytes| {
            let mut charge = Charge { budget: &SMALL, bytes: 0 };
            charge.resize(bytes).ok().map(|()| charge)
        };
        let mut large = Vec::from_iter((0..10).filter_map(|_| take(300)));
        assert_eq!(large.len(), 2);
        assert!(take(200).is_some() && take(201).is_none());
        assert!(large[0].grow(51).is_err() && large[0].bytes() == 300);
        large.clear();
        assert!(take(500).is_some() && take(501).is_none());
    }
}
