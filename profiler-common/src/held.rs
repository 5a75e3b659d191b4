//! What the kernel side needs to tell the mappings that can wait from those that must wake the agent.

use bytemuck::{Pod, Zeroable};

/// The size of the ring buffer of [`MappingReport`]s.
pub const REPORT_RING_BYTES: u32 = 64 << 10;

/// A file, as processes of one cgroup map it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct HeldKey {
    /// The addresses of the kernel's mount and directory entry. Zeros in a key that only says that the
    /// cgroup has been seen.
    pub path: [u64; 2],
    /// Tells the file from an earlier one at those addresses.
    pub generation: u32,
    /// The nanoseconds of the file's last change, which tell it from itself before it was overwritten.
    pub changed_ns: u32,
    /// The cgroup v2.
    pub cgroup_id: u64,
}

/// Follows the side-band record of an executable mapping, or of a fork.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct MappingReport {
    /// The file that is mapped.
    pub key: HeldKey,
    /// `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    /// Where the mapping starts.
    pub start: u64,
    /// Zero unless a target has mapped a file. The report then only counts the side-band record.
    pub pid: u32,
    /// Non-zero if the agent has said that it holds the file.
    pub is_held: u32,
}

/// The way from a mapping to its file, in bytes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct MappingOffsets {
    /// `vm_area_struct.vm_start`
    pub start: u32,
    /// `vm_area_struct.vm_flags`
    pub flags: u32,
    /// `vm_area_struct.vm_ops`
    pub operations: u32,
    /// `vm_area_struct.vm_file`
    pub file: u32,
    /// `file.f_path`
    pub path: u32,
    /// `file.f_inode`
    pub inode: u32,
    /// `inode.i_generation`
    pub generation: u32,
    /// `inode.i_ctime_nsec`
    pub changed_ns: u32,
}
