//! Sends the top of a stack whose walk has lacked a rule.

use profiler_common::unwind::{COPIED_PAGES, StackPage};
use profiler_common::{Memory, RecordHeader, RecordKind, SampleRecord, Trouble};

use crate::helpers::UserMemory;
use crate::maps::arch;
use crate::ring;
use crate::scratch::Scratch;

/// Does nothing on a CPU that is over its budget.
#[inline(always)]
pub fn send(scratch: &mut Scratch) {
    let record = &scratch.draft.record;
    let flags = record.flags & (SampleRecord::HAS_REGISTERS | SampleRecord::SHORT_WALK);
    if flags != SampleRecord::HAS_REGISTERS {
        return;
    }
    scratch.next_page = StackPage::span(record.registers.stack_pointer(arch())).start;
    // How this walk has ended says nothing about the agent's.
    scratch.draft.troubles &= !Trouble::AT_A_FRAME;
    let copied = &mut *scratch;
    let steps = UserMemory::repeat(COPIED_PAGES, move || send_page(copied));
    scratch.draft.steps += steps;
}

/// None if the ring buffer has no room to spare.
#[inline(always)]
fn send_page(Scratch { draft, next_page, .. }: &mut Scratch) -> Option<()> {
    let address = *next_page;
    *next_page = address.wrapping_add(StackPage::BYTES as u64);
    // A buffer that nobody has touched leaves a hole, and the stack goes on above it.
    if UserMemory.read::<u8>(address).is_none() {
        return Some(());
    }
    ring::send_if_spare(|page: &mut StackPage| {
        let SampleRecord { time_ns, tid, epoch, .. } = draft.record;
        page.header = RecordHeader::new(RecordKind::StackPage, size_of::<StackPage>());
        (page.time_ns, page.tid, page.epoch, page.address) = (time_ns, tid, epoch, address);
        UserMemory.read_into(address, &mut page.bytes)
    })
}
