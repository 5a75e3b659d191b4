//! The trigger that samples a thread which is about to allocate.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::helpers::generated::bpf_get_smp_processor_id;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, ProgramArray};
use aya_ebpf::programs::ProbeContext;
use profiler_common::allocation::{Allocation, AllocationId};
use profiler_common::{Counter, SampleRecord, Stage, Trouble};

use super::counts;
use crate::helpers::{self, UserMemory};
use crate::maps::{arch, count, epoch};
use crate::scratch::{Scratch, Slot};
use crate::stages::{self, Trigger};
use crate::{registers, title};

/// No walk takes longer, unless its thread is preempted.
const MAX_WALK_NS: u64 = 2_000_000;

#[map]
static PROBE_STAGES: ProgramArray = ProgramArray::with_max_entries(Stage::COUNT, 0);
/// The CPUs whose scratch is in use. A probe stays on its CPU, but another thread's can preempt it.
#[map]
static CLAIMED_CPUS: HashMap<u32, u32> = HashMap::with_max_entries(8192, 0);

#[inline(always)]
pub fn sample(
    context: &ProbeContext,
    pid: u32,
    id: AllocationId,
    allocation: Allocation,
) -> Option<()> {
    if CLAIMED_CPUS.insert(this_cpu(), 0, BPF_NOEXIST.into()).is_err() {
        count(Counter::RingFull, 1);
        return None;
    }
    let Some(scratch) = Scratch::begin(Slot::Tick, pid) else {
        return CLAIMED_CPUS.remove(this_cpu()).ok();
    };
    let record = &mut scratch.draft.record;
    (record.time_ns, record.tid, record.epoch) = (id[0], id[1] as u32, epoch());
    helpers::add_cgroup_and_name(record);
    registers::copy(context.as_ptr() as u64, &mut record.registers);
    record.flags = SampleRecord::HAS_REGISTERS | SampleRecord::AT_PROBE;
    record.copy_user_memory(arch(), &UserMemory);
    // With its breakpoint, the code is not that of the file.
    record.leaf_code = [0; _];
    scratch.draft.add_section(allocation);
    title::add(&mut scratch.draft);
    stages::walk_user_stack(context, scratch);
    Some(())
}

#[inline(always)]
fn this_cpu() -> u32 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_get_smp_processor_id() }
}

impl Trigger for ProbeContext {
    /// No tick is sampled in such a run.
    const SLOT: Slot = Slot::Tick;

    #[inline(always)]
    fn stages() -> &'static ProgramArray {
        &PROBE_STAGES
    }

    /// Never reached, as the stage for repair is always loaded. Only from Linux 6.11 does the kernel's
    /// own walk have a probed function's caller, and the judge could not tell.
    #[inline(always)]
    fn walk_in_kernel(&self, _: &mut Scratch) {}

    #[inline(always)]
    fn conclude(scratch: &mut Scratch) {
        if scratch.draft.has(Trouble::RingFull) {
            count(Counter::RingFull, 1);
        }
        if let Some(counts) = counts::of_this_cpu() {
            counts.walk_ns += counts::since(scratch.draft.record.time_ns).min(MAX_WALK_NS);
        }
        let _ = CLAIMED_CPUS.remove(this_cpu());
    }
}
