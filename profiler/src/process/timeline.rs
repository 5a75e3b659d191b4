//! What one pid has been over time, through exec and reuse.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashSet;

use super::snapshot::Snapshot;
use crate::clock::Time;

#[derive(Default)]
pub struct Timeline {
    /// Each holds from its time to that of the next.
    snapshots: VecDeque<(Time, Arc<Snapshot>)>,
    /// When `/proc` was last read. It may have shown changes whose records are yet to be replayed.
    pub read_at: Time,
    pub threads: HashSet<u32>,
    pub exited_at: Option<Time>,
}

impl Timeline {
    pub fn at(&self, time: Time) -> Option<&Arc<Snapshot>> {
        self.snapshots.iter().rev().find(|(since, _)| *since <= time).map(|(_, snapshot)| snapshot)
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
    }

    /// Takes back from the latest snapshot what turns out not to have held from its start.
    pub fn retract(&mut self, change: impl FnOnce(&mut Snapshot)) {
        if let Some((_, snapshot)) = self.snapshots.back_mut() {
            change(Arc::make_mut(snapshot));
        }
    }

    /// From `time` on, keeps only the mappings that `fresh` bears out.
    pub fn distrust_since(&mut self, time: Time, fresh: &Snapshot) {
        let mut later = self.snapshots.partition_point(|(since, _)| *since <= time);
        if let Some(snapshot) = self.at(time).cloned() {
            self.snapshots.insert(later, (time, snapshot));
            later = later.min(self.snapshots.len() - 1);
        }
        for (_, snapshot) in self.snapshots.range_mut(later..) {
            let mappings = &mut Arc::make_mut(snapshot).mappings;
            let all = std::mem::take(mappings).into_iter();
            mappings.extend(all.filter(|(range, mapping)| fresh.has(range, mapping)));
        }
    }

    /// Drops the snapshots that were over by `time`.
    pub fn forget_before(&mut self, time: Time) {
        while self.snapshots.get(1).is_some_and(|(since, _)| *since <= time) {
            self.snapshots.pop_front();
        }
    }
}
