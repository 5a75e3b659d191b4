//! A history's use of time for the viewer, from the totals of each recorded window, which are read once.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;

use super::catalog::{Archive, Piece, bounds};
use super::reading::read_pieces;
use crate::profile::{State, Window};
use crate::query::chart_filter::ChartFilter;
use crate::query::filter::Filter;
use crate::query::group::Group;
use crate::query::range::TimeRange;
use crate::query::totals::{Totals, threads_for};

const MAX_BARS: i64 = 400;

#[derive(Default)]
pub struct History {
    /// The command line's filter, which holds for every chart.
    filter: Filter,
    groups: IndexSet<Group, RandomState>,
    /// The recorded windows that have been read, by number.
    points: BTreeMap<u64, Point>,
    unreadable: HashSet<Window>,
}

struct Point {
    window: Window,
    /// The index of each group, with its seconds.
    seconds: Box<[(u32, f32)]>,
}

/// A store's use of time over a range, for the viewer.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct HistoryChart {
    groups: Vec<Group>,
    bars: Vec<HistoryBar>,
    /// Windows in the range that have not been read yet.
    pending: u64,
}

/// Some recorded windows that follow each other. The times are milliseconds since 1970.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct HistoryBar {
    start: i64,
    end: i64,
    /// The least range whose stacks can be had with the bar's, which is wider in a merged window.
    from: i64,
    to: i64,
    /// The seconds that the windows cover, which leaves out gaps.
    observed: f64,
    /// The most cores that the filter leaves of any one window, as a long bar hides a short spike.
    peak: f64,
    /// The seconds of each group, by its index.
    seconds: BTreeMap<usize, f32>,
}

impl History {
    pub fn new(filter: Filter) -> Self {
        Self { filter, ..Self::default() }
    }

    /// Reads unread windows, newest first, for about `patience`. Then charts all that have been read.
    pub fn chart(
        &mut self,
        archive: &dyn Archive,
        range: TimeRange,
        filter: &ChartFilter,
        patience: Duration,
    ) -> Result<HistoryChart> {
        let catalog = archive.catalog()?;
        let oldest = catalog.windows.first().map_or(u64::MAX, |window| window.number);
        self.points = self.points.split_off(&oldest);
        let is_in_range = |window: &Window| range.overlaps(window.start, window.length);
        let mut pieces = catalog.pieces(&catalog.windows, |_| true);
        pieces.retain(|piece| {
            piece.windows.iter().any(|window| !self.has_read(window) && is_in_range(window))
        });
        pieces.reverse();

        let began = Instant::now();
        let take = |piece: Piece<'_>, totals| {
            self.add(piece.file.number, totals);
            if began.elapsed() < patience {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        let misses = read_pieces(archive, &catalog, pieces, |it| archive.read_totals(it), take);
        self.unreadable.extend(misses.unreadable.into_iter().map(|(window, _)| window));

        let windows = Vec::from_iter(catalog.windows.into_iter().filter(is_in_range));
        let pending = windows.iter().filter(|it| !self.has_read(it)).map(|it| it.count).sum();
        // A window that has gone is pending this once, as the next catalog has what it was merged into.
        self.unreadable.extend(misses.gone);
        Ok(HistoryChart { pending, ..self.draw(&windows, range, filter) })
    }

    fn has_read(&self, window: &Window) -> bool {
        self.points.range(window.numbers()).count() as u64 == window.count
            || self.unreadable.contains(window)
    }

    fn add(&mut self, first_number: u64, totals: Totals) {
        let index = |group: &Group| {
            let is_wanted = self.filter.accepts_group(group);
            is_wanted.then(|| self.groups.insert_full(group.clone().for_chart()).0 as u32)
        };
        let indexes = Vec::from_iter(totals.groups.iter().map(index));
        for (window, number) in totals.windows.iter().zip(first_number..=u64::MAX) {
            let seconds = window.samples.iter().filter_map(|&(group, samples)| {
                Some((indexes[group as usize]?, totals.seconds(samples) as f32))
            });
            let window = Window::recorded(number, window.start, window.length);
            self.points.insert(number, Point { window, seconds: seconds.collect() });
        }
    }

    fn draw(&self, stored: &[Window], range: TimeRange, filter: &ChartFilter) -> HistoryChart {
        let is_in_peak = |group: &Group| group.state == State::Running && filter.matches(group);
        let is_in_peak = Vec::from_iter(self.groups.iter().map(is_in_peak));
        let times = |it: &Window| (it.start.as_millisecond(), it.end().as_millisecond());
        let (first, last) = bounds(stored);
        let [first, last] =
            [first.max(range.since), last.min(range.until)].map(|it| it.as_millisecond());
        let step = (last.saturating_sub(first) / MAX_BARS).max(1);

        let (mut bars, mut used) = (BTreeMap::new(), IndexSet::<u32, RandomState>::default());
        for stored in stored {
            let points = self.points.range(stored.numbers()).map(|(_, point)| point);
            for Point { window, seconds } in
                points.filter(|it| range.overlaps(it.window.start, it.window.length))
            {
                let ((start, end), (from, to)) = (times(window), times(stored));
                let new = || HistoryBar {
                    start,
                    end,
                    from,
                    to,
                    observed: 0.0,
                    peak: 0.0,
                    seconds: BTreeMap::new(),
                };
                let bar = bars.entry((start - first).div_euclid(step)).or_insert_with(new);
                (bar.start, bar.end) = (bar.start.min(start), bar.end.max(end));
                (bar.from, bar.to) = (bar.from.min(from), bar.to.max(to));
                bar.observed += window.length.as_secs_f64();
                let mut running = 0.0;
                for &(group, seconds) in seconds {
                    *bar.seconds.entry(used.insert_full(group).0).or_default() += seconds;
                    running += if is_in_peak[group as usize] { f64::from(seconds) } else { 0.0 };
                }
                bar.peak = bar.peak.max(threads_for(running, window.length));
            }
        }
        let groups = used.iter().map(|&group| self.groups[group as usize].clone()).collect();
        HistoryChart { groups, bars: bars.into_values().collect(), pending: 0 }
    }
}
