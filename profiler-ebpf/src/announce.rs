//! Sends the agent what names a runtime's function, ahead of the first sample that needs it.

use core::hash::Hasher;
use core::hint::black_box;

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::helpers::bpf_get_current_uid_gid;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, PerCpuArray};
use profiler_common::{CodeObject, EPOCHS_PER_ANNOUNCEMENT, MAX_LINE_TABLE_BYTES, Memory};
use siphasher::sip::SipHasher13;

use crate::helpers::UserMemory;
use crate::maps::{SAMPLES, settings};
use crate::record::{Record, Trouble};

const ANNOUNCED_SLOTS: u32 = 32_768;

/// Code that the agent has been sent lately.
#[map]
static ANNOUNCED_CODE: Array<u64> = Array::with_max_entries(ANNOUNCED_SLOTS, 0);
#[map]
static ANNOUNCEMENT: PerCpuArray<Announcement> = PerCpuArray::with_max_entries(1, 0);

#[repr(C)]
pub struct Announcement {
    pub code: CodeObject,
    line_table: [u8; MAX_LINE_TABLE_BYTES],
}

/// Sets the record's salt, and returns the room in which its functions are described.
///
/// The maps of what has been sent are shared, and a process can choose its functions' keys. Each
/// entry is therefore mixed with the salt, which no process can know, of itself or of another.
#[inline(always)]
pub fn prepare(record: &mut Record) -> Option<&'static mut Announcement> {
    set_salt(record);
    // SAFETY: see `Record::slot`.
    let announcement = unsafe { &mut *ANNOUNCEMENT.get_ptr_mut(record.slot())? };
    announcement.code.pid = record.sample.pid;
    Some(announcement)
}

/// A new salt has all functions sent again: after some epochs, and when a pid changes hands.
// A call keeps the hash's state off the stack of the walkers' programs.
#[inline(never)]
fn set_salt(record: &mut Record) {
    let [low, high] = bytemuck::cast(settings().secret);
    let (sample, mut hasher) = (&record.sample, SipHasher13::new_with_keys(low, high));
    hasher
        .write_u64(u64::from(sample.pid) << 32 | u64::from(sample.epoch / EPOCHS_PER_ANNOUNCEMENT));
    hasher.write_u64(bpf_get_current_uid_gid());
    hasher.write_u64(sample.cgroup_id);
    record.salt = hasher.finish();
}

/// Sends nothing if the agent has the function. None if there is no room.
#[inline(always)]
pub fn send(announcement: &mut Announcement, record: &mut Record) -> Option<()> {
    let code = &mut announcement.code;
    let stamp = code.key ^ record.salt;
    // SAFETY: the pointer is into the map. A race with another CPU only sends the code twice.
    let sent = unsafe { &mut *ANNOUNCED_CODE.get_ptr_mut((stamp >> 32) as u32 % ANNOUNCED_SLOTS)? };
    if *sent == stamp {
        return Some(());
    }
    let table = announcement.line_table.get_mut(..black_box(code.line_table_bytes) as usize)?;
    if UserMemory.read_into(code.line_table, table).is_none() {
        code.line_table_bytes = 0;
    }
    let size = size_of::<CodeObject>() + black_box(code.line_table_bytes) as usize;
    // SAFETY: `Announcement` has no padding.
    let bytes: &[u8; size_of::<Announcement>()] = unsafe { &*(&raw const *announcement).cast() };
    if SAMPLES.output::<[u8]>(bytes.get(..size)?, BPF_RB_NO_WAKEUP.into()).is_err() {
        record.mark(Trouble::NamesDropped);
        return None;
    }
    *sent = stamp;
    Some(())
}
