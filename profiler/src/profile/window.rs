//! A profile's place in a history of profiles.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// Counts up from one, even when the clock is set back. A sum has that of its first window.
    pub number: u64,
    /// How many recorded windows this one holds.
    pub count: u64,
    pub start: Timestamp,
    /// The time from the start to the end, with any short gaps between the windows of a sum.
    pub length: Duration,
    pub kind: WindowKind,
    /// Whether a sum lacks detail that its recorded windows had.
    pub is_thinned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WindowKind {
    Recorded,
    /// A sum that has replaced its windows, to save space.
    Merged,
    /// A sum that stands beside its windows, to save the time of reading them.
    RollUp,
}

impl Window {
    pub fn recorded(number: u64, start: Timestamp, length: Duration) -> Self {
        Self { number, count: 1, start, length, kind: WindowKind::Recorded, is_thinned: false }
    }

    pub fn last_number(&self) -> u64 {
        self.number.saturating_add(self.count - 1)
    }

    pub fn numbers(&self) -> RangeInclusive<u64> {
        self.number..=self.last_number()
    }

    pub fn end(&self) -> Timestamp {
        self.start.saturating_add(self.length).unwrap_or(Timestamp::MAX)
    }

    /// The roll-up of this window and the next. None if their numbers do not follow each other.
    pub fn rolled_up_with(&self, next: &Self) -> Option<Self> {
        let (start, end) = (self.start.min(next.start), self.end().max(next.end()));
        (self.last_number().checked_add(1)? == next.number).then(|| Self {
            number: self.number,
            count: self.count.saturating_add(next.count),
            start,
            length: end.duration_since(start).unsigned_abs(),
            kind: WindowKind::RollUp,
            is_thinned: self.is_thinned || next.is_thinned,
        })
    }

    /// Whether this window has all of the other's numbers and time.
    pub fn holds(&self, other: &Self) -> bool {
        (self.number <= other.number && other.last_number() <= self.last_number())
            && (self.start <= other.start && other.end() <= self.end())
    }
}
