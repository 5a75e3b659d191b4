//! Wakes the agent for a new mapping or process only if that cannot wait for its next poll.
//!
//! The agent must open a new file while its process lives, look up a new cgroup while that exists, and
//! keep up with a process that it has told the kernel about. Once these programs run, no side-band
//! record wakes it.

use aya_ebpf::bindings::{BPF_NOEXIST, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::{bpf_get_current_cgroup_id, bpf_ktime_get_ns};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, LruHashMap, RingBuf};
use profiler_common::Placement;
use profiler_common::held::{HeldKey, MappingOffsets, MappingReport, REPORT_RING_BYTES};

use crate::helpers::field;
use crate::{filter, stages, tables};

const VM_EXEC: u64 = 4;
/// The side-band records of this many bytes of reports take about a quarter of one CPU's buffer.
const WAKEUP_BYTES: u64 = REPORT_RING_BYTES as u64 / 4;

#[map]
static HELD: LruHashMap<HeldKey, u8> = LruHashMap::with_max_entries(1, 0);
#[map]
static MAPPING_REPORTS: RingBuf = RingBuf::with_byte_size(REPORT_RING_BYTES, 0);
#[map]
static MAPPING_OFFSETS: Array<MappingOffsets> = Array::with_max_entries(1, 0);

/// Runs once the side-band record of the mapping `area` has been written.
#[inline(always)]
pub fn mapped(area: u64) -> Option<()> {
    let offsets = offsets()?;
    field::<u64>(area, offsets.flags).filter(|flags| flags & VM_EXEC != 0)?;
    let mut report = MappingReport::default();
    // SAFETY: the helpers take no arguments.
    (report.time_ns, report.key.cgroup_id) =
        unsafe { (bpf_ktime_get_ns(), bpf_get_current_cgroup_id()) };
    let Some(pid) = filter::current_target() else {
        // A unit that has been restarted only becomes a target once the agent has found its new cgroup.
        return send(&report, HELD.insert(report.key, 0, BPF_NOEXIST.into()).is_ok());
    };
    let file: u64 = field(area, offsets.file)?;
    if file == 0 {
        // The vDSO has operations, and generated code has none.
        return send(&report, field::<u64>(area, offsets.operations)? == 0);
    }
    let inode = field(file, offsets.inode)?;
    report.key.path = field(file, offsets.path)?;
    (report.key.generation, report.key.changed_ns) =
        (field(inode, offsets.generation)?, field(inode, offsets.changed_ns)?);
    (report.pid, report.start) = (pid, field(area, offsets.start)?);
    report.is_held = HELD.get_ptr(report.key).is_some().into();
    send(&report, report.is_held == 0 || has_walker(pid) || tables::has_mappings(pid))
}

/// Runs in the parent. Its child needs the same walkers.
#[inline(always)]
pub fn forked() -> Option<()> {
    offsets()?;
    send(&MappingReport::default(), filter::current_target().is_some_and(has_walker))
}

/// None until both programs are attached.
#[inline(always)]
fn offsets() -> Option<&'static MappingOffsets> {
    MAPPING_OFFSETS.get(0).filter(|offsets| offsets.file != 0)
}

#[inline(always)]
fn has_walker(pid: u32) -> bool {
    stages::assignment(pid, Placement::Replacing).is_some()
        || stages::assignment(pid, Placement::Interleaved).is_some()
}

#[inline(always)]
fn send(report: &MappingReport, is_urgent: bool) -> Option<()> {
    let wakes = is_urgent || MAPPING_REPORTS.query(BPF_RB_AVAIL_DATA.into()) >= WAKEUP_BYTES;
    let wakeup = if wakes { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    MAPPING_REPORTS.output::<MappingReport>(report, wakeup.into()).ok()
}
