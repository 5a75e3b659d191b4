//! Sends the agent what names a runtime's function, ahead of the first sample that needs it.

use core::borrow::{Borrow, BorrowMut};
use core::hash::Hasher;
use core::hint::black_box;

use aya_ebpf::helpers::bpf_get_current_uid_gid;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, PerCpuArray};
use profiler_common::{
    CodeObject, EPOCHS_PER_ANNOUNCEMENT, MAX_LINE_TABLE_BYTES, Memory, RecordHeader, RecordKind,
    Trouble,
};
use siphasher::sip::SipHasher13;

use crate::helpers::UserMemory;
use crate::maps::settings;
use crate::ring;
use crate::scratch::{Scratch, Slot};

const ANNOUNCED_SLOTS: u32 = 32_768;
const SENT_SLOTS: u32 = 8192;

/// Code that the agent has been sent lately.
#[map]
static ANNOUNCED_CODE: Array<u64> = Array::with_max_entries(ANNOUNCED_SLOTS, 0);
/// The keys of sent functions, by their identity. A slot has two pairs of a check and a key, so that two hot
/// functions do not keep evicting each other. A check also fails if two CPUs have written to the slot at once.
#[map]
static SENT_FUNCTIONS: Array<[[u64; 2]; 2]> = Array::with_max_entries(SENT_SLOTS, 0);
#[map]
static ANNOUNCEMENT: PerCpuArray<Announcement> = PerCpuArray::with_max_entries(1, 0);

#[repr(C)]
pub struct Announcement {
    code: CodeObject,
    line_table: [u8; MAX_LINE_TABLE_BYTES],
}

impl Borrow<CodeObject> for Announcement {
    #[inline(always)]
    fn borrow(&self) -> &CodeObject {
        &self.code
    }
}

impl BorrowMut<CodeObject> for Announcement {
    #[inline(always)]
    fn borrow_mut(&mut self) -> &mut CodeObject {
        &mut self.code
    }
}

/// Sets the sample's salt, and returns the room in which its functions are described.
///
/// The maps of what has been sent are shared, and a process can choose its functions' keys. Each
/// entry is therefore mixed with the salt, which no process can know, of itself or of another.
#[inline(always)]
pub fn prepare(slot: Slot, scratch: &mut Scratch) -> Option<&'static mut Announcement> {
    set_salt(scratch);
    // SAFETY: see `Slot`.
    let announcement = unsafe { &mut *ANNOUNCEMENT.get_ptr_mut(slot as u32)? };
    announcement.code.pid = scratch.draft.record.pid;
    Some(announcement)
}

/// A new salt has all functions sent again: after some epochs, and when a pid changes hands.
// A call keeps the hash's state off the stack of the walkers' programs.
#[inline(never)]
fn set_salt(scratch: &mut Scratch) {
    let [low, high] = bytemuck::cast(settings().secret);
    let (sample, mut hasher) = (&scratch.draft.record, SipHasher13::new_with_keys(low, high));
    hasher
        .write_u64(u64::from(sample.pid) << 32 | u64::from(sample.epoch / EPOCHS_PER_ANNOUNCEMENT));
    hasher.write_u64(bpf_get_current_uid_gid());
    hasher.write_u64(sample.cgroup_id);
    scratch.salt = hasher.finish();
}

/// Sends nothing if the agent has the function. None if there is no room.
#[inline(always)]
pub fn send(announcement: &mut Announcement, scratch: &mut Scratch) -> Option<()> {
    let code = &mut announcement.code;
    let stamp = code.key ^ scratch.salt;
    // SAFETY: the pointer is into the map. A race with another CPU only sends the code twice.
    let sent = unsafe { &mut *ANNOUNCED_CODE.get_ptr_mut((stamp >> 32) as u32 % ANNOUNCED_SLOTS)? };
    if *sent == stamp {
        return Some(());
    }
    let table = announcement.line_table.get_mut(..black_box(code.line_table_bytes) as usize)?;
    if UserMemory.read_into(code.line_table, table).is_none() {
        code.line_table_bytes = 0;
    }
    // Linux 6.1 would not see a bound that is checked on a copy, so the size is worked out twice.
    let size =
        |code: &CodeObject| size_of::<CodeObject>() + black_box(code.line_table_bytes) as usize;
    code.header = RecordHeader::new(RecordKind::Code, size(code));
    let size = size(code);
    // SAFETY: `Announcement` has no padding.
    let bytes: &[u8; size_of::<Announcement>()] = unsafe { &*(&raw const *announcement).cast() };
    if ring::send_quietly(bytes.get(..size)?).is_none() {
        scratch.draft.mark(Trouble::NamesDropped);
        return None;
    }
    *sent = stamp;
    Some(())
}

/// The key under which the function with this identity has been sent, since the salt last changed.
#[inline(always)]
pub fn sent_key(identity: u64, salt: u64) -> Option<u64> {
    let is_it = |&[check, key]: &[u64; 2]| (check == identity ^ salt ^ key).then_some(key);
    sent_slot(identity)?.iter().find_map(is_it)
}

#[inline(always)]
pub fn set_sent_key(identity: u64, salt: u64, key: u64) {
    if let Some(slot) = sent_slot(identity) {
        *slot = [[identity ^ salt ^ key, key], slot[0]];
    }
}

/// None for a function without an identity.
#[inline(always)]
fn sent_slot(identity: u64) -> Option<&'static mut [[u64; 2]; 2]> {
    (identity != 0).then_some(())?;
    // SAFETY: the pointer is into the map.
    Some(unsafe { &mut *SENT_FUNCTIONS.get_ptr_mut((identity >> 32) as u32 % SENT_SLOTS)? })
}
