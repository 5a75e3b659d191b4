//! Reads an open file's path, as its mount namespace has it. Tracepoints may not call `bpf_d_path`.

use core::hint::black_box;

use aya_ebpf::helpers::generated::bpf_probe_read_kernel_str;
use profiler_common::wait_detail::{NAME_BYTES, WaitDetail};

use crate::helpers::field;
use crate::maps::settings;

/// The most names and mounts of a path. A longer one keeps its end.
const MAX_STEPS: u32 = 24;

/// Fills in [`WaitDetail::name`]. None if the names do not reach the root.
#[inline(always)]
pub fn write(detail: &mut WaitDetail, file: u64) -> Option<()> {
    let offsets = &settings().detail_offsets;
    let mut mount =
        field::<u64>(file, offsets.path_mount)?.wrapping_sub(offsets.mount_in_mount.into());
    let mut entry: u64 = field(file, offsets.path_entry)?;
    for _ in 0..MAX_STEPS {
        if entry == field::<u64>(mount, offsets.mount_root)? {
            let parent = field(mount, offsets.mount_parent)?;
            if parent == mount {
                free_room(detail)?[0] = 0;
                detail.name_bytes += 1;
                return Some(());
            }
            (entry, mount) = (field(mount, offsets.mount_point)?, parent);
            continue;
        }
        // The entry of a pipe or an eventfd is its own parent, and is in no directory.
        let parent = field(entry, offsets.entry_parent).filter(|&parent: &u64| parent != entry)?;
        let (name, room) = (field::<u64>(entry, offsets.entry_name)?, free_room(detail)?);
        // SAFETY: the buffer is as long as stated, and the helper fails on a bad address.
        let length = unsafe {
            bpf_probe_read_kernel_str(room.as_mut_ptr().cast(), NAME_BYTES as u32, name as *const _)
        };
        detail.name_bytes += Some(length).filter(|&length| length > 1)? as u32;
        entry = parent;
    }
    None
}

/// The length is read back from the map, so that the verifier sees the same bounds in each round.
#[inline(always)]
fn free_room(detail: &mut WaitDetail) -> Option<&mut [u8]> {
    let used = black_box(&mut *detail).name_bytes as usize;
    (used <= NAME_BYTES).then(|| &mut detail.name[used..used + NAME_BYTES])
}
