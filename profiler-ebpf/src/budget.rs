//! Keeps our own walkers to a fifth of each CPU, however deep the stacks and high the frequency.
//!
//! The time of each walk is paid for by four times as much without one. A CPU that is in debt takes
//! short walks, which keeps every sample. Only if even those cost too much are ticks skipped.

use aya_ebpf::helpers::bpf_ktime_get_ns;
use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use profiler_common::{Counter, SampleDraft, SampleRecord, Trouble};

use crate::maps::{count, settings};
use crate::scratch::Slot;

const SHARE: u64 = 5;
/// The most credit that is saved up, and the most debt before ticks are skipped.
const BURST_NS: u64 = 100_000_000;
/// No step takes longer. A walk that seems to has had its CPU taken away by a hypervisor.
const MAX_STEP_NS: u64 = 2000;

#[map]
static BUDGET: PerCpuArray<Budget> = PerCpuArray::with_max_entries(1, 0);

struct Budget {
    /// The time up to which the walks so far have used their share.
    paid_until: u64,
    last_walk: u64,
    /// The most ticks that the last walk can have delayed. A longer gap is time without a target.
    most_missed: u64,
}

/// Counts the ticks that were missed since the last walk. None if this tick must be skipped.
#[inline(always)]
pub fn admit_tick(sample: &mut SampleRecord) -> Option<()> {
    let budget = this_cpus(Slot::Tick)?;
    if budget.most_missed != 0 {
        let period = u64::from(settings().timer_period_ns);
        let gap = sample.time_ns.saturating_sub(budget.last_walk).saturating_sub(period / 2);
        count(Counter::Overrun, gap.checked_div(period)?.min(budget.most_missed));
        budget.most_missed = 0;
    }
    if budget.limit(sample).is_none() {
        count(Counter::Overrun, 1);
        return None;
    }
    Some(())
}

/// None if this wait must go without a stack. Waits have a share of their own.
#[inline(always)]
pub fn admit_wait(sample: &mut SampleRecord) -> Option<()> {
    this_cpus(Slot::Wait)?.limit(sample)
}

/// Wakers are paid for from the share of waits, and leave half of its credit to the waits' own stacks.
#[inline(always)]
pub fn has_time_for_waker(now: u64) -> Option<bool> {
    Some(this_cpus(Slot::Wait)?.paid_until <= now.saturating_sub(BURST_NS / 2))
}

impl Budget {
    #[inline(always)]
    fn limit(&self, sample: &mut SampleRecord) -> Option<()> {
        let debt = self.paid_until.saturating_sub(sample.time_ns);
        if debt > 0 {
            sample.flags |= SampleRecord::SHORT_WALK;
        }
        (debt <= BURST_NS).then_some(())
    }
}

/// Charges the time since the sample began, if our own walkers have taken any step.
#[inline(always)]
pub fn charge(slot: Slot, draft: &SampleDraft) -> Option<()> {
    let sample = &draft.record;
    if draft.steps == 0 {
        return None;
    }
    // SAFETY: the helper takes no arguments.
    let (now, budget) = (unsafe { bpf_ktime_get_ns() }, this_cpus(slot)?);
    let spent = now.wrapping_sub(sample.time_ns).min(draft.steps.wrapping_mul(MAX_STEP_NS));
    budget.paid_until =
        now.saturating_sub(BURST_NS).max(budget.paid_until).wrapping_add(spent * SHARE);
    // The rest of the interrupt, which we cannot time, may take as long again.
    budget.most_missed = (2 * spent).checked_div(settings().timer_period_ns.into())?;
    budget.last_walk = sample.time_ns;
    if draft.has(Trouble::Shortened) {
        count(Counter::Shortened, 1);
    }
    Some(())
}

#[inline(always)]
fn this_cpus(slot: Slot) -> Option<&'static mut Budget> {
    // SAFETY: the slot is this CPU's own, and no caller holds it across another call.
    Some(unsafe { &mut *BUDGET.get_ptr_mut(slot as u32)? })
}
