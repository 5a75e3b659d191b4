//! The places in compiled code that the kernel reports as it first samples them.

use std::io::PipeReader;

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{Array, MapData, RingBuf};
use profiler_common::runtime::hotspot::FrameSize;
use profiler_common::runtime::{NewPlace, SeenPlace, Watch};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use super::maps::{Plain, take_map};

pub struct NewPlaces {
    ring: RingBuf<MapData>,
    seen: Array<MapData, Plain<SeenPlace>>,
    frame_sizes: Array<MapData, u64>,
}

impl NewPlaces {
    pub(super) fn take(ebpf: &mut Ebpf) -> Result<Self> {
        Ok(Self {
            ring: take_map(ebpf, "NEW_PLACES")?,
            seen: take_map(ebpf, "SEEN_PLACES")?,
            frame_sizes: take_map(ebpf, "FRAME_SIZES")?,
        })
    }

    /// Has the JVM's walker use this size from now on.
    pub fn correct(&mut self, size: FrameSize) {
        if let Err(error) = self.frame_sizes.set(size.slot(), size.0, 0) {
            log::debug!("cannot give the kernel a frame's size: {error}");
        }
    }

    /// Has the kernel report `place` again if other code comes to be there.
    pub fn watch(&mut self, &NewPlace { hash, .. }: &NewPlace, watch: Watch) {
        if let Err(error) =
            self.seen.set(SeenPlace::slot(hash), Plain(SeenPlace { hash, watch }), 0)
        {
            log::debug!("cannot have the kernel watch a place: {error}");
        }
    }

    /// Blocks until there is one. None once the other end of `stop` has been closed.
    pub fn next(&mut self, stop: &PipeReader) -> Option<NewPlace> {
        loop {
            if let Some(bytes) = self.ring.next() {
                return bytemuck::try_pod_read_unaligned(&bytes).ok();
            }
            let mut both =
                [PollFd::new(&self.ring, PollFlags::IN), PollFd::new(stop, PollFlags::IN)];
            retry_on_intr(|| poll(&mut both, None)).ok()?;
            both[1].revents().is_empty().then_some(())?;
        }
    }
}
