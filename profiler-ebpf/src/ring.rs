//! The ring buffer that takes samples, waits and names to the agent.

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::macros::map;
use aya_ebpf::maps::RingBuf;
use bytemuck::Pod;

use crate::maps::settings;

#[map]
static SAMPLES: RingBuf = RingBuf::with_byte_size(1, 0);

/// Sends a record. None if the ring buffer is full.
#[inline(always)]
pub fn send(record: &[u8]) -> Option<()> {
    // A wake-up costs more than a sample, so the agent polls unless the buffer is filling.
    let waiting = SAMPLES.query(BPF_RB_AVAIL_DATA.into());
    let is_filling = waiting >= settings().wakeup_bytes.into();
    let wakeup = if is_filling { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    SAMPLES.output::<[u8]>(record, wakeup.into()).ok()
}

/// Sends a record that another is about to follow, so the agent need not be woken for it.
#[inline(always)]
pub fn send_quietly(record: &[u8]) -> Option<()> {
    SAMPLES.output::<[u8]>(record, BPF_RB_NO_WAKEUP.into()).ok()
}

/// Sends a large record that `fill` writes in place. The last quarter of the buffer is left to samples.
#[inline(always)]
pub fn send_if_spare<T: Pod>(wakes: bool, fill: impl FnOnce(&mut T) -> Option<()>) -> Option<()> {
    let waiting = SAMPLES.query(BPF_RB_AVAIL_DATA.into());
    (waiting < 3 * u64::from(settings().wakeup_bytes)).then_some(())?;
    let mut entry = SAMPLES.reserve::<T>(0)?;
    // SAFETY: the entry is ours until it is handed back, and any bytes are a valid `T`.
    let filled = fill(unsafe { entry.assume_init_mut() });
    match filled {
        Some(()) => entry.submit(if wakes { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP }.into()),
        None => entry.discard(BPF_RB_NO_WAKEUP.into()),
    }
    filled
}
