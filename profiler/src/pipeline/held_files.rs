//! Decides which files a new process may map without waking the agent.
//!
//! Such a file is open already, and gives the kernel's walkers nothing to be told.

use std::sync::Arc;

use profiler_common::held::{HeldKey, MappingReport};

use crate::process::{FileCache, FileId, Snapshot};
use crate::runtime::Runtimes;
use crate::sampler::HeldMap;

const MAX_CGROUPS_PER_FILE: usize = 256;

/// A mapping that has woken the agent, and its process as it was then.
pub type Candidate = (MappingReport, Arc<Snapshot>);

pub struct HeldFiles {
    map: HeldMap,
    runtimes: Runtimes,
    keys: FileCache<Vec<HeldKey>>,
}

impl HeldFiles {
    pub fn new(map: HeldMap, runtimes: Runtimes) -> Self {
        Self { map, runtimes, keys: FileCache::default() }
    }

    /// On a kernel that refuses, each process goes on waking the agent.
    pub fn begin(&mut self) {
        match self.map.attach() {
            Ok(()) => log::debug!("processes of known files no longer wake the agent"),
            Err(error) => log::debug!("every process wakes the agent: {error:#}"),
        }
    }

    /// A file that `is_urgent` goes on waking the agent, or does so again.
    pub fn update(&mut self, candidates: &[Candidate], is_urgent: impl Fn(FileId) -> bool) {
        for (report, process) in candidates {
            let code = process.code().find(|code| code.range.contains(&report.start));
            let Some(code) = code.filter(|it| !is_urgent(it.file.id) && !self.runtimes.is_in(it))
            else {
                continue;
            };
            let keys = self.keys.get_or_insert_with(code.file, Vec::new);
            if self.map.insert(report.key).is_ok() && !keys.contains(&report.key) {
                keys.push(report.key);
            }
            // Cgroups come and go without end, while the C library stays open.
            if keys.len() > MAX_CGROUPS_PER_FILE {
                self.map.remove(keys.remove(0));
            }
        }
        let closed = self.keys.remove_closed().into_iter().flatten();
        let urgent = self.keys.iter_mut().filter(|&(file, _)| is_urgent(file));
        closed
            .chain(urgent.flat_map(|(_, keys)| std::mem::take(keys)))
            .for_each(|key| self.map.remove(key));
    }
}
