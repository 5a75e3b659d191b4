//! How much longer the target takes because of the probes.

use std::collections::VecDeque;
use std::time::Duration;

use profiler_common::allocation::ProbeCounts;

use crate::profile::HeapTotals;

/// A limit is held against this much of the latest time, so that a program's start does not break it.
const WINDOW: Duration = Duration::from_secs(3);

/// The first calls are slow, as they fault pages in, so fewer than this many say nothing.
const MIN_TIMED_CALLS: u64 = 1000;
/// What a trap takes on a recent x86-64 server.
const USUAL_TRAP_NS: u64 = 1300;

/// Totals since the start.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub elapsed: Duration,
    /// The CPU time of the target, with that of the probes.
    pub cpu: Duration,
    pub counts: ProbeCounts,
}

#[derive(Default)]
pub struct Slowdown(VecDeque<Reading>);

impl Slowdown {
    pub fn add(&mut self, reading: Reading) {
        self.0.push_back(reading);
        while self.0.get(1).is_some_and(|second| second.elapsed + WINDOW <= reading.elapsed) {
            self.0.pop_front();
        }
    }

    /// In percent. Until a whole window has passed, the time before the start counts as not slowed.
    pub fn lately(&self) -> f64 {
        let ends = self.0.front().zip(self.0.back());
        ends.map_or(0.0, |(first, last)| between(first, last, WINDOW))
    }

    /// In percent.
    pub fn overall(&self) -> f64 {
        self.0.back().map_or(0.0, |last| between(&Reading::default(), last, Duration::ZERO))
    }
}

/// A target that keeps less than a core busy loses its probes' time once in each second, and not
/// once in each second of CPU time.
fn between(first: &Reading, last: &Reading, least: Duration) -> f64 {
    let ProbeCounts { timed_ns, timed_calls, .. } = last.counts;
    let traps = last.counts.traps.saturating_sub(first.counts.traps) as f64;
    let walks_ns = last.counts.walk_ns.saturating_sub(first.counts.walk_ns) as f64;
    let trap_ns =
        if timed_calls < MIN_TIMED_CALLS { USUAL_TRAP_NS } else { timed_ns / timed_calls };
    let lost = (traps * trap_ns as f64 + walks_ns) / 1e9;
    let spent = (last.elapsed - first.elapsed).max(last.cpu.saturating_sub(first.cpu)).max(least);
    let rest = (spent.as_secs_f64() - lost).max(f64::MIN_POSITIVE);
    (100.0 * lost / rest).min(HeapTotals::MAX_SLOWDOWN)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each trap takes a millisecond.
    fn reading(elapsed_ms: u64, cpu_ms: u64, traps: u64) -> Reading {
        let counts =
            ProbeCounts { traps, timed_calls: 1000, timed_ns: 1_000_000_000, ..Default::default() };
        Reading {
            elapsed: Duration::from_millis(elapsed_ms),
            cpu: Duration::from_millis(cpu_ms),
            counts,
        }
    }

    #[test]
    fn the_probes_time_is_held_against_the_rest_of_the_targets() {
        let of = |cpu_ms| {
            between(&Reading::default(), &reading(1000, cpu_ms, 200), Duration::ZERO).round()
        };
        assert_eq!([of(300), of(1000), of(4200)], [25.0, 25.0, 5.0]);
    }

    #[test]
    fn a_few_cold_calls_do_not_set_the_price_of_a_trap() {
        let mut last = reading(1000, 1000, 10_000);
        (last.counts.timed_calls, last.counts.timed_ns) = (3, 150_000);
        assert_eq!(between(&Reading::default(), &last, Duration::ZERO).round(), 1.0);
    }

    #[test]
    fn a_quiet_start_does_not_hide_a_burst() {
        let mut slowdown = Slowdown::default();
        slowdown.add(reading(0, 0, 0));
        (1..=100).for_each(|second| {
            slowdown.add(reading(1000 * second, 0, 500 * second.saturating_sub(97)))
        });
        assert_eq!([slowdown.lately(), slowdown.overall()].map(f64::round), [100.0, 2.0]);
    }

    #[test]
    fn a_busy_first_second_is_held_against_a_whole_window() {
        let mut slowdown = Slowdown::default();
        [reading(0, 0, 0), reading(1000, 1000, 500)].into_iter().for_each(|it| slowdown.add(it));
        assert_eq!([slowdown.lately(), slowdown.overall()].map(f64::round), [20.0, 100.0]);
    }
}
