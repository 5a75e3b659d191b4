//! What the probes cost, and how much the table holds.

use aya_ebpf::helpers::bpf_ktime_get_ns;
use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use profiler_common::allocation::ProbeCounts;

#[map]
static PROBE_COUNTS: PerCpuArray<ProbeCounts> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
pub fn of_this_cpu() -> Option<&'static mut ProbeCounts> {
    // SAFETY: the slot is this CPU's own. A probe that preempts another may cost it one addition.
    Some(unsafe { &mut *PROBE_COUNTS.get_ptr_mut(0)? })
}

#[inline(always)]
pub fn since(time_ns: u64) -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }.wrapping_sub(time_ns)
}

/// Notes the time of a call that has not been sampled.
#[inline(always)]
pub fn time_call(entered_ns: u64) {
    let Some(counts) = of_this_cpu() else { return };
    let time = since(entered_ns);
    if counts.shortest_ns == 0 || time < counts.shortest_ns {
        counts.shortest_ns = time;
    }
    counts.timed_calls += 1;
    counts.timed_ns += time.min(2 * counts.shortest_ns);
}
