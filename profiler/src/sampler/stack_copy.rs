//! Collects the pages of copied stacks, until their samples arrive.

use std::ops::Range;

use foldhash::HashMap;
use profiler_common::unwind::StackPage;
use profiler_common::{Memory, SampleRecord};

/// The top of a sample's stack. It is only walked, and never written anywhere.
#[derive(Clone, Default)]
pub struct StackCopy(Vec<Box<StackPage>>);

impl StackCopy {
    pub fn bytes(&self) -> usize {
        self.0.len() * size_of::<StackPage>()
    }

    /// The part of `wanted` that is in its first page.
    fn start_of(&self, wanted: Range<u64>) -> Option<&[u8]> {
        let after = self.0.partition_point(|page| page.address <= wanted.start);
        let page = self.0[..after].last()?;
        let end = (wanted.end - page.address).min(StackPage::BYTES as u64) as usize;
        page.bytes.get((wanted.start - page.address) as usize..end).filter(|it| !it.is_empty())
    }
}

impl Memory for StackCopy {
    fn read_into(&self, address: u64, mut buffer: &mut [u8]) -> Option<()> {
        let end = address.checked_add(buffer.len() as u64)?;
        while !buffer.is_empty() {
            let part = self.start_of(end - buffer.len() as u64..end)?;
            buffer.split_off_mut(..part.len())?.copy_from_slice(part);
        }
        Some(())
    }
}

/// The kernel can copy faster than we can, and would keep one collection from ever ending.
const MAX_PAGES_PER_EPOCH: usize = 4096;

#[derive(Default)]
pub struct PendingCopies {
    /// Each copy, by the epoch, time and thread of its sample.
    copies: HashMap<(u32, u64, u32), StackCopy>,
    pages_in_epoch: usize,
}

impl PendingCopies {
    /// None unless the record is as long as a page's.
    pub fn add(&mut self, record: &[u8]) -> Option<()> {
        self.pages_in_epoch += 1;
        if self.pages_in_epoch <= MAX_PAGES_PER_EPOCH {
            let page: Box<StackPage> = Box::new(bytemuck::try_pod_read_unaligned(record).ok()?);
            self.copies.entry((page.epoch, page.time_ns, page.tid)).or_default().0.push(page);
        }
        Some(())
    }

    pub fn take(&mut self, sample: &SampleRecord) -> Option<StackCopy> {
        self.copies.remove(&(sample.epoch, sample.time_ns, sample.tid))
    }

    /// Drops the copies from before that epoch, whose samples the ring buffer had no room for.
    pub fn end_epoch(&mut self, epoch: u32) {
        self.copies.retain(|&(of, ..), _| of >= epoch);
        self.pages_in_epoch = 0;
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    #[test]
    fn a_read_may_cross_pages_but_no_hole() {
        let mut pending = PendingCopies::default();
        for number in [1, 2, 4] {
            let (address, bytes) = (u64::from(number) << 12, [number; _]);
            pending.add(bytemuck::bytes_of(&StackPage { address, bytes, ..Zeroable::zeroed() }));
        }
        let copy = pending.take(&SampleRecord::zeroed()).unwrap();
        let reads =
            [0xfff, 0x1fff, 0x2fff, 0x3000, 0x4000, 0x4fff, u64::MAX].map(|at| copy.read(at));
        assert_eq!(reads, [None, Some([1_u8, 2]), None, None, Some([4, 4]), None, None]);
    }
}
