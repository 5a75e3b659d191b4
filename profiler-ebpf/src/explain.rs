//! Under `-v`, logs why a sample was dropped or a walk was given up.
//!
//! A message takes long to verify, and needs stack that the walkers cannot spare. So a walker only
//! marks its sample with a [`Trouble`], and a stage of its own words that.

use core::hint::black_box;

use aya_ebpf::helpers::bpf_ktime_get_ns;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use aya_log_ebpf::debug;
use profiler_common::unwind::ADDRESS_MASK;
use profiler_common::{SampleDraft, Trouble};

use crate::maps::settings;

const WORDS: [(Trouble, &str); 12] = [
    (Trouble::RingFull, "dropped a sample, as the ring buffer is full"),
    (Trouble::WaitDropped, "dropped a wait, as the ring buffer is full"),
    (Trouble::NamesDropped, "dropped a function's name, as the ring buffer is full"),
    (Trouble::Unfollowed, "cannot follow a new task, as the table of descendants is full"),
    (Trouble::OverBudget, "skipped a walk, as the walkers are far over their CPU share"),
    (Trouble::Shortened, "cut a walk short, as the walkers are over their CPU share"),
    (Trouble::TooDeep, "cut a walk short, as a sample has no room for more frames"),
    (Trouble::FrameListBroken, "gave up a walk at an unreadable or half-linked interpreter frame"),
    (Trouble::ThreadUnproved, "dropped interpreter frames that may be another thread's"),
    (Trouble::NoFramePointer, "which has no unwind rule loaded and no usable frame pointer"),
    (Trouble::RuleFailed, "whose unwind rule leads to no readable caller"),
    (Trouble::UnknownFrame, "whose caller the runtime's records do not prove"),
];

/// The words by [`Trouble`]. With rows of one length, the verifier checks one message and not one for each.
static PADDED_WORDS: [[u8; 64]; WORDS.len()] = {
    let (mut rows, mut index) = ([[b' '; 64]; WORDS.len()], 0);
    while index < WORDS.len() {
        let (trouble, words) = WORDS[index];
        rows[trouble as usize].split_at_mut(words.len()).0.copy_from_slice(words.as_bytes());
        index += 1;
    }
    rows
};

/// The least time between two messages about one kind of trouble, over all CPUs.
const PAUSE_NS: u64 = 10_000_000_000;

/// A tally for each [`Trouble`].
#[map]
static TALLIES: Array<Tally> = Array::with_max_entries(WORDS.len() as u32, 0);

struct Tally {
    times: u64,
    silent_until: u64,
}

/// Logs and clears one trouble of the draft.
#[inline(always)]
pub fn take_trouble(draft: &mut SampleDraft) {
    let (trouble, pid) = (draft.troubles.trailing_zeros(), draft.record.pid);
    draft.troubles &= draft.troubles.wrapping_sub(1);
    if Trouble::AT_A_FRAME & 1 << (trouble % u64::BITS) == 0 {
        log(trouble, pid);
    } else if let Some((words, times)) = words_if_due(trouble) {
        let (frame, address) = (draft.user_frames, draft.last_entry & ADDRESS_MASK);
        debug!(
            (),
            "pid {} ({} so far): gave up a walk at frame {}, 0x{:x}, {}",
            pid,
            times,
            frame,
            address,
            words
        );
    }
}

/// Logs from a program that walks no stack, and so can afford to log by itself.
#[inline(always)]
pub fn at_once(trouble: Trouble, pid: u32) {
    if settings().explains != 0 {
        log(trouble as u32, pid);
    }
}

#[inline(never)]
fn log(trouble: u32, pid: u32) {
    if let Some((words, times)) = words_if_due(trouble) {
        debug!((), "pid {} ({} so far): {}", pid, times, words);
    }
}

/// Counts a trouble. Unless it has been logged lately, returns its words and how often it has come up.
#[inline(always)]
fn words_if_due(trouble: u32) -> Option<(&'static str, u64)> {
    // SAFETY: each row is a whole `str`, followed by spaces.
    let words = unsafe { str::from_utf8_unchecked(PADDED_WORDS.get(black_box(trouble as usize))?) };
    // SAFETY: the pointer is into the map, and the helper takes no arguments. A race with another
    // CPU only loses a count or repeats a message.
    let (tally, now) = unsafe { (&mut *TALLIES.get_ptr_mut(trouble)?, bpf_ktime_get_ns()) };
    tally.times += 1;
    (now >= tally.silent_until).then(|| {
        tally.silent_until = now + PAUSE_NS;
        (words, tally.times)
    })
}
