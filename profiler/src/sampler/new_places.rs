//! The places in compiled code that the kernel reports as it first samples them.

use std::io::PipeReader;

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{Array, MapData, RingBuf};
use profiler_common::runtime::{NewPlace, Reply, SeenPlace};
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

    /// Tells the kernel what has been read at `place`.
    pub fn reply(&mut self, place: &NewPlace, reply: Reply) {
        let hash = place.hash;
        let written = match reply {
            Reply::FrameSize(size) => self.frame_sizes.set(size.slot(), size.0, 0),
            Reply::Watch(watch) => {
                self.seen.set(SeenPlace::slot(hash), Plain(SeenPlace { hash, watch }), 0)
            }
        };
        if let Err(error) = written {
            log::debug!("cannot answer the kernel about a place in compiled code: {error}");
        }
    }

    /// Blocks until a place is reported. None once the other end of `stop` has been closed.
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
