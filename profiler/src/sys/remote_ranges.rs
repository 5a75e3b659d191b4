//! Reads many ranges of another process's memory in few system calls.

use std::io::IoSliceMut;
use std::ops::{Index, Range};

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use super::remote_memory::RemoteMemory;

/// The kernel's `UIO_MAXIOV`.
const RANGES_PER_CALL: usize = 1024;
/// Copying a gap of this size costs less than starting a new range.
const MAX_GAP_BYTES: usize = 1024;

/// Ranges to read, and then their bytes. The kernel copies the ranges in the order in which they were added.
#[derive(Default)]
pub struct RemoteRanges {
    ranges: Vec<RemoteIoVec>,
    wanted_bytes: usize,
    /// The buffer outlasts [`Self::clear`], and may be longer than what is wanted.
    bytes: Vec<u8>,
}

/// Where the copy of one range is in its [`RemoteRanges`].
#[derive(Clone, Copy)]
pub struct CopyId {
    start: usize,
    length: usize,
}

impl RemoteRanges {
    /// The caller bounds the range's length.
    pub fn add(&mut self, range: Range<u64>) -> CopyId {
        let length = range.end.saturating_sub(range.start) as usize;
        self.ranges.push(RemoteIoVec { base: range.start as usize, len: length });
        self.wanted_bytes += length;
        CopyId { start: self.wanted_bytes - length, length }
    }

    /// As [`Self::add`], but extends the last range if that ends shortly before this one.
    pub fn add_nearby(&mut self, range: Range<u64>) -> CopyId {
        let gap_after = |last: &RemoteIoVec| {
            let gap = (range.start as usize).checked_sub(last.base.checked_add(last.len)?)?;
            (gap <= MAX_GAP_BYTES).then_some(gap)
        };
        let Some((gap, last)) = self.ranges.last_mut().and_then(|it| Some((gap_after(it)?, it)))
        else {
            return self.add(range);
        };
        let length = range.end.saturating_sub(range.start) as usize;
        last.len += gap + length;
        self.wanted_bytes += gap + length;
        CopyId { start: self.wanted_bytes - length, length }
    }

    pub fn wanted_bytes(&self) -> usize {
        self.wanted_bytes
    }

    /// A range that cannot be read, wholly or in part, reads as zeros.
    pub fn read(&mut self, memory: RemoteMemory) {
        self.bytes.resize(self.bytes.len().max(self.wanted_bytes), 0);
        let (mut ranges, mut rest) = (&self.ranges[..], &mut self.bytes[..self.wanted_bytes]);
        while !ranges.is_empty() {
            let asked = &ranges[..ranges.len().min(RANGES_PER_CALL)];
            let pid = Pid::from_raw(memory.tid as i32);
            let mut copied = match process_vm_readv(pid, &mut [IoSliceMut::new(rest)], asked) {
                Ok(copied) => copied,
                Err(Errno::EFAULT) => 0,
                Err(_) => return rest.fill(0),
            };
            for range in asked {
                let (copy, after) = rest.split_at_mut(range.len);
                (ranges, rest) = (&ranges[1..], after);
                if copied < range.len {
                    copy.fill(0);
                    break;
                }
                copied -= range.len;
            }
        }
    }

    pub fn clear(&mut self) {
        self.ranges.clear();
        self.wanted_bytes = 0;
    }
}

impl Index<CopyId> for RemoteRanges {
    type Output = [u8];

    fn index(&self, id: CopyId) -> &[u8] {
        &self.bytes[id.start..][..id.length]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unreadable_range_is_zeros_and_spoils_no_other() {
        let source = Vec::from_iter((1..=u8::MAX).cycle().take(1 << 16));
        let range_at = |offset: usize| {
            let start = (source.as_ptr().addr() + offset) as u64;
            start..start + 4
        };
        let (mut ranges, mut expected) = (RemoteRanges::default(), Vec::new());
        for offset in (0..5000).map(|index| 13 * index) {
            expected.push(match offset % 3000 {
                0 => (ranges.add(8..12), &[0; 4][..]),
                1..200 => (ranges.add_nearby(range_at(offset)), &source[offset..][..4]),
                _ => (ranges.add(range_at(offset)), &source[offset..][..4]),
            });
        }
        ranges.read(RemoteMemory { tid: std::process::id() });
        assert!(expected.iter().all(|&(id, bytes)| ranges[id] == *bytes));
    }
}
