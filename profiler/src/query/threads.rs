//! A log's samples, thread by thread.

use std::cmp::Reverse;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::profile::{Profile, Sample, State};

pub struct ThreadSamples<'a> {
    pub pid: u32,
    /// Zero for samples that overlap in time: a process's tasks, or idle CPUs' interrupts.
    pub tid: u32,
    /// The last name that the process had, as `name` is the thread's last.
    pub process: &'a str,
    pub name: &'a str,
    /// The samples are those of a process's tasks, and of no thread.
    pub is_tasks: bool,
    /// The thread's samples in order of time.
    pub samples: Vec<Sample>,
}

impl ThreadSamples<'_> {
    pub fn weight(&self) -> u64 {
        self.samples.iter().map(|sample| u64::from(sample.weight)).sum()
    }

    pub fn running(&self) -> usize {
        self.samples.iter().filter(|sample| sample.state == State::Running).count()
    }
}

/// The thread that ran most is first. Empty unless the profile has a log.
pub fn all(profile: &Profile) -> Vec<ThreadSamples<'_>> {
    let mut by_thread = IndexMap::<_, Vec<_>, RandomState>::default();
    for sample in profile.logged_samples() {
        by_thread.entry((sample.pid, sample.tid)).or_default().push(sample);
    }
    let thread = |((pid, tid), samples): (_, Vec<Sample>)| {
        let last = samples.last()?;
        let process = profile.process_name(profile.stack(last.stack));
        let is_tasks = profile.task_root(profile.stack(last.stack)).is_some();
        Some(ThreadSamples { pid, tid, process, name: name(profile, last), is_tasks, samples })
    };
    let mut threads = Vec::from_iter(by_thread.into_iter().filter_map(thread));
    threads.sort_by_cached_key(|thread| (Reverse(thread.running()), thread.pid, thread.tid));
    threads
}

/// The name of a logged sample's thread.
pub fn name<'a>(profile: &'a Profile, sample: &Sample) -> &'a str {
    let root = profile.task_root(profile.stack(sample.stack));
    root.or_else(|| profile.thread_name(sample.pid, sample.tid)).unwrap_or_default()
}
