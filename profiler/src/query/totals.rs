//! The samples of each recorded window by group. Sums keep these, so a spike can be found at any age.

use std::time::Duration;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use jiff::Timestamp;

use super::group::Group;
use super::own::{OwnCode, OwnRule};
use super::standing::Standings;
use crate::profile::{Mode, Profile, Window};

#[derive(Clone, Default, PartialEq)]
pub struct Totals {
    pub mode: Mode,
    pub frequency_hz: u32,
    /// The groups have no pids, of which a busy host has thousands in a minute.
    pub groups: IndexSet<Group, RandomState>,
    /// In the order of the windows' numbers.
    pub windows: Vec<WindowTotals>,
}

#[derive(Clone, PartialEq)]
pub struct WindowTotals {
    pub start: Timestamp,
    pub length: Duration,
    /// The index of each group that has samples, with their number.
    pub samples: Vec<(u32, u64)>,
}

impl Totals {
    /// The totals of a profile, as one window. The default rule for own code says which waits are idle.
    pub fn of(profile: &Profile, window: &Window) -> Self {
        let own = match profile.mode {
            Mode::Cpu => OwnCode::unknown(profile),
            _ => OwnRule::default().apply(profile),
        };
        let standings = Standings::of(profile, &own);
        let (mut groups, mut samples) = (IndexSet::default(), HashMap::<u32, u64>::default());
        for entry in profile.entries() {
            let group = Group { pid: None, ..Group::of(profile, entry, &standings) };
            *samples.entry(groups.insert_full(group).0 as u32).or_default() += entry.samples;
        }
        let mut samples = Vec::from_iter(samples);
        samples.sort_unstable();
        let only = WindowTotals { start: window.start, length: window.length, samples };
        Self { mode: profile.mode, frequency_hz: profile.frequency_hz, groups, windows: vec![only] }
    }

    /// Adds the windows that follow, which must have the same mode and frequency.
    pub fn append(&mut self, later: Self) {
        let indexes = later.groups.into_iter().map(|group| self.groups.insert_full(group).0 as u32);
        let indexes = Vec::from_iter(indexes);
        for mut window in later.windows {
            window.samples.iter_mut().for_each(|(group, _)| *group = indexes[*group as usize]);
            window.samples.sort_unstable();
            self.windows.push(window);
        }
    }

    /// The time that so many samples stand for. Zero if the frequency is not known.
    pub fn seconds(&self, samples: u64) -> f64 {
        if self.frequency_hz == 0 { 0.0 } else { samples as f64 / f64::from(self.frequency_hz) }
    }
}

/// How many threads spend so many seconds in a window of that length.
pub fn threads_for(seconds: f64, length: Duration) -> f64 {
    // One sample more or less would be a spike in a very short window.
    seconds / length.as_secs_f64().max(1.0)
}
