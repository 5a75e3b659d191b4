//! The places in compiled code that the kernel reports as it first samples them.

use std::io::PipeReader;

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{MapData, RingBuf};
use profiler_common::runtime::NewPlace;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use super::maps::take_map;

pub struct NewPlaces(RingBuf<MapData>);

impl NewPlaces {
    pub(super) fn take(ebpf: &mut Ebpf) -> Result<Self> {
        take_map(ebpf, "NEW_PLACES").map(Self)
    }

    /// Blocks until there is one. None once the other end of `stop` has been closed.
    pub fn next(&mut self, stop: &PipeReader) -> Option<NewPlace> {
        loop {
            if let Some(bytes) = self.0.next() {
                return bytemuck::try_pod_read_unaligned(&bytes).ok();
            }
            let mut both = [PollFd::new(&self.0, PollFlags::IN), PollFd::new(stop, PollFlags::IN)];
            retry_on_intr(|| poll(&mut both, None)).ok()?;
            both[1].revents().is_empty().then_some(())?;
        }
    }
}
