//! Reads samples from the ring buffer, and their stacks from the two alternating stack maps.
//!
//! A lookup briefly empties its bucket and a deleted id is reused at once, so only the map that
//! the kernel is not writing to is read or cleared.

use std::task::{Context, Poll};

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{Array, MapData, RingBuf, StackTraceMap};
use bytemuck::try_pod_read_unaligned;
use foldhash::HashMap;
use profiler_common::{EPOCH_OFF, RecordHeader, RecordKind};

use super::event::{RawBatch, RawSample, Walk};
use super::maps::take_map;
use super::parse::parse_sample;
use super::stack_copy::PendingCopies;
use super::wait_detail::RawDetail;
use crate::sys::fd_watcher::FdWatcher;

pub struct Samples {
    ring: RingBuf<MapData>,
    filling: FdWatcher,
    epoch_map: Array<MapData, u32>,
    /// The kernel writes to the stack map of this epoch's parity.
    epoch: u32,
    stack_maps: [StackTraceMap<MapData>; 2],
    /// What has been read from the idle map.
    idle_stacks: HashMap<u32, Walk>,
    /// Samples whose stack map is still in use.
    waiting: Vec<RawSample>,
    copies: PendingCopies,
    depth: usize,
    /// Samples that arrived after their stacks had been cleared.
    pub too_late: u64,
    /// Records that were shorter than they said.
    pub malformed: u64,
}

impl Samples {
    pub fn new(ebpf: &mut Ebpf, depth: usize) -> Result<Self> {
        let ring = take_map(ebpf, "SAMPLES")?;
        Ok(Self {
            filling: FdWatcher::watch(&ring)?,
            ring,
            epoch_map: take_map(ebpf, "EPOCH")?,
            epoch: EPOCH_OFF,
            stack_maps: [take_map(ebpf, "STACKS_EVEN")?, take_map(ebpf, "STACKS_ODD")?],
            idle_stacks: HashMap::default(),
            waiting: Vec::new(),
            copies: PendingCopies::default(),
            depth,
            too_late: 0,
            malformed: 0,
        })
    }

    pub fn poll_filling(&self, context: &mut Context<'_>) -> Poll<()> {
        self.filling.poll(context)
    }

    /// All samples from before this call. Sampling is on afterwards if `keep_sampling`.
    pub fn take(&mut self, keep_sampling: bool) -> Result<RawBatch> {
        let mut ready = RawBatch::default();
        // A sample that was under way at the last switch still needs the idle map.
        self.collect(&mut ready);
        self.clear_idle_map()?;
        self.copies.end_epoch(self.epoch);
        self.epoch += 1;
        self.epoch_map.set(0, if keep_sampling { self.epoch } else { EPOCH_OFF }, 0)?;
        self.collect(&mut ready);
        Ok(RawBatch { epoch: self.epoch, ..ready })
    }

    /// Stops sampling at once. The samples so far can still be taken.
    pub fn pause(&mut self) -> Result<()> {
        Ok(self.epoch_map.set(0, EPOCH_OFF, 0)?)
    }

    fn collect(&mut self, ready: &mut RawBatch) {
        while let Some(bytes) = self.ring.next() {
            let taken = RecordHeader::kind_of(&bytes).and_then(|kind| {
                match kind {
                    RecordKind::Code => ready.code_objects.push((*bytes).into()),
                    RecordKind::Wait => {
                        ready.ended_waits.push(try_pod_read_unaligned(&bytes).ok()?)
                    }
                    RecordKind::WaitDetail => ready.wait_details.push(RawDetail::parse(&bytes)?),
                    RecordKind::StackPage => self.copies.add(&bytes)?,
                    RecordKind::Sample => match parse_sample(&bytes, self.depth)? {
                        // Only a tick uses the stack maps.
                        sample if sample.wait.is_some() || sample.allocation.is_some() => {
                            ready.samples.push(sample)
                        }
                        sample => {
                            let stack_copy = self.copies.take(&sample.record);
                            self.waiting.push(RawSample { stack_copy, ..sample })
                        }
                    },
                }
                Some(())
            });
            self.malformed += u64::from(taken.is_none());
        }
        for mut sample in std::mem::take(&mut self.waiting) {
            if sample.record.epoch == self.epoch {
                self.waiting.push(sample);
            } else if self.fill_in_stacks(&mut sample).is_some() {
                ready.samples.push(sample);
            } else {
                self.too_late += 1;
            }
        }
    }

    fn fill_in_stacks(&mut self, sample: &mut RawSample) -> Option<()> {
        let RawSample { record, user, kernel, .. } = sample;
        for (id, walk) in [(record.user_stack_id, user), (record.kernel_stack_id, kernel)] {
            if let Ok(id) = u32::try_from(id) {
                *walk = (record.epoch + 1 == self.epoch).then(|| self.idle_stack(id))??;
            }
        }
        Some(())
    }

    fn idle_stack(&mut self, id: u32) -> Option<Walk> {
        if !self.idle_stacks.contains_key(&id) {
            let trace = self.stack_maps[self.idle()].get(&id, 0).ok()?;
            let entries = trace.frames().iter().map(|frame| frame.ip);
            self.idle_stacks.insert(id, Walk::new(entries, self.depth));
        }
        self.idle_stacks.get(&id).cloned()
    }

    fn clear_idle_map(&mut self) -> Result<()> {
        let map = &mut self.stack_maps[self.idle()];
        for (id, _) in self.idle_stacks.drain() {
            map.remove(&id)?;
        }
        // These belong to samples that the ring buffer had no room for.
        for id in map.stack_ids().collect::<Result<Vec<_>, _>>()? {
            map.remove(&id)?;
        }
        Ok(())
    }

    fn idle(&self) -> usize {
        usize::from(self.epoch.is_multiple_of(2))
    }
}
