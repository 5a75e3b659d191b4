//! Wakes the agent for each place in compiled code that has not been sampled lately.

use core::hint::black_box;

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, RingBuf};
use profiler_common::SampleRecord;
use profiler_common::runtime::hotspot::FrameSize;
use profiler_common::runtime::{Frame, FramePlace, NewPlace, SeenPlace};

use crate::helpers::UserMemory;
use crate::maps::arch;

#[map]
static NEW_PLACES: RingBuf = RingBuf::with_byte_size(1, 0);
#[map]
static SEEN_PLACES: Array<SeenPlace> = Array::with_max_entries(SeenPlace::SLOTS, 0);
/// The agent writes each [`FrameSize`].
#[map]
static FRAME_SIZES: Array<u64> = Array::with_max_entries(FrameSize::SLOTS, 0);

/// None if `place` has been reported, or there is no room. The agent then reads it with the sample.
#[inline(always)]
pub fn report(frame: &Frame, place: FramePlace, sample: &SampleRecord) -> Option<()> {
    let FramePlace { hash, is_interrupted } = place;
    // SAFETY: the pointer is into the map. A race with another CPU only reports a place twice.
    let seen = unsafe { &mut *SEEN_PLACES.get_ptr_mut(SeenPlace::slot(hash))? };
    if seen.hash == hash && (seen.watch.start == 0 || has_same_code(seen).is_some()) {
        return None;
    }
    let mut record = NEW_PLACES.reserve::<NewPlace>(0)?;
    record.write(NewPlace {
        hash,
        time_ns: sample.time_ns,
        frame: *frame,
        is_interrupted,
        caller_on_entry: sample.caller_on_entry(arch()),
        pid: sample.pid,
        tid: sample.tid,
    });
    (seen.hash, seen.watch.start) = (hash, 0);
    // Without flags, the kernel wakes a reader only if that has caught up.
    record.submit(0);
    Some(())
}

/// The size that the agent has given for the frame at that instruction.
#[inline(always)]
pub fn frame_bytes(instruction: FrameSize) -> Option<u64> {
    FrameSize(*FRAME_SIZES.get(instruction.slot())?).bytes_for(instruction)
}

#[inline(always)]
fn has_same_code(seen: &SeenPlace) -> Option<()> {
    (black_box(seen.watch.read(&UserMemory)?) == seen.watch.id).then_some(())
}
