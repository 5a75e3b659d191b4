//! The header of each record in the ring buffer of samples.

use bytemuck::{Pod, Zeroable};

/// The type that a record starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    /// A [`SampleRecord`](crate::SampleRecord), which its [sections](crate::section) follow.
    Sample = 1,
    /// A [`WaitRecord`](crate::wait::WaitRecord).
    Wait,
    /// A [`CodeObject`](crate::CodeObject), which its line table follows.
    Code,
    /// A [`WaitDetail`](crate::wait_detail::WaitDetail).
    WaitDetail,
    /// A [`StackPage`](crate::unwind::StackPage).
    StackPage,
}

/// The first member of each type of record.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct RecordHeader {
    kind: u32,
    /// The length of the whole record.
    pub bytes: u32,
}

impl RecordHeader {
    /// The header of a record that is this long in all.
    #[inline(always)]
    pub const fn new(kind: RecordKind, bytes: usize) -> Self {
        Self { kind: kind as u32, bytes: bytes as u32 }
    }

    /// The kind of a record. None unless the record is as long as its header says.
    pub fn kind_of(record: &[u8]) -> Option<RecordKind> {
        let header: Self = bytemuck::pod_read_unaligned(record.get(..size_of::<Self>())?);
        use RecordKind::{Code, Sample, StackPage, Wait, WaitDetail};
        let mut kinds = [Sample, Wait, Code, WaitDetail, StackPage].into_iter();
        kinds.find(|&kind| kind as u32 == header.kind && header.bytes as usize == record.len())
    }
}
