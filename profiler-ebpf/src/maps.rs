//! State that several programs share with the agent. In this crate, the agent sets the size of
//! most maps that are declared with one entry.

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, CgroupArray, HashMap, PerCpuArray, StackTrace};
use profiler_common::{Ancestors, Arch, Counter, EPOCH_OFF, KernelSettings, MAX_CGROUPS};

#[map]
pub static STACKS_EVEN: StackTrace = StackTrace::with_max_entries(1, 0);
#[map]
pub static STACKS_ODD: StackTrace = StackTrace::with_max_entries(1, 0);
/// Pid to [`Follow`](profiler_common::Follow).
#[map]
pub static FOLLOWED: HashMap<u32, u32> = HashMap::with_max_entries(1, 0);
/// Tasks forked from followed ones, by the address of their `task_struct`, which needs no offsets.
#[map]
pub static DESCENDANTS: HashMap<u64, Ancestors> = HashMap::with_max_entries(1, 0);
#[map]
pub static CGROUPS: CgroupArray = CgroupArray::with_max_entries(MAX_CGROUPS, 0);

#[map]
static EPOCH: Array<u32> = Array::with_max_entries(1, 0);
#[map]
static COUNTERS: PerCpuArray<u64> = PerCpuArray::with_max_entries(Counter::COUNT, 0);

#[unsafe(no_mangle)]
static SETTINGS: [u32; size_of::<KernelSettings>() / 4] = [0; _];

#[inline(always)]
pub fn settings() -> &'static KernelSettings {
    // SAFETY: `KernelSettings` is all `u32`. The agent overwrites the zeros before loading, so the
    // pointer is hidden from the optimizer, which would otherwise fold them in.
    unsafe { &*core::hint::black_box(SETTINGS.as_ptr()).cast() }
}

#[inline(always)]
pub fn arch() -> Arch {
    settings().arch()
}

#[inline(always)]
pub fn epoch() -> u32 {
    // SAFETY: the pointer is into the map. The agent writes to it at any time.
    EPOCH.get_ptr(0).map_or(EPOCH_OFF, |epoch| unsafe { epoch.read_volatile() })
}

#[inline(always)]
pub fn count(counter: Counter, times: u64) {
    if let Some(total) = COUNTERS.get_ptr_mut(counter as u32) {
        // SAFETY: the slot is this CPU's own, and only one program writes each counter.
        unsafe { *total += times };
    }
}
