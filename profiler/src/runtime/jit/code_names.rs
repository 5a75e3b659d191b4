//! The names that a perf map has given to ranges of code.

use std::ops::Range;
use std::sync::Arc;

use rangemap::RangeMap;

use crate::sys::budget::{Charge, NoRoom};
use crate::sys::clock::Time;

/// About a million names, however large the memory budget is.
const MAX_BYTES: u64 = 128 << 20;
/// What a range takes besides the text of its name.
const RANGE_BYTES: usize = 112;
/// A name that covers more older ones than this replaces them all, even those that are the same.
const MAX_COMPARED: usize = 16;

#[derive(Default)]
pub struct CodeNames {
    /// Each name, and the time from which it is known to hold. A map has no times of its own.
    names: RangeMap<u64, (Arc<str>, Time)>,
    /// Also covers the names that have been replaced since they were last counted.
    charge: Charge,
    counted_bytes: u64,
}

impl CodeNames {
    pub fn at(&self, address: u64, time: Time) -> Option<&Arc<str>> {
        self.names.get(&address).filter(|(_, since)| *since <= time).map(|(name, _)| name)
    }

    /// A name that replaces another only holds from now on.
    pub fn add(&mut self, range: Range<u64>, name: Arc<str>) -> Result<(), NoRoom> {
        let (count_before, now) = (self.names.len(), Time::now());
        if self.names.overlapping(&range).nth(MAX_COMPARED).is_some() {
            self.names.insert(range, (name.clone(), now));
        } else {
            let others = self.names.overlapping(&range).filter(|(_, (old, _))| *old != name);
            let reused =
                others.map(|(old, _)| (old.start.max(range.start)..old.end.min(range.end), now));
            let fresh = self.names.gaps(&range).map(|part| (part, Time::default()));
            for (part, since) in Vec::from_iter(reused.chain(fresh)) {
                self.names.insert(part, (name.clone(), since));
            }
        }
        let added = self.names.len().saturating_sub(count_before) * RANGE_BYTES + name.len();
        self.charge.grow(added as u64)?;
        self.count_if_due()
    }

    /// Counting takes as long as there are names, so it waits until the charge has grown by half.
    fn count_if_due(&mut self) -> Result<(), NoRoom> {
        if self.charge.bytes() > self.counted_bytes + self.counted_bytes / 2 {
            let bytes = self.names.iter().map(|(_, (name, _))| RANGE_BYTES + name.len());
            self.counted_bytes = bytes.sum::<usize>() as u64;
            self.charge.resize(self.counted_bytes)?;
        }
        (self.charge.bytes() <= MAX_BYTES).then_some(()).ok_or(NoRoom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_name_is_not_given_to_earlier_samples() {
        let mut names = CodeNames::default();
        names.add(0..20, "old".into()).unwrap();
        let before = Time::now();
        names.add(10..30, "new".into()).unwrap();
        let at = |time| [5, 15, 25].map(|address| names.at(address, time).map(|name| &**name));
        assert_eq!(at(before), [Some("old"), None, Some("new")]);
        assert_eq!(at(Time::now()), [Some("old"), Some("new"), Some("new")]);
    }

    #[test]
    fn replaced_names_leave_nothing_behind() {
        let mut names = CodeNames::default();
        (0..1000).for_each(|n| names.add(2 * n..2 * n + 1, "small".into()).unwrap());
        (0..100_000).for_each(|n| names.add(0..2000, format!("large {n}").into()).unwrap());
        assert!(names.names.len() == 1 && names.charge.bytes() < 1000);
    }
}
