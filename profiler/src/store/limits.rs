//! What bounds a store.

use std::time::Duration;

use super::progress::Backend;

/// The most entries of a sum. A report over a busy day reads about twenty sums.
const MAX_ENTRIES: u64 = 8_000;
/// A small store's sums get fewer, so that it has room for this many.
const LEAST_SUMS: u64 = 64;
const TYPICAL_ENTRY_BYTES: u64 = 50;

#[derive(Clone)]
pub struct Limits {
    pub age: Duration,
    pub bytes: u64,
    /// The back ends that are pushed to. Only a recorded window can be pushed.
    pub backends: Vec<Backend>,
}

impl Limits {
    /// The space that a roll-up or a merged window may take. Most take far less.
    pub(super) fn bytes_per_sum(&self) -> u64 {
        self.bytes / LEAST_SUMS
    }

    pub(super) fn entries_per_sum(&self) -> usize {
        (self.bytes_per_sum() / TYPICAL_ENTRY_BYTES).clamp(1, MAX_ENTRIES) as usize
    }
}
