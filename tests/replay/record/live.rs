//! Reads a process's memory, and the layouts and tables that its profiler has given the kernel.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use aya::Pod;
use aya::maps::{self, Map, MapData};
use fp_profile_replay::{BLOCK_BYTES, Key};
use profiler_common::unwind::{Node, Page, Rule};
use profiler_common::{Assignment, AssignmentKey, Placement};

/// Any this many bytes of a private text are blanked, as a stack holds scraps of old strings.
const PIECE_BYTES: usize = 8;
const PAGE_BYTES: u64 = 4096;

pub struct LiveProcess {
    pid: u32,
    memory: File,
    /// The ids of the profiler's maps, by name.
    maps: HashMap<String, u32>,
    private_pieces: HashSet<Vec<u8>>,
}

impl LiveProcess {
    /// What is read has `x` in the place of the `private` texts.
    pub fn open(pid: u32, profiler: u32, private: &[String]) -> Self {
        let descriptors = fs::read_dir(format!("/proc/{profiler}/fdinfo")).unwrap().flatten();
        let maps = descriptors.filter_map(|descriptor| {
            let info = fs::read_to_string(descriptor.path()).ok()?;
            let id = info.lines().find_map(|it| it.strip_prefix("map_id:"))?.trim().parse().ok()?;
            Some((MapData::from_id(id).ok()?.info().ok()?.name_as_str()?.into(), id))
        });
        let pieces = private.iter().flat_map(|text| text.as_bytes().windows(PIECE_BYTES));
        Self {
            pid,
            memory: File::open(format!("/proc/{pid}/mem")).unwrap(),
            maps: maps.collect(),
            private_pieces: pieces.map(Vec::from).collect(),
        }
    }

    pub fn read(&self, key: Key) -> Option<Vec<u8>> {
        const PAGE: usize = size_of::<Page>();
        const NODE: usize = size_of::<Node>();
        match key {
            Key::Memory(address) => self.block(address),
            Key::InterpreterLayout => self.layout(Placement::Interleaved),
            Key::V8Layout | Key::HotSpotLayout => self.layout(Placement::Replacing),
            Key::Page(number) => self.look_up::<_, PAGE>("UNWIND_PAGES", [self.pid, number]),
            Key::Node(key) => self.look_up::<_, NODE>("UNWIND_NODES", key),
            Key::Rule(number) => {
                self.element::<{ size_of::<Rule>() }>("UNWIND_RULES", number.into())
            }
            Key::FrameSize(slot) => self.element::<{ size_of::<u64>() }>("FRAME_SIZES", slot),
        }
    }

    fn element<const BYTES: usize>(&self, name: &str, index: u32) -> Option<Vec<u8>> {
        let array = maps::Array::<_, [u8; BYTES]>::try_from(self.map(name));
        array.unwrap().get(&index, 0).ok().map(Vec::from)
    }

    fn layout(&self, placement: Placement) -> Option<Vec<u8>> {
        let key: u64 = bytemuck::cast(AssignmentKey::new(self.pid, placement));
        let bytes = self.look_up::<_, { size_of::<Assignment>() }>("ASSIGNMENTS", key)?;
        let assignment: Assignment = bytemuck::pod_read_unaligned(&bytes);
        Some(assignment.layout_bytes()?.into())
    }

    fn look_up<K: Pod, const BYTES: usize>(&self, name: &str, key: K) -> Option<Vec<u8>> {
        let map = maps::HashMap::<_, K, [u8; BYTES]>::try_from(self.map(name));
        map.unwrap().get(&key, 0).ok().map(Vec::from)
    }

    fn map(&self, name: &str) -> Map {
        Map::from_map_data(MapData::from_id(self.maps[name]).unwrap()).unwrap()
    }

    /// A private piece may start before the block or end after it, so its margins are searched too.
    fn block(&self, address: u64) -> Option<Vec<u8>> {
        // The first page is never mapped, and a file offset is signed.
        (PAGE_BYTES..1 << 62).contains(&address).then_some(())?;
        let mut bytes = [0; BLOCK_BYTES + 2 * PIECE_BYTES];
        let (before, rest) = bytes.split_at_mut(PIECE_BYTES);
        let (block, after) = rest.split_at_mut(BLOCK_BYTES);
        self.memory.read_exact_at(block, address).ok()?;
        // A margin may be in a page that is missing.
        self.memory.read_exact_at(before, address - PIECE_BYTES as u64).ok();
        self.memory.read_exact_at(after, address + BLOCK_BYTES as u64).ok();
        let mut blanked = bytes;
        for (start, piece) in bytes.windows(PIECE_BYTES).enumerate() {
            if piece.iter().all(u8::is_ascii_graphic) && self.private_pieces.contains(piece) {
                blanked[start..][..PIECE_BYTES].fill(b'x');
            }
        }
        Some(blanked[PIECE_BYTES..][..BLOCK_BYTES].into())
    }
}
