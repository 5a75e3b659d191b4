//! The totals of each window of a store, so that a chart of any range needs no window read twice.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use rayon::prelude::*;
use serde::Serialize;

use super::chart_filter::ChartFilter;
use super::group::Group;
use super::own::OwnRule;
use super::range::TimeRange;
use super::standing::Standings;
use crate::profile::{Profile, State, Window};

const MAX_BARS: i64 = 400;
const BATCH: usize = 64;

#[derive(Default)]
pub struct History {
    groups: IndexSet<Group, RandomState>,
    /// The totals of each window by its number. None for a window that cannot be read.
    totals: HashMap<u64, Option<Totals>>,
}

/// The index of each group, with its seconds.
type Totals = Box<[(u32, f32)]>;

/// A store's use of time over a range, for the viewer.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct HistoryChart {
    groups: Vec<Group>,
    bars: Vec<HistoryBar>,
    /// Windows in the range that have not been read yet.
    pending: usize,
}

/// Some windows that follow each other. The times are milliseconds since 1970.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct HistoryBar {
    start: i64,
    end: i64,
    /// The seconds that the windows cover, which leaves out gaps.
    observed: f64,
    /// The most cores that the filter leaves of any one window, as a long bar hides a short spike.
    peak: f64,
    /// The seconds of each group, by its index.
    seconds: BTreeMap<usize, f32>,
}

impl History {
    /// Reads unread windows, newest first, for about `patience`. Then charts all that have been read.
    pub fn chart(
        &mut self,
        all: &[Window],
        range: TimeRange,
        filter: &ChartFilter,
        patience: Duration,
        rule: &OwnRule,
        read: impl Fn(&Window) -> Result<Option<Profile>> + Sync,
    ) -> HistoryChart {
        let stored = HashSet::from_iter(all.iter().map(|window| window.number));
        self.totals.retain(|number, _| stored.contains(number));
        let windows = Vec::from_iter(all.iter().filter(|it| range.overlaps(it.start, it.length)));
        let missing = windows.iter().rev().filter(|it| !self.totals.contains_key(&it.number));
        let (missing, began) = (Vec::from_iter(missing), Instant::now());
        for batch in missing.chunks(BATCH).take_while(|_| began.elapsed() < patience) {
            let totals = batch
                .par_iter()
                .map(|window| read(window).ok().flatten().map(|it| seconds_by_group(&it, rule)));
            for (window, totals) in batch.iter().zip(totals.collect::<Vec<_>>()) {
                let intern = |(group, seconds)| (self.groups.insert_full(group).0 as u32, seconds);
                let totals = totals.map(|totals| totals.into_iter().map(intern).collect());
                self.totals.insert(window.number, totals);
            }
        }
        self.draw(&windows, filter)
    }

    fn draw(&self, windows: &[&Window], filter: &ChartFilter) -> HistoryChart {
        let is_in_peak = |group: &Group| group.state == State::Running && filter.matches(group);
        let is_in_peak = Vec::from_iter(self.groups.iter().map(is_in_peak));
        let times =
            |window: &Window| (window.start.as_millisecond(), window.end().as_millisecond());
        let (first, last) = windows
            .iter()
            .map(|window| times(window))
            .fold((i64::MAX, i64::MIN), |all, one| (all.0.min(one.0), all.1.max(one.1)));
        let step = (last.saturating_sub(first) / MAX_BARS).max(1);
        let (mut bars, mut used, mut pending) =
            (BTreeMap::new(), IndexSet::<u32, RandomState>::default(), 0);
        for window in windows {
            let totals = self.totals.get(&window.number);
            pending += usize::from(totals.is_none());
            let Some(Some(totals)) = totals else { continue };
            let (start, end) = times(window);
            let new =
                || HistoryBar { start, end, observed: 0.0, peak: 0.0, seconds: BTreeMap::new() };
            let bar = bars.entry((start - first) / step).or_insert_with(new);
            (bar.start, bar.end) = (bar.start.min(start), bar.end.max(end));
            bar.observed += window.length.as_secs_f64();
            let mut running = 0.0;
            for &(group, seconds) in totals {
                *bar.seconds.entry(used.insert_full(group).0).or_default() += seconds;
                running += if is_in_peak[group as usize] { f64::from(seconds) } else { 0.0 };
            }
            // One sample more or less would be a spike in a very short window.
            bar.peak = bar.peak.max(running / window.length.as_secs_f64().max(1.0));
        }
        let groups = used.iter().map(|&group| self.groups[group as usize].clone()).collect();
        HistoryChart { groups, bars: bars.into_values().collect(), pending }
    }
}

fn seconds_by_group(profile: &Profile, rule: &OwnRule) -> HashMap<Group, f32> {
    let mut totals = HashMap::default();
    let standings = Standings::of(profile, &rule.apply(profile));
    for entry in profile.entries() {
        let seconds = entry.samples as f32 * profile.period().as_secs_f32();
        *totals.entry(Group::of(profile, entry, &standings).for_chart()).or_default() += seconds;
    }
    totals
}
