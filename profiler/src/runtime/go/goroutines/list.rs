//! Finds the runtime's list of goroutines and its table of wait reasons, without symbols.
//!
//! The functions that use those variables are in the function table. Each address that they mention
//! is a candidate, and only what the process holds there tells which one is right.

use std::collections::BTreeSet;
use std::ops::Range;

use profiler_common::Memory;

use super::reasons::WaitReasons;
use super::record::{RECORD_BYTES, RecordLayout, is_record};
use crate::address::ElfAddress;
use crate::binary::instruction::Action;
use crate::binary::{Elf, decode};
use crate::runtime::go::table::GoTable;
use crate::sys::remote_memory::RemoteMemory;

const USES_LIST: &str = "runtime.allgadd";
const PRINTS_REASON: &str = "runtime.goroutineheader";
/// Without inlining, this function uses the table for [`PRINTS_REASON`].
const NAMES_REASON: &str = "runtime.waitReason.String";
const MAX_DECODED_BYTES: u64 = 8 << 10;
/// The runtime is linked ahead of nearly all other packages.
const MAX_SEARCHED_FUNCTIONS: usize = 1 << 14;
/// The layout is checked on this many goroutines.
const CHECKED_GOROUTINES: u64 = 16;

/// The addresses in a file at which `allgs` and `waitReasonStrings` may be.
#[derive(Default)]
pub struct Candidates {
    list: BTreeSet<ElfAddress>,
    reasons: BTreeSet<ElfAddress>,
}

/// What has been found in a process, and checked against it.
pub struct GoroutineList {
    /// The address of `allgs`, a slice that only grows. The entry of a goroutine that has ended is reused.
    slice: u64,
    pub layout: RecordLayout,
    pub reasons: WaitReasons,
}

impl Candidates {
    pub fn of(elf: &Elf, table: &GoTable) -> Self {
        let mut found = Self::default();
        for function in table.functions().take(MAX_SEARCHED_FUNCTIONS) {
            let name = function.name().unwrap_or_default();
            let addresses = match &*name {
                USES_LIST => &mut found.list,
                PRINTS_REASON | NAMES_REASON => &mut found.reasons,
                _ => continue,
            };
            let Range { start, end } = function.range;
            let code = elf.bytes(start..end.min(start + MAX_DECODED_BYTES));
            addresses.extend(decode(elf.arch(), &code, start).filter_map(|it| match it.action {
                Action::Loads(address) => Some(ElfAddress(address)),
                Action::LoadsFrom(address) => Some(address),
                _ => None,
            }));
            // The functions are in the order of their source files.
            if name == PRINTS_REASON && !found.list.is_empty() {
                break;
            }
        }
        found
    }

    /// None also while the runtime is starting.
    pub fn find(&self, memory: RemoteMemory, load_bias: u64) -> Option<GoroutineList> {
        let loaded = |address: &ElfAddress| address.0.wrapping_add(load_bias);
        let mut lists = self.list.iter().map(loaded).filter(|&slice| is_list(memory, slice));
        let slice = lists.next().filter(|_| lists.next().is_none())?;

        let first = entries(memory, slice, 0..CHECKED_GOROUTINES)?;
        let records = first.iter().map(|&address| memory.bytes(address, RECORD_BYTES as usize));
        let records = Vec::from_iter(records.map(Option::unwrap_or_default));
        let layout = RecordLayout::of(&records)?;
        let parked = first
            .iter()
            .zip(&records)
            .filter_map(|(&address, bytes)| layout.parse(address, bytes)?.parked());
        let parked = Vec::from_iter(parked);
        let mut tables = self.reasons.iter().map(loaded);
        let reasons = tables.find_map(|table| WaitReasons::read(memory, table, &parked))?;
        Some(GoroutineList { slice, layout, reasons })
    }
}

impl GoroutineList {
    /// The number of entries, those of goroutines that have ended included.
    pub fn length(&self, memory: RemoteMemory) -> Option<u64> {
        memory.field(self.slice, 8)
    }

    /// The addresses of some records. While the list grows, the last may be anything.
    pub fn entries(&self, memory: RemoteMemory, indexes: Range<u64>) -> Option<Vec<u64>> {
        entries(memory, self.slice, indexes)
    }
}

fn entries(memory: RemoteMemory, slice: u64, indexes: Range<u64>) -> Option<Vec<u64>> {
    let [array, length]: [u64; 2] = memory.read(slice)?;
    let mut addresses = vec![0; indexes.end.min(length).checked_sub(indexes.start)? as usize];
    let start = array.wrapping_add(8 * indexes.start);
    memory.read_into(start, bytemuck::cast_slice_mut(&mut addresses))?;
    Some(addresses)
}

/// Whether a slice is there, with records at both its ends.
fn is_list(memory: RemoteMemory, slice: u64) -> bool {
    let Some([_, length, capacity]) = memory.read::<[u64; 3]>(slice) else { return false };
    let has_record_at = |index: u64| {
        let address = *entries(memory, slice, index..index + 1)?.first()?;
        Some(is_record(address, &memory.bytes(address, RECORD_BYTES as usize)?))
    };
    // The very last entry may not have been stored yet.
    (2..=capacity).contains(&length)
        && capacity <= u64::from(u32::MAX)
        && [0, length - 2].into_iter().all(|index| has_record_at(index) == Some(true))
}
