//! Sends the top of a stack whose walk has lacked a rule.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::unwind::{COPIED_PAGES, Cursor, StackPage};
use profiler_common::{Memory, RecordHeader, RecordKind, SampleRecord, Trouble};

use crate::helpers::UserMemory;
use crate::maps::arch;
use crate::ring;
use crate::scratch::Scratch;

/// A process that lacks rules in this many samples in a row wakes the agent, and again each time that the
/// count doubles. Its stacks may be of a kind that no copy holds. Most new processes are gone sooner.
const FEWEST_MISSES_TO_WAKE: u32 = 4;
/// An address without a mapping is new code at first. After this many copies it is taken for garbage.
const MAX_DOUBTS: u32 = 64;
const HISTORY_SLOTS: u32 = 1024;

/// By pid. Processes may share a slot, and CPUs may race, which at worst costs a copy or a wake-up.
#[map]
static HISTORIES: Array<History> = Array::with_max_entries(HISTORY_SLOTS, 0);

struct History {
    pid: u32,
    /// How many of the process's latest samples have had a copy.
    misses: u32,
    version: u32,
    /// How many walks have left that version of the mappings.
    doubts: u32,
}

impl History {
    /// Says whether the walk calls for a copy.
    #[inline(always)]
    fn add(&mut self, pid: u32, cursor: &Cursor) -> bool {
        let is_doubted = cursor.doubted_version().is_some_and(|version| {
            let earlier = if self.version == version { self.doubts } else { 0 };
            (self.version, self.doubts) = (version, earlier.saturating_add(1));
            earlier < MAX_DOUBTS
        });
        let earlier = if self.pid == pid { self.misses } else { 0 };
        let has_missed = is_doubted || cursor.has_missed();
        (self.pid, self.misses) = (pid, if has_missed { earlier.saturating_add(1) } else { 0 });
        has_missed
    }

    #[inline(always)]
    fn wakes_agent(&self) -> bool {
        self.misses >= FEWEST_MISSES_TO_WAKE && self.misses & self.misses.wrapping_sub(1) == 0
    }
}

/// Follows each walk. No copy is made on a CPU that is over its budget.
#[inline(always)]
pub fn send_if_needed(cursor: &Cursor, scratch: &mut Scratch) {
    let record = &scratch.draft.record;
    let flags = record.flags & (SampleRecord::HAS_REGISTERS | SampleRecord::SHORT_WALK);
    if flags != SampleRecord::HAS_REGISTERS {
        return;
    }
    let Some(history) = HISTORIES.get_ptr_mut(record.pid % HISTORY_SLOTS) else { return };
    // SAFETY: the pointer is into the map.
    let history = unsafe { &mut *history };
    if !history.add(record.pid, cursor) {
        return;
    }
    scratch.wakes_agent = history.wakes_agent().into();
    scratch.next_page = StackPage::span(record.registers.stack_pointer(arch())).start;
    // How this walk has ended says nothing about the agent's.
    scratch.draft.troubles &= !Trouble::AT_A_FRAME;
    let copied = &mut *scratch;
    let steps = UserMemory::repeat(COPIED_PAGES, move || send_page(copied));
    scratch.draft.steps += steps;
}

/// None if the ring buffer has no room to spare.
#[inline(always)]
fn send_page(Scratch { draft, next_page, wakes_agent, .. }: &mut Scratch) -> Option<()> {
    let address = *next_page;
    *next_page = address.wrapping_add(StackPage::BYTES as u64);
    // A buffer that nobody has touched leaves a hole, and the stack goes on above it.
    if UserMemory.read::<u8>(address).is_none() {
        return Some(());
    }
    ring::send_if_spare(core::mem::take(wakes_agent) != 0, |page: &mut StackPage| {
        let SampleRecord { time_ns, tid, epoch, .. } = draft.record;
        page.header = RecordHeader::new(RecordKind::StackPage, size_of::<StackPage>());
        (page.time_ns, page.tid, page.epoch, page.address) = (time_ns, tid, epoch, address);
        UserMemory.read_into(address, &mut page.bytes)
    })
}
