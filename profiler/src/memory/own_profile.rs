//! The heap profile that a runtime keeps for its whole life, as it was when a recording began and is now.

use std::sync::Arc;

use crate::process::Snapshot;
use crate::resolve::HeapStack;
use crate::runtime::{HeapReader, HeapReading};
use crate::sampler::SiteBytes;

pub struct OwnProfile {
    reader: Box<dyn HeapReader>,
    /// Empty for a process that has started during the recording.
    pub at_start: HeapReading,
    pub latest: HeapReading,
}

impl OwnProfile {
    pub fn new(reader: Box<dyn HeapReader>) -> Self {
        Self { reader, at_start: HeapReading::default(), latest: HeapReading::default() }
    }

    pub fn read(&mut self, is_start: bool) {
        let Some(reading) = self.reader.read() else { return };
        if is_start {
            self.at_start = reading.clone();
        }
        self.latest = reading;
    }

    /// Each stack has all that it holds, and what it has allocated since the start.
    pub fn stacks(&self, process: &Arc<Snapshot>) -> impl Iterator<Item = HeapStack> {
        self.latest.sites.iter().map(|(id, site)| {
            let before = self.at_start.sites.get(id).map_or(0, |it| it.bytes.allocated);
            let bytes =
                SiteBytes { allocated: site.bytes.allocated.saturating_sub(before), ..site.bytes };
            HeapStack { process: process.clone(), steps: site.steps.clone(), bytes }
        })
    }
}
