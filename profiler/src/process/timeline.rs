//! What one pid has been over time, through exec and reuse.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;

use super::mappings::Mapping;
use super::snapshot::Snapshot;
use super::titles::{MAX_TITLES, ReadLine, shared_start};
use crate::sys::backoff::Backoff;
use crate::sys::budget::Charge;
use crate::sys::clock::Time;

/// The most snapshots of one process between two batches of samples. After that, a burst of new mappings shares one.
const MAX_SNAPSHOTS: usize = 10_000;

#[derive(Default)]
pub struct Timeline {
    /// Each snapshot holds from its time to that of the next.
    snapshots: VecDeque<(Time, Arc<Snapshot>)>,
    /// The second-last snapshot covers a whole burst, and lacks every range that changed during it.
    is_in_burst: bool,
    /// When `/proc` was last read. It may have shown changes whose records are yet to be replayed.
    pub read_at: Time,
    pub threads: HashSet<u32>,
    pub exited_at: Option<Time>,
    /// The pid now belongs to a process that is not tracked. Earlier samples still need the rest.
    pub is_reused: bool,
    /// The root has not been looked up since an exec. A lookup is costly, and most short processes never need it.
    pub has_inherited_root: bool,
    /// When `/proc` may be read again, if some of the process's code is unknown.
    pub reread: Backoff,
    /// When the process was forked, or started its program.
    pub begun_at: Time,
    /// When the command line was last read. The line is another program's if an exec came before that.
    pub command_line_read_at: Time,
    /// The command line has been read at a sample of this program.
    pub was_sampled: bool,
    /// The titles that this program's samples have been given.
    pub titles: HashSet<Arc<str>>,
    /// The command line as it was just read, for the batch's samples that carry none.
    pub fresh_line: Option<Arc<str>>,
    /// A runtime's walker has taken a sample of this program.
    pub has_runtime_frames: bool,
    /// The memory of the mappings since the program began, or `/proc` was last read.
    pub charge: Charge,
}

impl Timeline {
    pub fn at(&self, time: Time) -> Option<&Arc<Snapshot>> {
        let later = self.snapshots.partition_point(|(since, _)| *since <= time);
        Some(&self.snapshots[later.checked_sub(1)?].1)
    }

    pub fn latest(&self) -> Snapshot {
        self.snapshots.back().map(|(_, snapshot)| Snapshot::clone(snapshot)).unwrap_or_default()
    }

    pub fn current(&self) -> Option<&Snapshot> {
        self.snapshots.back().map(|(_, snapshot)| &**snapshot)
    }

    pub fn push(&mut self, since: Time, snapshot: Snapshot) {
        let since = self.snapshots.back().map_or(since, |(last, _)| since.max(*last));
        self.snapshots.push_back((since, Arc::new(snapshot)));
        self.is_in_burst = false;
    }

    /// Returns the snapshot that has the mapping, and holds from `time` on.
    pub(super) fn map(&mut self, time: Time, range: Range<u64>, mapping: Mapping) -> &mut Snapshot {
        if !self.is_in_burst {
            let latest = self.latest();
            let is_over_limit = self.snapshots.len() >= MAX_SNAPSHOTS;
            if is_over_limit {
                self.push(time, latest.clone());
            }
            self.push(time, latest);
            self.is_in_burst = is_over_limit;
        }
        let last = self.snapshots.len() - 1;
        if (self.is_in_burst || time < self.read_at) && last > 0 {
            Arc::make_mut(&mut self.snapshots[last - 1].1).mappings.set(range.clone(), None);
        }
        let (since, snapshot) = &mut self.snapshots[last];
        *since = time.max(*since);
        let snapshot = Arc::make_mut(snapshot);
        snapshot.mappings.set(range, Some(mapping));
        snapshot
    }

    /// Changes the latest snapshot itself, when it turns out to have been wrong from its start.
    pub fn amend_latest(&mut self, change: impl FnOnce(&mut Snapshot)) {
        if let Some((_, snapshot)) = self.snapshots.back_mut() {
            change(Arc::make_mut(snapshot));
        }
    }

    /// Sets the command line for the whole run of the current program.
    pub fn set_command_line(&mut self, line: Option<ReadLine>) {
        self.titles.clear();
        for snapshot in self.of_current_program() {
            snapshot.command_line = line.as_ref().map(|line| line.text.clone());
            snapshot.read_line = line.clone();
        }
    }

    /// Notes a title of the current program, and returns what a sample with that title is labelled
    /// with. Past [`MAX_TITLES`], that is the start which all titles share.
    pub fn admit_title(&mut self, title: Arc<str>) -> Arc<str> {
        if let Some(known) = self.titles.get(&title) {
            return known.clone();
        }
        let before = self.steady_line();
        let steady = Arc::<str>::from(shared_start(before.as_ref().unwrap_or(&title), &title));
        if before.as_ref() != Some(&steady) {
            self.of_current_program().for_each(|it| it.command_line = Some(steady.clone()));
        }
        if self.titles.len() >= MAX_TITLES || self.charge.grow(title.len() as u64).is_err() {
            return steady;
        }
        self.titles.insert(title.clone());
        title
    }

    /// The part of the current program's command line that has not been seen to change.
    pub fn steady_line(&self) -> Option<Arc<str>> {
        self.current()?.command_line.clone()
    }

    fn of_current_program(&mut self) -> impl Iterator<Item = &mut Snapshot> {
        let first = self.snapshots.partition_point(|(since, _)| *since < self.begun_at);
        self.snapshots.range_mut(first..).map(|(_, snapshot)| Arc::make_mut(snapshot))
    }

    /// From `time` on, keeps only the mappings that `fresh` also has.
    pub fn keep_confirmed_since(&mut self, time: Time, fresh: &Snapshot) {
        for snapshot in self.split_at(time) {
            Arc::make_mut(snapshot).mappings.intersect(&fresh.mappings);
        }
    }

    /// Puts `right` in place of `wrong`, from `time` until the range is mapped anew.
    pub(super) fn correct(
        &mut self,
        time: Time,
        range: Range<u64>,
        wrong: &Mapping,
        right: Mapping,
    ) {
        for snapshot in self.split_at(time).take_while(|it| it.mappings.has(&range, wrong)) {
            Arc::make_mut(snapshot).mappings.set(range.clone(), Some(right.clone()));
        }
    }

    /// The snapshots from `time` on, of which one now starts there.
    fn split_at(&mut self, time: Time) -> impl Iterator<Item = &mut Arc<Snapshot>> {
        self.is_in_burst = false;
        let later = self.snapshots.partition_point(|(since, _)| *since <= time);
        if let Some(snapshot) = self.at(time).cloned() {
            self.snapshots.insert(later, (time, snapshot));
        }
        self.snapshots.range_mut(later..).map(|(_, snapshot)| snapshot)
    }

    /// Drops the snapshots that were over by `time`.
    pub fn forget_before(&mut self, time: Time) {
        self.is_in_burst = false;
        while self.snapshots.get(1).is_some_and(|(since, _)| *since <= time) {
            self.snapshots.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_takes_bounded_memory_and_shows_no_mapping_early() {
        let mut timeline = Timeline::default();
        for n in 0..20_000 {
            timeline.map(Time(n), 2 * n..2 * n + 1, Mapping::Generated(None));
        }
        assert!(timeline.snapshots.len() <= MAX_SNAPSHOTS + 2);
        let has = |time, n: u64| timeline.at(Time(time)).unwrap().mappings.at(2 * n).is_some();
        assert!((1..20_000).all(|n| has(n, 0) && !has(n - 1, n) && has(20_000, n)));
    }
}
