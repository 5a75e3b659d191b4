//! The heap profile that a runtime keeps by itself.

use std::sync::Arc;

use foldhash::HashMap;

use crate::profile::Note;
use crate::sampler::SiteBytes;
use crate::stack::Step;

pub trait HeapReader: Send {
    /// None if the process is gone.
    fn read(&mut self) -> Option<HeapReading>;
}

#[derive(Clone, Default)]
pub struct HeapReading {
    /// By a number that stays the same from one reading to the next.
    pub sites: HashMap<u64, HeapSite>,
    pub bytes_per_sample: u64,
    /// Why there are no sites.
    pub note: Option<Note>,
}

#[derive(Clone)]
pub struct HeapSite {
    /// Innermost first.
    pub steps: Arc<[Step]>,
    /// What has been allocated since the process started.
    pub bytes: SiteBytes,
}

impl HeapReading {
    pub fn live_bytes(&self) -> u64 {
        self.sites.values().map(|site| site.bytes.live).sum()
    }
}
