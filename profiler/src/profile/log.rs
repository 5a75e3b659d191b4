//! Single samples in order of time, for an output that needs more than their sums.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::sample::{Sample, SampleKey};
use crate::sys::clock::Time;

/// The log then takes 64 MiB, at 16 bytes a sample. Later samples are only summed.
pub const MAX_LOGGED_SAMPLES: usize = 4 << 20;

#[derive(Default)]
pub struct SampleLog {
    records: Vec<Record>,
    /// Each distinct pid, tid, weight and waker.
    threads: IndexSet<[u32; 4], RandomState>,
    /// The last name of each thread, by pid and tid.
    pub(super) names: HashMap<[u32; 2], Arc<str>>,
    /// When the profile started.
    pub(super) start: Time,
    /// How many samples came after the log was full.
    pub omitted: u64,
}

#[derive(Clone, Copy)]
struct Record {
    time: Time,
    /// The index of the profile's entry that counts the sample.
    entry: u32,
    thread: u32,
}

impl SampleLog {
    pub(super) fn push(&mut self, sample: &Sample, entry: usize) {
        if self.records.len() >= MAX_LOGGED_SAMPLES {
            self.omitted += 1;
            return;
        }
        let (thread, _) =
            self.threads.insert_full([sample.pid, sample.tid, sample.weight, sample.waker]);
        // A sample from another CPU can arrive a little late, so its place is near the end.
        let later = self.records.iter().rev().take_while(|it| it.time > sample.time).count();
        let record = Record { time: sample.time, entry: entry as u32, thread: thread as u32 };
        self.records.insert(self.records.len() - later, record);
    }

    /// Each sample with the index of its entry. `key_of` gives an entry's key.
    pub(super) fn samples(
        &self,
        key_of: impl Fn(usize) -> SampleKey,
    ) -> impl Iterator<Item = (Sample, usize)> {
        self.records.iter().map(move |&Record { time, entry, thread }| {
            let [pid, tid, weight, waker] = self.threads[thread as usize];
            let SampleKey { stack, labels, state, .. } = key_of(entry as usize);
            (Sample { time, pid, tid, state, weight, stack, labels, waker }, entry as usize)
        })
    }

    /// The log of a profile whose entries have new indexes. Samples of an entry without one are
    /// dropped.
    pub(super) fn renumbered(&self, new_indexes: &[Option<usize>]) -> Self {
        let renumber = |record: &Record| {
            Some(Record { entry: new_indexes[record.entry as usize]? as u32, ..*record })
        };
        let records = self.records.iter().filter_map(renumber).collect();
        Self { records, threads: self.threads.clone(), names: self.names.clone(), ..*self }
    }
}
