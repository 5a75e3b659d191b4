//! Reads samples from the ring buffer, and their stacks from the two alternating stack maps.
//!
//! A lookup briefly empties its bucket and a deleted id is reused at once, so only the map that
//! the kernel is not writing to is read or cleared.

use std::task::{Context, Poll};

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{Array, MapData, RingBuf, StackTraceMap};
use foldhash::HashMap;
use profiler_common::wait::{WaitCause, WaitRecord};
use profiler_common::{
    CodeObject, EPOCH_OFF, SHORT_WALK_FRAMES, SampleRecord, StackRef, python, runtime, unwind,
};

use super::event::{RawBatch, RawSample, RawWait, Walk};
use super::maps::take_map;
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
    depth: usize,
    /// Samples that arrived after their stacks had been cleared.
    pub too_late: u64,
    /// Samples that were shorter than they said.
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
            if bytes.starts_with(&CodeObject::MARK.to_ne_bytes()) {
                ready.code_objects.push((*bytes).into());
            } else if bytes.starts_with(&WaitRecord::MARK.to_ne_bytes()) {
                match bytemuck::try_pod_read_unaligned(&bytes) {
                    Ok(report) => ready.ended_waits.push(report),
                    Err(_) => self.malformed += 1,
                }
            } else {
                match parse(&bytes, self.depth) {
                    // Its frames are all inline.
                    Some(sample) if sample.wait.is_some() => ready.samples.push(sample),
                    Some(sample) => self.waiting.push(sample),
                    None => self.malformed += 1,
                }
            }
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
        for (reference, walk) in [(record.user, user), (record.kernel, kernel)] {
            if let Ok(id) = u32::try_from(reference.id) {
                *walk = (record.epoch + 1 == self.epoch).then(|| self.idle_stack(id))??;
            }
        }
        Some(())
    }

    fn idle_stack(&mut self, id: u32) -> Option<Walk> {
        if !self.idle_stacks.contains_key(&id) {
            let trace = self.stack_maps[self.idle()].get(&id, 0).ok()?;
            let entries = trace.frames().iter().map(|frame| frame.ip);
            self.idle_stacks.insert(id, walk(entries, self.depth));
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

pub fn parse(bytes: &[u8], depth: usize) -> Option<RawSample> {
    let (head, mut tail) = bytes.split_at_checked(size_of::<SampleRecord>())?;
    let record: SampleRecord = bytemuck::pod_read_unaligned(head);
    let mut wait = None;
    if record.flags & SampleRecord::WAITING != 0 {
        let cause = bytemuck::pod_read_unaligned(tail.split_off(..size_of::<WaitCause>())?);
        wait = Some(RawWait { cause, ..RawWait::default() });
    }
    let has_runtime_frames = record.flags & SampleRecord::RUNTIME_FRAMES != 0;
    let frames = if has_runtime_frames { record.user.inline_frames as usize } else { 0 };
    let frames = tail.split_off(..frames * size_of::<runtime::Frame>())?;
    let runtime: Box<[runtime::Frame]> =
        frames.chunks(size_of::<runtime::Frame>()).map(bytemuck::pod_read_unaligned).collect();
    let mut inline_walk = |reference: StackRef, depth| {
        let words = tail.split_off(..reference.inline_frames as usize * size_of::<u64>())?;
        let entries = words.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        Some(if words.is_empty() { Walk::default() } else { walk(entries, depth) })
    };
    let user_depth =
        match (record.flags & SampleRecord::TAGGED, record.flags & SampleRecord::SHORT_WALK) {
            (0, _) => depth,
            (_, 0) => unwind::MAX_FRAMES,
            _ => SHORT_WALK_FRAMES as usize,
        };
    let user = match has_runtime_frames {
        true => walk(runtime.iter().map(|frame| frame.entry), user_depth),
        false => inline_walk(record.user, user_depth)?,
    };
    let kernel = inline_walk(record.kernel, depth)?;
    let python = tail.chunks_exact(size_of::<python::Frame>()).map(bytemuck::pod_read_unaligned);
    let mut sample = RawSample { user, kernel, wait, ..RawSample::new(record) };
    sample.add_section(&runtime);
    sample.add_section::<python::Frame>(&Vec::from_iter(python));
    sample.add_section(record.python.frames.ne(&0).then_some(record.python).as_slice());
    Some(sample)
}

pub fn walk(entries: impl IntoIterator<Item = u64>, depth: usize) -> Walk {
    let entries = entries.into_iter();
    let mut kept = Vec::with_capacity(entries.size_hint().0);
    kept.extend(entries.take_while(|&entry| entry != 0));
    Walk { hit_limit: kept.len() >= depth, entries: kept.into() }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    #[test]
    fn a_record_that_is_shorter_than_it_says_is_no_sample() {
        let record =
            SampleRecord { user: StackRef { id: -1, inline_frames: 2 }, ..SampleRecord::zeroed() };
        let bytes = [bytemuck::bytes_of(&record), &[1; 16]].concat();
        let frames = |length| Some(parse(&bytes[..length], 127)?.user.entries.len());
        assert_eq!([bytes.len(), bytes.len() - 1, 8].map(frames), [Some(2), None, None]);
    }
}
