//! Turns the kernel's reports of waits into samples, so that each tick of each wait counts once.
//!
//! A wait's stack and its time arrive apart. The stack comes when the wait begins, when it ends, or
//! when the agent finds it open. The time is reported when it ends, and at each window's end.
//! A wait's waker is only known at its end, so the parts in earlier windows have none.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;
use foldhash::{HashMap, HashSet};
use profiler_common::SampleRecord;
use profiler_common::wait::{Wait, WaitCause, WaitRecord, period_ns, ticks_between};

use crate::process::Snapshot;
use crate::sampler::{
    CodeKey, OpenWaits, Periods, RawDetail, RawSample, RawWait, WaitObject, WaitTime, Waker,
};
use crate::sys::clock::Time;

/// A stack keeps the mappings of its time, however long its wait lasts.
type Stack = (RawSample, Arc<Snapshot>);

/// Listings that are only a precaution take one part in this many of a core, and ten times that
/// while threads come and go.
const LISTING_SHARE: u32 = 1000;
/// A holder's wait that outlasts this many breaks counts as wanted only from the oldest that is left.
const MAX_GIL_TIMES: usize = 64;

/// The waits that were open at some time.
pub struct WaitListing {
    pub open: OpenWaits,
    /// When the listing began and ended.
    pub time: Range<Time>,
    /// Only at a window's end is the time of the open waits counted.
    pub ends_window: bool,
}

#[derive(Default)]
pub struct Waits {
    period_ns: u32,
    /// When the first window was opened. No time before that is counted.
    start: Time,
    /// A wait from before this time has lasted for the whole window so far.
    window_listed: Time,
    /// Each thread's latest wait, unless it is known to be over.
    threads: HashMap<u32, LatestWait>,
    /// By pid, the latest times in which some thread waited for the GIL without a break, in order.
    gil_wanted: HashMap<u32, VecDeque<Range<u64>>>,
    last_listing: Range<Time>,
    losses: WaitLosses,
}

#[derive(Default)]
pub struct WaitLosses {
    /// Samples without a stack, because the walkers or the ring buffer were overloaded.
    pub stackless: u64,
    /// The most threads that a listing found no room for.
    pub threads_left_out: u64,
}

#[derive(Default)]
struct LatestWait {
    since: u64,
    counted_until: u64,
    stack: Option<Stack>,
    object: Option<WaitObject>,
    waker: Option<Waker>,
    waker_stack: Option<Box<Stack>>,
}

enum WaitEvent {
    /// The stack of a wait, or of its waker.
    Stack(Box<Stack>),
    Detail(RawDetail),
    Report {
        report: WaitRecord,
        is_over: bool,
    },
}

impl Waits {
    pub fn new(frequency_hz: u32) -> Self {
        Self { period_ns: period_ns(frequency_hz), start: Time(u64::MAX), ..Self::default() }
    }

    /// Replaces the stacks of waits in `samples` with a sample for each wait that has new ticks.
    pub fn update(
        &mut self,
        samples: &mut Vec<Stack>,
        ended: Vec<WaitRecord>,
        details: Vec<RawDetail>,
        listing: Option<WaitListing>,
        process_at: impl Fn(u32, Time) -> Arc<Snapshot>,
    ) {
        let stacks = samples.extract_if(.., |(sample, _)| sample.wait.is_some());
        let stacks = stacks.map(|stack| WaitEvent::Stack(Box::new(stack)));
        let last_listing = listing.iter().filter(|it| it.ends_window);
        let open = Vec::from_iter(last_listing.flat_map(|it| self.until_end_of(it, &ended)));
        let open = open.into_iter().map(|report| WaitEvent::Report { report, is_over: false });
        let ended = ended.into_iter().map(|report| WaitEvent::Report { report, is_over: true });
        let details = details.into_iter().map(WaitEvent::Detail);
        let events = stacks.chain(details).chain(open).chain(ended).collect();
        samples.extend(self.count(events, process_at));

        let Some(WaitListing { open, time, ends_window }) = listing else { return };
        // An earlier wait that was not found has ended within a period.
        let listed = HashSet::from_iter(open.reports.iter().map(|report| report.tid));
        self.threads.retain(|tid, wait| wait.since >= time.start.0 || listed.contains(tid));
        self.losses.threads_left_out = self.losses.threads_left_out.max(open.left_out);
        if ends_window {
            self.open_window(time.end);
        }
        self.last_listing = time;
    }

    pub fn take_losses(&mut self) -> WaitLosses {
        std::mem::take(&mut self.losses)
    }

    pub fn can_afford_listing(&self, now: Time, has_new_threads: bool) -> bool {
        let Range { start, end } = self.last_listing;
        let share = if has_new_threads { LISTING_SHARE / 10 } else { LISTING_SHARE };
        now.since(end) >= end.since(start) * share
    }

    /// Whether walking the wait's stack again would tell nothing new.
    pub fn has_final_stack(&self, report: &WaitRecord) -> bool {
        let known = self.threads.get(&report.tid).filter(|it| it.since == report.wait.since);
        // Others may have begun to wait for the GIL that it holds.
        known.and_then(|it| it.stack.as_ref()).is_some_and(|(stack, _)| {
            stack.wait.is_some_and(|it| it.is_listed)
                && stack.record.flags & SampleRecord::HOLDS_GIL == 0
        })
    }

    /// The code objects that the open waits' stacks name.
    pub fn code_in_use(&self) -> HashSet<CodeKey> {
        let stacks =
            self.threads.values().flat_map(|it| it.stack.iter().chain(it.waker_stack.as_deref()));
        stacks.flat_map(|(stack, _)| stack.code_objects()).collect()
    }

    /// Listing many threads takes long, and the window only ends with it. A wait that has covered
    /// a tick is reported when it ends, so without such a report it has lasted until then.
    fn until_end_of(&self, listing: &WaitListing, ended: &[WaitRecord]) -> Vec<WaitRecord> {
        let ended = HashSet::from_iter(ended.iter().map(|it| (it.tid, it.wait.since)));
        let extend = |&report: &WaitRecord| {
            let goes_on = ticks_between(report.wait.since, report.until, self.period_ns) != 0
                && !ended.contains(&(report.tid, report.wait.since));
            WaitRecord { until: if goes_on { listing.time.end.0 } else { report.until }, ..report }
        };
        listing.open.reports.iter().map(extend).collect()
    }

    fn open_window(&mut self, listed: Time) {
        (self.start, self.window_listed) = (self.start.min(listed), listed);
        let goes_on = |wanted: &Range<u64>| wanted.end + 2 * u64::from(self.period_ns) > listed.0;
        self.gil_wanted.retain(|_, times| times.back().is_some_and(goes_on));
    }

    /// Returns samples for each report that covers a tick which has not been counted yet.
    fn count(
        &mut self,
        mut events: Vec<WaitEvent>,
        process_at: impl Fn(u32, Time) -> Arc<Snapshot>,
    ) -> Vec<Stack> {
        events.sort_by_cached_key(|event| match event {
            WaitEvent::Stack(stack) => (since(&stack.0), stack.0.record.time_ns),
            WaitEvent::Detail(detail) => (detail.since, 0),
            WaitEvent::Report { report, .. } => (report.until, 0),
        });
        let mut samples = Vec::new();
        for event in events {
            match event {
                WaitEvent::Detail(RawDetail { tid, since, object, waker }) => {
                    let wait = self.wait_of(tid, since);
                    (wait.object, wait.waker) = (object.or(wait.object.take()), waker);
                }
                WaitEvent::Stack(stack) if let Some(woken) = stack.0.woken_thread() => {
                    let wait = self.wait_of(woken, since(&stack.0));
                    wait.waker_stack = Some(stack);
                }
                WaitEvent::Stack(mut stack) => {
                    let is_interpreted = stack.0.interpreter().is_some();
                    let wait = self.wait_of(stack.0.record.tid, since(&stack.0));
                    wait.object = wait.object.take().or(stack.0.waits_on.take());
                    // An interpreter that exits frees the frames of the threads that still wait.
                    if is_interpreted
                        || wait
                            .stack
                            .as_ref()
                            .is_none_or(|(known, _)| known.interpreter().is_none())
                    {
                        wait.stack = Some(*stack);
                    }
                }
                WaitEvent::Report { report, is_over } => {
                    samples.extend(self.report(&report, is_over, &process_at))
                }
            }
        }
        samples
    }

    fn report(
        &mut self,
        report: &WaitRecord,
        is_over: bool,
        process_at: impl Fn(u32, Time) -> Arc<Snapshot>,
    ) -> Vec<Stack> {
        let (Wait { since, woken, state }, until) = (report.wait, report.until);
        let (start, period_ns) = (self.start.0, self.period_ns);
        let wait = self.wait_of(report.tid, since);
        let from = since.max(start).max(wait.counted_until).min(until);
        wait.counted_until = until;
        let (object, waker_stack) = (wait.object.clone(), wait.waker_stack.clone());
        let sampled = waker_stack.as_ref().map(|stack| stack.0.time());
        let waker = wait.waker.clone().map(|waker| Waker { sampled, ..waker });
        let stack = match is_over {
            true => self.threads.remove(&report.tid).and_then(|wait| wait.stack),
            false => wait.stack.clone(),
        };
        let never_ran = !is_over && since <= self.window_listed.0;
        let time_of = |from: u64, until: u64| {
            let woken = if woken == 0 { until } else { woken.clamp(from, until) };
            let periods = |from, end| Periods {
                count: ticks_between(from, end, period_ns).try_into().unwrap_or(u32::MAX),
                end: Time(end),
            };
            WaitTime {
                state,
                blocked: periods(from, woken),
                runnable: periods(woken, until),
                never_ran,
            }
        };
        // A new thread that waits for its first CPU has no stack to lose.
        self.losses.stackless +=
            if stack.is_none() { time_of(from, until).blocked.count.into() } else { 0 };
        let mut stack =
            stack.unwrap_or_else(|| (without_stack(report), process_at(report.pid, Time(until))));
        (stack.0.waits_on, stack.0.waker) = (object, waker);

        let wanted =
            self.gil_wanted_since(&stack.0, report).map_or(from, |it| it.clamp(from, until));
        let mut parts = Vec::from_iter((wanted > from).then(|| {
            let mut unwanted = stack.clone();
            unwanted.0.record.flags &= !SampleRecord::GIL_IS_WANTED;
            unwanted.0.wait.iter_mut().for_each(|wait| wait.time = time_of(from, wanted));
            unwanted
        }));
        stack.0.wait.iter_mut().for_each(|wait| wait.time = time_of(wanted, until));
        parts.push(stack);
        parts.retain(|(sample, _)| sample.weight() > 0);
        let waker_stack = waker_stack.filter(|_| !parts.is_empty());
        waker_stack.map(|stack| *stack).into_iter().chain(parts).collect()
    }

    /// Notes a wait for the GIL. For a wait of its holder, says since when others have wanted it.
    fn gil_wanted_since(&mut self, stack: &RawSample, report: &WaitRecord) -> Option<u64> {
        const WANTED_HOLDER: u32 = SampleRecord::HOLDS_GIL | SampleRecord::GIL_IS_WANTED;
        let (since, until, period) = (report.wait.since, report.until, u64::from(self.period_ns));
        if stack.record.flags & WANTED_HOLDER == WANTED_HOLDER {
            // The first waiter cannot have got the GIL since. A break only shows that it had no CPU.
            let mut times = self.gil_wanted.get(&report.pid).into_iter().flatten();
            let wanted = times.find(|wanted| wanted.end > since);
            return Some(wanted.map_or(until.saturating_sub(period), |wanted| wanted.start));
        }
        if stack.record.flags & SampleRecord::AT_GIL != 0 {
            // A waiter wakes after each switch interval, and only its waits that cover a tick arrive.
            let times = self.gil_wanted.entry(report.pid).or_default();
            match times.back_mut().filter(|last| since <= last.end + 2 * period) {
                Some(last) => *last = last.start.min(since)..until,
                None => times.push_back(since..until),
            }
            if times.len() > MAX_GIL_TIMES {
                times.pop_front();
            }
        }
        None
    }

    fn wait_of(&mut self, tid: u32, since: u64) -> &mut LatestWait {
        let wait = self.threads.entry(tid).or_default();
        if wait.since != since {
            *wait = LatestWait { since, ..LatestWait::default() };
        }
        wait
    }
}

fn since(stack: &RawSample) -> u64 {
    stack.wait.map_or(0, |wait| wait.cause.since)
}

pub(super) fn without_stack(report: &WaitRecord) -> RawSample {
    let WaitRecord { until: time_ns, cgroup_id, pid, tid, comm, .. } = *report;
    let flags = SampleRecord::WAITING | SampleRecord::IN_KERNEL;
    let cause = WaitCause { system_call: -1, ..WaitCause::default() };
    let record =
        SampleRecord { time_ns, cgroup_id, pid, tid, comm, flags, ..SampleRecord::zeroed() };
    RawSample { wait: Some(RawWait { cause, ..RawWait::default() }), ..RawSample::new(record) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: u64 = 1_000_000;

    /// The time of a tick, and some tenths of a period.
    fn at(tenths: u64) -> u64 {
        profiler_common::wait::time_of_tick(tenths / 10, PERIOD as u32) + tenths % 10 * PERIOD / 10
    }

    fn report(since: u64, woken: u64, until: u64) -> WaitRecord {
        let wait = Wait { since: at(since), woken: at(woken), state: 1 };
        WaitRecord { wait, until: at(until), tid: 7, ..WaitRecord::zeroed() }
    }

    fn stack_of(report: &WaitRecord, name: u8) -> Stack {
        let mut sample = without_stack(report);
        (sample.record.comm[0], sample.wait.as_mut().unwrap().cause.since) =
            (name, report.wait.since);
        (sample, Arc::default())
    }

    /// The name of each sample's stack, its blocked and runnable periods, and whether it never ran.
    fn count(
        waits: &mut Waits,
        stacks: Vec<Stack>,
        ended: Vec<WaitRecord>,
        open: Vec<WaitRecord>,
    ) -> Vec<(u8, u32, u32, bool)> {
        let describe = |(sample, _): Stack| {
            let time = sample.wait.unwrap().time;
            (sample.record.comm[0], time.blocked.count, time.runnable.count, time.never_ran)
        };
        let reports = |all: Vec<_>, is_over| {
            all.into_iter().map(move |report| WaitEvent::Report { report, is_over })
        };
        let stacks = stacks.into_iter().map(|stack| WaitEvent::Stack(Box::new(stack)));
        let events = stacks.chain(reports(open, false)).chain(reports(ended, true)).collect();
        waits.count(events, |_, _| Arc::default()).into_iter().map(describe).collect()
    }

    #[test]
    fn a_wait_across_windows_counts_each_tick_once() {
        let mut waits = Waits::new(1000);
        waits.open_window(Time(at(20)));
        let open = report(5, 0, 55);
        assert_eq!(
            count(&mut waits, vec![stack_of(&open, 1)], vec![], vec![open]),
            [(1, 3, 0, true)]
        );
        assert_eq!(count(&mut waits, vec![], vec![report(5, 75, 95)], vec![]), [(1, 2, 2, false)]);
        assert!(waits.threads.is_empty());
    }

    #[test]
    fn a_slow_listing_counts_the_waits_that_outlast_it() {
        let mut waits = Waits::new(1000);
        waits.open_window(Time(0));
        let of_thread = |tid, report| WaitRecord { tid, ..report };
        let (long, ending, brief) = (report(5, 0, 55), report(6, 0, 56), report(56, 0, 57));
        let reports = vec![of_thread(1, long), of_thread(2, ending), of_thread(3, brief)];
        let open = OpenWaits { reports, ..OpenWaits::default() };
        let listing = WaitListing { open, time: Time(at(55))..Time(at(95)), ends_window: true };
        let (mut samples, ended) = (Vec::new(), vec![of_thread(2, report(6, 75, 75))]);
        waits.update(&mut samples, ended, Vec::new(), Some(listing), |_, _| Arc::default());
        let ticks_of = |tid| -> u64 {
            let own = samples.iter().filter(|(sample, _)| sample.record.tid == tid);
            own.map(|(sample, _)| sample.weight()).sum()
        };
        assert_eq!([1, 2, 3].map(ticks_of), [9, 7, 0]);
    }

    #[test]
    fn a_waker_is_kept_for_its_own_wait_until_that_is_reported() {
        let mut waits = Waits::new(1000);
        waits.open_window(Time(0));
        let mut count = |events| waits.count(events, |_, _| Arc::default());
        let woken = |report: &WaitRecord| {
            let waker = Some(Waker { tid: 9, process: "holder".into(), sampled: None });
            WaitEvent::Detail(RawDetail { tid: 7, since: report.wait.since, object: None, waker })
        };
        let ended = |report| WaitEvent::Report { report, is_over: true };
        let wakers = |samples: Vec<Stack>| {
            Vec::from_iter(samples.into_iter().map(|(sample, _)| sample.waker.map(|it| it.tid)))
        };
        let (first, lost, last) = (report(5, 25, 26), report(30, 45, 46), report(50, 75, 76));
        assert!(count(vec![woken(&first)]).is_empty());
        assert_eq!(wakers(count(vec![ended(first), woken(&lost), ended(last)])), [Some(9), None]);
    }

    #[test]
    fn the_gil_stays_wanted_while_its_waiter_has_no_cpu() {
        let mut waits = Waits::new(1000);
        let mut wanted_since = |flags, report: WaitRecord| {
            let mut stack = without_stack(&report);
            stack.record.flags |= flags;
            waits.gil_wanted_since(&stack, &report)
        };
        for since in [0, 200, 250, 900] {
            wanted_since(SampleRecord::AT_GIL, report(since, 0, since + 50));
        }
        let holder = SampleRecord::HOLDS_GIL | SampleRecord::GIL_IS_WANTED;
        assert_eq!(wanted_since(holder, report(100, 0, 1000)), Some(at(200)));
    }

    #[test]
    fn a_wait_never_gets_the_stack_of_another() {
        let mut waits = Waits::new(1000);
        waits.open_window(Time(0));
        let (short, long, next) = (report(11, 12, 13), report(15, 35, 35), report(36, 45, 45));
        let stacks = vec![stack_of(&short, 1), stack_of(&next, 3)];
        assert_eq!(
            count(&mut waits, stacks, vec![long, next], vec![]),
            [(0, 2, 0, false), (3, 1, 0, false)]
        );
        assert_eq!(waits.losses.stackless, 2);
    }
}
