//! CPU use over time.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::profile::{Entry, Mode, Profile};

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
    cpu_seconds_by_process: HashMap<String, f64>,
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

    /// With a mode that takes waits, the timeline's "CPUs" are threads.
    pub fn add(&mut self, profile: &Profile, mode: Mode) {
        let middle = profile.started.and_then(|start| start.checked_add(profile.duration / 2));
        let Some(middle) = middle.and_then(|middle| Timestamp::try_from(middle).ok()) else {
            return;
        };
        let offset = i64::from(TimeZone::system().to_offset(middle).seconds());
        let start =
            middle.as_second() - (middle.as_second() + offset).rem_euclid(self.step_seconds);
        let step = self.steps.entry(start).or_default();
        let seconds = |samples| samples as f64 / f64::from(profile.frequency_hz.max(1));
        let mut total = 0;
        for Entry { stack, samples, .. } in
            profile.thread_entries().filter(|it| mode.includes(it.state))
        {
            total += samples;
            let process = profile.process_name(stack).to_owned();
            *step.cpu_seconds_by_process.entry(process).or_default() += seconds(samples);
        }
        step.observed += profile.duration;
        // One sample more or less would be a spike in a very short window.
        let cpus = seconds(total) / profile.duration.as_secs_f64().max(1.0);
        step.peak_cpus = step.peak_cpus.max(cpus);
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
