//! CPU use over time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::group::Group;
use super::range::TimeRange;
use super::totals::{Totals, threads_for};

/// The most steps of a timeline, which fill a screen.
const MAX_STEPS: u64 = 60;
const ROUND_SECONDS: [u64; 14] =
    [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600, 86_400];

pub struct Timeline {
    step_seconds: i64,
    /// The steps by their start, in seconds since 1970.
    steps: BTreeMap<i64, TimelineStep>,
}

#[derive(Default)]
pub struct TimelineStep {
    observed: Duration,
    cpu_seconds_by_process: HashMap<Arc<str>, f64>,
    /// The most CPUs of any one window, as a long step hides a short spike.
    pub peak_cpus: f64,
}

impl Timeline {
    /// An empty timeline for windows of about the length `window`, spread over `span`.
    pub fn new(span: Duration, window: Duration) -> Self {
        let least = (span.as_secs() / MAX_STEPS).max(window.as_secs_f64().round() as u64);
        let step = ROUND_SECONDS.into_iter().find(|&step| step >= least).unwrap_or(86_400);
        Self { step_seconds: step as i64, steps: BTreeMap::new() }
    }

    /// Adds the wanted threads of the windows in the range. With waits, the timeline's "CPUs" are threads.
    pub fn add(&mut self, totals: &Totals, range: TimeRange, is_wanted: impl Fn(&Group) -> bool) {
        let process =
            |group: &Group| (is_wanted(group) && !group.is_task()).then(|| group.process.clone());
        let (processes, zone) =
            (Vec::from_iter(totals.groups.iter().map(process)), TimeZone::system());
        for window in totals.windows.iter().filter(|it| range.overlaps(it.start, it.length)) {
            let middle = window.start.saturating_add(window.length / 2).unwrap_or(window.start);
            let offset = i64::from(zone.to_offset(middle).seconds());
            let start =
                middle.as_second() - (middle.as_second() + offset).rem_euclid(self.step_seconds);
            let (step, mut total) = (self.steps.entry(start).or_default(), 0.0);
            for &(group, samples) in &window.samples {
                let Some(process) = &processes[group as usize] else { continue };
                total += totals.seconds(samples);
                *step.cpu_seconds_by_process.entry(process.clone()).or_default() +=
                    totals.seconds(samples);
            }
            step.observed += window.length;
            step.peak_cpus = step.peak_cpus.max(threads_for(total, window.length));
        }
    }

    /// Each step that has data, and whether some before it have none.
    pub fn steps(&self) -> impl Iterator<Item = (Timestamp, &TimelineStep, bool)> {
        let mut last = None;
        self.steps.iter().filter_map(move |(&start, step)| {
            let follows_gap =
                last.replace(start).is_some_and(|last| start - last >= 2 * self.step_seconds);
            Some((Timestamp::from_second(start).ok()?, step, follows_gap))
        })
    }
}

impl TimelineStep {
    pub fn cpus(&self) -> f64 {
        self.cpu_seconds() / self.observed.as_secs_f64().max(f64::MIN_POSITIVE)
    }

    /// The busiest process, with its percentage of the step's CPU time.
    pub fn top_process(&self) -> Option<(&str, f64)> {
        let (name, seconds) = (self.cpu_seconds_by_process.iter())
            .max_by(|one, other| one.1.total_cmp(other.1).then(other.0.cmp(one.0)))?;
        Some((name, 100.0 * seconds / self.cpu_seconds()))
    }

    fn cpu_seconds(&self) -> f64 {
        self.cpu_seconds_by_process.values().fold(0.0, |sum, seconds| sum + seconds)
    }
}
