//! What a memory profile knows besides its stacks.

use serde::{Deserialize, Serialize};

use crate::text::bytes;

/// Stored profiles have these names, so they cannot change. All is empty in a profile of time.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Heap {
    /// What one sample of a small block stands for, which sets the noise. Zero if that is not known.
    #[serde(skip)]
    pub bytes_per_sample: u64,
    /// None unless the profile is a single recording of ours.
    pub totals: Option<HeapTotals>,
    /// Milliseconds since the start, each with the bytes that were live then.
    pub live_over_time: Vec<[u64; 2]>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HeapTotals {
    pub live_bytes: u64,
    pub allocated_bytes: u64,
    pub rss_start_bytes: u64,
    pub rss_end_bytes: u64,
    /// The growth of the resident set that no stack accounts for.
    pub unattributed_bytes: u64,
    /// By how much the live bytes have grown, which can be more than the resident set has.
    pub gained_bytes: u64,
    pub slowdown_percent: f64,
    /// The target has exited, so its resident set is that of the last look before.
    pub has_exited: bool,
}

impl Heap {
    /// Whether the recording has seen anything allocated, or the resident set grow.
    pub fn has_changed(&self) -> bool {
        self.totals.is_some_and(|it| it.allocated_bytes > 0 || it.unattributed_bytes > 0)
    }

    /// What one sample adds to a count, which is 1 in a profile of time.
    pub fn step(&self) -> f64 {
        self.bytes_per_sample.max(1) as f64
    }

    /// What still holds for some of the profile's stacks.
    pub fn of_part(&self) -> Self {
        self.of_sum(self)
    }

    /// What still holds for the sum of two profiles.
    pub(super) fn of_sum(&self, other: &Self) -> Self {
        Self {
            bytes_per_sample: self.bytes_per_sample.max(other.bytes_per_sample),
            ..Self::default()
        }
    }
}

impl HeapTotals {
    /// In percent. Past this the probes take nearly all the time, and the rest cannot be estimated.
    pub const MAX_SLOWDOWN: f64 = 500.0;

    /// How much of the resident set's growth is attributed, as a sentence.
    pub fn growth(self) -> String {
        let Self { rss_start_bytes, rss_end_bytes, unattributed_bytes, gained_bytes, .. } = self;
        let (start, end) = (bytes(rss_start_bytes), bytes(rss_end_bytes));
        let subject = match self.has_exited {
            true => "Up to the last look before the exit, the resident set",
            false => "The resident set",
        };
        let growth = rss_end_bytes.saturating_sub(rss_start_bytes);
        // Bytes that were never touched could hide a growth that has another cause.
        let is_in_doubt = gained_bytes / 5 > growth / 4;
        let attributed = match growth.saturating_sub(unattributed_bytes) {
            _ if self.has_exited && rss_start_bytes == rss_end_bytes => {
                return "The target has exited before its resident set was seen to change.".into();
            }
            _ if growth == 0 || (is_in_doubt && self.has_exited) => {
                return format!("{subject} went from {start} to {end}.");
            }
            _ if is_in_doubt => {
                return format!(
                    "{subject} grew by only {} to {end}, so some live bytes are in older or untouched pages.",
                    bytes(growth)
                );
            }
            0 => "none".into(),
            all if all == growth => "all".into(),
            part => bytes(part),
        };
        format!(
            "{subject} grew by {} to {end}, and {attributed} of that is attributed.",
            bytes(growth)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn far_more_live_bytes_than_growth_do_not_explain_it() {
        let is_explained = |gained_bytes| {
            let totals = HeapTotals { gained_bytes, rss_end_bytes: 1000, ..HeapTotals::default() };
            totals.growth().contains("all of that is attributed")
        };
        assert_eq!([1100, 2000].map(is_explained), [true, false]);
    }
}
