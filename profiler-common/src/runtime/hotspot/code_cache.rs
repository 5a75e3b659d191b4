//! Finds what an address of HotSpot's generated code belongs to.

use bytemuck::{Pod, Zeroable};

use super::layout::Layout;
use crate::Memory;

const MAX_HEAPS: usize = 3;
/// Each hop through the segment map leads up to 254 segments back, which is 32 KiB.
const MAX_HOPS: usize = 24;
const FREE_SEGMENT: u8 = 0xff;

/// Where the generated code is. Heaps grow, so this is read anew for each sample.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct CodeCache {
    heaps: [Heap; MAX_HEAPS],
    /// Where the interpreter starts and ends.
    interpreter: [u64; 2],
    /// Where a Java method returns to if native code has called it.
    pub call_stub_return: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Heap {
    range: [u64; 2],
    /// A byte for each segment says how far to go back towards the start of its block.
    segments: u64,
    segment_bits: u64,
}

impl CodeCache {
    /// What a starting JVM does not have yet stays empty.
    #[inline(always)]
    pub fn read(&mut self, layout: &Layout, memory: &(impl Memory + ?Sized)) -> Option<()> {
        self.heaps.iter_mut().for_each(|heap| heap.range[1] = 0);
        self.interpreter[1] = 0;
        let array = memory.read(layout.code_heaps)?;
        let count: u32 = memory.field(array, layout.array_length)?;
        let heaps = memory.field(array, layout.array_data)?;
        for (heap, index) in self.heaps.iter_mut().zip(0..count.min(MAX_HEAPS as u32) as u16) {
            let address = memory.field(heaps, 8 * index)?;
            heap.segments = memory.field(address, layout.heap_segments)?;
            heap.segment_bits = memory.field::<u32>(address, layout.heap_segment_bits)?.into();
            heap.range = memory.field(address, layout.heap_range)?;
        }
        self.call_stub_return = memory.read(layout.call_stub_return)?;
        let queue = memory.read(layout.interpreter)?;
        let start: u64 = memory.field(queue, layout.queue_start)?;
        let bytes: u32 = memory.field(queue, layout.queue_bytes)?;
        self.interpreter = [start, start.wrapping_add(bytes.into())];
        Some(())
    }

    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        self.heap_of(address).is_some()
    }

    #[inline(always)]
    pub fn is_interpreter(&self, address: u64) -> bool {
        holds(self.interpreter, address)
    }

    /// The `CodeBlob` that has `address`.
    #[inline(always)]
    pub fn blob_of(
        &self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        address: u64,
    ) -> Option<u64> {
        let heap = self.heap_of(address)?;
        let bits = heap.segment_bits % 64;
        let mut segment = address.wrapping_sub(heap.range[0]) >> bits;
        for _ in 0..MAX_HOPS {
            match memory.read::<u8>(heap.segments.wrapping_add(segment))? {
                FREE_SEGMENT => break,
                0 => {
                    let block = heap.range[0].wrapping_add(segment << bits);
                    let is_used = memory.field::<u8>(block, layout.block_is_used)? != 0;
                    return is_used.then(|| block.wrapping_add(layout.block_bytes.into()));
                }
                back => segment = segment.wrapping_sub(back.into()),
            }
        }
        None
    }

    #[inline(always)]
    fn heap_of(&self, address: u64) -> Option<&Heap> {
        self.heaps.iter().find(|heap| holds(heap.range, address))
    }
}

#[inline(always)]
fn holds([start, end]: [u64; 2], address: u64) -> bool {
    (start..end).contains(&address)
}
