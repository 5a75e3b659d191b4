//! Reads another process's memory, without stopping it.

use std::cell::RefCell;
use std::io::IoSliceMut;
use std::time::Duration;

use foldhash::HashMap;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use profiler_common::Memory;

use super::clock::Time;
use super::procfs;

const PAGE_BYTES: usize = 4096;
const OBJECT_BLOCK_BYTES: usize = 2048;
const MAX_CACHED_BLOCKS: usize = 1024;

/// Another process's memory, read through any of its living threads.
#[derive(Clone, Copy)]
pub struct RemoteMemory {
    pub tid: u32,
}

impl RemoteMemory {
    /// Finds a thread through which `address` can be read, as the main thread may have exited.
    pub fn of_living_thread(pid: u32, address: u64) -> Option<Self> {
        let through = |tid| Some(Self { tid }).filter(|it| it.read::<u8>(address).is_some());
        through(pid).or_else(|| procfs::threads(pid).find_map(through))
    }

    /// None unless every byte can be read.
    pub fn bytes(self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read_into(address, &mut bytes).map(|()| bytes)
    }
}

impl Memory for RemoteMemory {
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let remote = RemoteIoVec { base: address as usize, len: buffer.len() };
        let read = process_vm_readv(
            Pid::from_raw(self.tid as i32),
            &mut [IoSliceMut::new(buffer)],
            &[remote],
        );
        (read == Ok(remote.len)).then_some(())
    }
}

/// Reads whole blocks and keeps them, so it only suits memory that does not change meanwhile.
pub struct CachedMemory {
    memory: RemoteMemory,
    block_bytes: usize,
    blocks: RefCell<Blocks>,
}

#[derive(Default)]
struct Blocks {
    /// By a block's address, where the block is in `bytes`.
    offsets: HashMap<u64, usize>,
    /// This buffer outlasts the blocks, as allocating a block costs half as much as reading it.
    bytes: Vec<u8>,
    /// Where `refresh` reads to.
    spare: Vec<u8>,
    /// Blocks have been dropped to make room since the last `clear` or `refresh`.
    has_overflowed: bool,
}

impl CachedMemory {
    pub fn new(tid: u32) -> Self {
        Self { memory: RemoteMemory { tid }, block_bytes: PAGE_BYTES, blocks: RefCell::default() }
    }

    /// A cache for small objects that are scattered over a heap.
    pub fn for_objects(tid: u32) -> Self {
        Self { block_bytes: OBJECT_BLOCK_BYTES, ..Self::new(tid) }
    }

    /// None unless every byte can be read. A long read bypasses the cache.
    pub fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        if length > self.block_bytes {
            return self.memory.bytes(address, length);
        }
        let mut bytes = vec![0; length];
        self.read_into(address, &mut bytes).map(|()| bytes)
    }

    /// Reads through another thread from now on, as the earlier one may have exited.
    pub fn read_through(&mut self, tid: u32) {
        self.memory.tid = tid;
    }

    pub fn clear(&mut self) {
        let blocks = self.blocks.get_mut();
        blocks.offsets.clear();
        blocks.has_overflowed = false;
    }

    /// Reads every block again, in one call. Returns false if all that was served is still the same.
    pub fn refresh(&mut self) -> bool {
        let (blocks, len) = (self.blocks.get_mut(), self.block_bytes);
        let mut remote = vec![RemoteIoVec { base: 0, len }; blocks.offsets.len()];
        for (&start, &offset) in &blocks.offsets {
            remote[offset / len].base = start as usize;
        }
        let size = remote.len() * len;
        blocks.spare.resize(size, 0);
        let local = &mut [IoSliceMut::new(&mut blocks.spare)];
        let read = process_vm_readv(Pid::from_raw(self.memory.tid as i32), local, &remote);
        if read != Ok(size) || blocks.has_overflowed {
            self.clear();
            return true;
        }
        std::mem::swap(&mut blocks.bytes, &mut blocks.spare);
        blocks.bytes[..] != blocks.spare[..size]
    }
}

impl Memory for CachedMemory {
    fn read_into(&self, mut address: u64, mut buffer: &mut [u8]) -> Option<()> {
        let mut blocks = self.blocks.borrow_mut();
        while !buffer.is_empty() {
            let offset = address as usize & (self.block_bytes - 1);
            let rest =
                &blocks.get(self.memory, address - offset as u64, self.block_bytes)?[offset..];
            let part = buffer.split_off_mut(..buffer.len().min(rest.len()))?;
            part.copy_from_slice(&rest[..part.len()]);
            address = address.checked_add(part.len() as u64)?;
        }
        Some(())
    }
}

impl Blocks {
    fn get(&mut self, memory: RemoteMemory, start: u64, size: usize) -> Option<&[u8]> {
        if let Some(&offset) = self.offsets.get(&start) {
            return Some(&self.bytes[offset..][..size]);
        }
        if self.offsets.len() >= MAX_CACHED_BLOCKS {
            self.offsets.clear();
            self.has_overflowed = true;
        }
        let offset = self.offsets.len() * size;
        self.bytes.resize(self.bytes.len().max(offset + size), 0);
        let block = &mut self.bytes[offset..][..size];
        memory.read_into(start, block)?;
        self.offsets.insert(start, offset);
        Some(block)
    }
}

/// Keeps the objects of one process at a time, and each only for a moment.
pub struct RecentMemory {
    memory: CachedMemory,
    /// No block was read before this time.
    since: Time,
}

impl Default for RecentMemory {
    fn default() -> Self {
        Self { memory: CachedMemory::for_objects(0), since: Time::default() }
    }
}

impl RecentMemory {
    const LIFETIME: Duration = Duration::from_millis(10);

    /// Drops the blocks that were read before `time`, or from another process.
    pub fn prepare(&mut self, pid: u32, time: Time) {
        if self.memory.memory.tid != pid || self.since < time {
            self.memory.read_through(pid);
            self.since = Time::default();
        }
    }

    /// The memory as it is now, give or take a moment.
    pub fn now(&mut self) -> &CachedMemory {
        if self.is_older_than(Self::LIFETIME) {
            self.memory.clear();
            self.since = Time::now();
        }
        &self.memory
    }

    /// The memory without the cache.
    pub fn uncached(&self) -> RemoteMemory {
        self.memory.memory
    }

    /// All that [`Self::now`] has given was read after this time.
    pub fn since(&self) -> Time {
        self.since
    }

    /// Reads objects that move. Also None if we were held up, as the blocks may then be from times
    /// far apart.
    pub fn read<T>(&mut self, read: impl FnOnce(&CachedMemory) -> Option<T>) -> Option<T> {
        read(self.now()).filter(|_| !self.is_older_than(5 * Self::LIFETIME))
    }

    fn is_older_than(&self, age: Duration) -> bool {
        Time::now().since(self.since) > age
    }
}
