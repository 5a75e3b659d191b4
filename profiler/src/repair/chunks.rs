//! The tables that are loaded on demand, a chunk of code at a time.
//!
//! The chunks are only a cache: where the kernel lacks one, the agent walks the stack.

use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::unwind::CHUNK_BYTES;

use super::rows::{self, Rows};
use super::rules::FileRules;
use super::space::{Loaded, Space};
use crate::address::ElfAddress;
use crate::process::{FileCache, MappedFile};

#[derive(Default)]
pub struct ChunkedTables(FileCache<ChunkedTable>);

struct ChunkedTable {
    number: u32,
    chunks: HashMap<u32, Chunk>,
}

struct Chunk {
    loaded: Loaded,
    /// The rows from this address on have not fitted.
    end: u32,
}

impl ChunkedTables {
    /// The number of the file's table, which starts out empty.
    pub fn number(&mut self, file: &Arc<MappedFile>, space: &mut Space) -> u32 {
        let empty = || ChunkedTable { number: space.new_table(), chunks: HashMap::default() };
        self.0.get_or_insert_with(file, empty).number
    }

    /// Loads the chunk that has `address`, if the file has such a table and the kernel has room. Says
    /// whether the code there is too dense for its chunk to have the rule.
    pub fn load(
        &mut self,
        file: &MappedFile,
        address: ElfAddress,
        space: &mut Space,
    ) -> Option<bool> {
        let (table, binary) = (self.0.get(file.id)?, file.binary().ok()?);
        let address = u32::try_from(address.bytes_after(rows::origin(binary))).ok()?;
        let (number, chunk) = (table.number, address / CHUNK_BYTES);
        if let Some(known) = table.chunks.get(&chunk) {
            return Some(address >= known.end);
        }
        let mut rules = FileRules::new();
        let (node, end) = Rows::of_chunk(binary, chunk, |rule| rules.number_of(rule)).first_node();
        if !space.has_room_for(1, &rules.rules) {
            self.unload_all(space);
            space.has_room_for(1, &rules.rules).then_some(())?;
        }
        let loaded = space.load(number, chunk, &node, &rules.rules).ok()?;
        self.0.get_mut(file.id)?.chunks.insert(chunk, Chunk { loaded, end });
        Some(address >= end)
    }

    pub fn unload_all(&mut self, space: &mut Space) {
        log::debug!("evicting all rules that were loaded on demand");
        let chunks = self.0.iter_mut().flat_map(|(_, table)| table.chunks.drain());
        chunks.for_each(|(_, chunk)| space.unload(chunk.loaded));
    }

    pub fn remove_closed(&mut self, space: &mut Space) {
        let chunks = self.0.remove_closed().into_iter().flat_map(|it| it.chunks.into_values());
        chunks.for_each(|chunk| space.unload(chunk.loaded));
    }
}
