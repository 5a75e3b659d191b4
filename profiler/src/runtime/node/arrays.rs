//! V8's arrays. Every kind has its length after its map, and then its elements.

use profiler_common::Memory;
use profiler_common::runtime::v8::Layout;

use crate::sys::remote_memory::CachedMemory;

/// The most that is read of one object.
pub const MAX_BYTES: u64 = 1 << 20;
const WEAK_TAG: u64 = 2;
/// The distance from an array's tagged address to its first element.
const HEADER_BYTES: u64 = 15;

pub fn length(memory: &impl Memory, array: u64) -> Option<u64> {
    Some(Layout::member::<u64>(memory, array, 8)? >> 32)
}

/// A weak pointer becomes a plain one.
pub fn element(memory: &impl Memory, array: u64, index: u64) -> Option<u64> {
    (index < length(memory, array)?).then_some(())?;
    Some(memory.read::<u64>(array.wrapping_add(HEADER_BYTES + 8 * index))? & !WEAK_TAG)
}

/// From an array's tagged address to the value of the small integer at `index`.
pub fn integer_offset(index: u16) -> u16 {
    index.wrapping_mul(8).wrapping_add(HEADER_BYTES as u16 + 4)
}

/// Every element, in the form that [`element`] gives.
pub fn elements(memory: &CachedMemory, array: u64) -> Option<Vec<u64>> {
    let bytes = contents(memory, array, 8)?;
    Some(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word) & !WEAK_TAG).collect())
}

pub fn bytes(memory: &CachedMemory, array: u64) -> Option<Vec<u8>> {
    contents(memory, array, 1)
}

fn contents(memory: &CachedMemory, array: u64, width: u64) -> Option<Vec<u8>> {
    let size = Some(width * length(memory, array)?).filter(|&size| size <= MAX_BYTES)?;
    memory.bytes(array.wrapping_add(HEADER_BYTES), size as usize)
}
