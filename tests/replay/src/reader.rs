//! Gives a walker its memory and its tables from one source, and keeps all that it asked for.

use std::cell::RefCell;
use std::collections::BTreeMap;

use bytemuck::Pod;
use elsa::FrozenMap;
use profiler_common::Memory;
use profiler_common::unwind::NodeKey;
use serde::{Deserialize, Serialize};

/// Memory is kept in blocks, so that a walker can read a neighbouring field without a new recording.
pub const BLOCK_BYTES: usize = 64;

/// Something that a walk reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Key {
    /// The block at this address.
    Memory(u64),
    /// What the agent has told the walker about the runtime's structures.
    InterpreterLayout,
    V8Layout,
    HotSpotLayout,
    Page(u32),
    Node(NodeKey),
    Rule(u16),
    /// A slot among the sizes of JVM frames that the agent has corrected.
    FrameSize(u32),
}

/// A value is None if the read has failed.
pub type Reads = BTreeMap<Key, Option<Vec<u8>>>;

pub struct Reader<'a> {
    source: &'a dyn Fn(Key) -> Option<Vec<u8>>,
    pub reads: RefCell<Reads>,
    /// The address and the length of each read of memory, in order.
    pub accesses: RefCell<Vec<(u64, usize)>>,
    /// The parts of tables that were read, in words, so that each is aligned for its type.
    tables: FrozenMap<Key, Vec<u64>>,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a dyn Fn(Key) -> Option<Vec<u8>>) -> Self {
        let (reads, accesses) = Default::default();
        Self { source, reads, accesses, tables: FrozenMap::new() }
    }

    pub fn value<T: Pod>(&self, key: Key) -> Option<&T> {
        let bytes = self.bytes(key)?;
        let advice = "run `cargo xtask record-walks`";
        assert_eq!(bytes.len(), size_of::<T>(), "the size of {key:?} has changed: {advice}");
        let mut words = vec![0_u64; bytes.len().div_ceil(8)];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(&bytes);
        let kept: &[u8] = bytemuck::cast_slice(self.tables.insert(key, words));
        Some(bytemuck::from_bytes(&kept[..bytes.len()]))
    }

    pub(crate) fn bytes(&self, key: Key) -> Option<Vec<u8>> {
        self.reads.borrow_mut().entry(key).or_insert_with(|| (self.source)(key)).clone()
    }
}

impl Memory for Reader<'_> {
    fn read_into(&self, mut address: u64, mut buffer: &mut [u8]) -> Option<()> {
        self.accesses.borrow_mut().push((address, buffer.len()));
        while !buffer.is_empty() {
            let offset = address as usize % BLOCK_BYTES;
            let rest = &self.bytes(Key::Memory(address - offset as u64))?[offset..];
            let part = buffer.split_off_mut(..buffer.len().min(rest.len()))?;
            part.copy_from_slice(&rest[..part.len()]);
            address = address.checked_add(part.len() as u64)?;
        }
        Some(())
    }
}
