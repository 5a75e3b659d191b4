//! Gives the walkers of `profiler-common` the running thread, and the maps.

use aya_ebpf::bindings::bpf_pidns_info;
use aya_ebpf::helpers::generated::bpf_get_ns_current_pid_tgid;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::runtime::hotspot::FrameSize;
use profiler_common::runtime::{Frame, FramePlace};
use profiler_common::{KernelSettings, Memory, OwnIds, SampleDraft, SampleRecord, WalkHost};

use crate::announce::{self, Announcement};
use crate::helpers::UserMemory;
use crate::scratch::Scratch;
use crate::waits::gil;
use crate::{maps, places};

const HINT_SLOTS: u32 = 4096;

/// Each thread's hint, by its id. Threads may share a slot, and CPUs may race, as a hint is checked.
#[map]
static THREAD_HINTS: Array<u64> = Array::with_max_entries(HINT_SLOTS, 0);

impl Memory for Scratch {
    #[inline(always)]
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        UserMemory.read_into(address, buffer)
    }

    #[inline(always)]
    fn repeat(times: u32, step: impl FnMut() -> Option<()>) -> u64 {
        UserMemory::repeat(times, step)
    }
}

impl WalkHost for Scratch {
    type CodeBuffer = Announcement;

    #[inline(always)]
    fn settings(&self) -> &KernelSettings {
        maps::settings()
    }

    #[inline(always)]
    fn draft(&self) -> &SampleDraft {
        &self.draft
    }

    #[inline(always)]
    fn draft_mut(&mut self) -> &mut SampleDraft {
        &mut self.draft
    }

    #[inline(always)]
    fn own_ids(&self, [device, inode]: [u64; 2]) -> Option<OwnIds> {
        let mut ids = bpf_pidns_info { pid: 0, tgid: 0 };
        let size = size_of_val(&ids) as u32;
        // SAFETY: the buffer is as long as stated.
        let status = unsafe { bpf_get_ns_current_pid_tgid(device, inode, &mut ids, size) };
        (status == 0).then_some(OwnIds { pid: ids.tgid, tid: ids.pid })
    }

    #[inline(always)]
    fn send_code(&mut self, announcement: &mut Announcement) -> Option<()> {
        announce::send(announcement, self)
    }

    #[inline(always)]
    fn sent_key(&self, identity: u64) -> Option<u64> {
        announce::sent_key(identity, self.salt)
    }

    #[inline(always)]
    fn set_sent_key(&mut self, identity: u64, key: u64) {
        announce::set_sent_key(identity, self.salt, key);
    }

    #[inline(always)]
    fn thread_hint(&self) -> u64 {
        THREAD_HINTS.get(self.draft.record.tid % HINT_SLOTS).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn set_thread_hint(&mut self, hint: u64) {
        if let Some(slot) = THREAD_HINTS.get_ptr_mut(self.draft.record.tid % HINT_SLOTS) {
            // SAFETY: the pointer is into the map.
            unsafe { *slot = hint };
        }
    }

    #[inline(always)]
    fn report_place(&mut self, frame: &Frame, place: FramePlace) {
        let place = FramePlace { hash: place.hash ^ self.salt, ..place };
        places::report(frame, place, &self.draft.record);
    }

    #[inline(always)]
    fn frame_bytes(&self, instruction: FrameSize) -> Option<u64> {
        places::frame_bytes(instruction)
    }

    #[inline(always)]
    fn has_gil_waiter(&self) -> bool {
        let SampleRecord { pid, flags, .. } = self.draft.record;
        let is_waiting = flags & SampleRecord::WAITING != 0;
        gil::has_waiter(pid, if is_waiting { self.wait.wait.since } else { u64::MAX })
    }
}
