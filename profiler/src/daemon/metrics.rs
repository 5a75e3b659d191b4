//! What the daemon tells Prometheus. No function or process is named here.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use prometheus::core::Collector;
use prometheus::{
    CounterVec, GaugeVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry, Result, TextEncoder,
};
use strum::VariantNames;

use crate::profile::{Mode, Note, Notes, Profile, Verdict, percent};
use crate::push::PushMetrics;
use crate::query::culprits::{self, CulpritFile};
use crate::sampler::Counts;
use crate::store::Backend;
use crate::sys::panics;
use crate::sys::usage::Usage;

const TOP_CULPRIT_FILES: usize = 10;

pub struct Metrics {
    registry: Registry,
    samples: IntCounterVec,
    culprit_share: GaugeVec,
    pub lost: IntCounterVec,
    notes: IntCounterVec,
    pub throttles: IntCounter,
    cpu_seconds: CounterVec,
    resident_bytes: IntGauge,
    pub windows: IntCounter,
    pub store_failures: IntCounter,
    pub store_bytes: IntGauge,
    pub store_windows: IntGauge,
    pub store_history: IntGauge,
    pub store_full_resolution: IntGauge,
    pub store_merged_windows: IntCounter,
    pub store_deleted_windows: IntCounter,
    pub clock_steps: IntCounter,
    pub failed_reloads: IntCounter,
    pyroscope: PushMetrics,
    otlp: PushMetrics,
    health: Mutex<Health>,
}

pub struct Health {
    /// The time by which the next window should have been dealt with.
    pub deadline: Instant,
    pub store_problem: Option<String>,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new_custom(Some("fp_profile".into()), None)?;
        let counter = |name, help| add(&registry, IntCounter::new(name, help));
        let gauge = |name, help| add(&registry, IntGauge::new(name, help));
        // A series that starts at zero lets `rate` see its first event.
        let counters = |name, help, label, values: &[&str]| {
            let counters = add(&registry, IntCounterVec::new(Opts::new(name, help), &[label]))?;
            values.iter().for_each(|value| drop(counters.with_label_values(&[value])));
            Result::Ok(counters)
        };
        let verdicts = Verdict::ALL.map(Into::into);
        let share =
            Opts::new("culprit_share", "Share of the last window's samples that a file broke");
        let cpu = CounterVec::new(Opts::new("cpu_seconds_total", "CPU time used"), &["process"]);
        let causes = Counts::default().losses().map(|(cause, _)| cause);
        let causes = [&causes[..], &["store"]].concat();
        let outcomes = ["accepted", "refused", "too_old"];
        Ok(Self {
            samples: counters("samples_total", "Samples taken", "verdict", &verdicts)?,
            culprit_share: add(&registry, GaugeVec::new(share, &["file"]))?,
            lost: counters("lost_samples_total", "Samples dropped", "cause", &causes)?,
            notes: counters("notes_total", "Windows that had a note", "code", Note::VARIANTS)?,
            throttles: counter("throttles_total", "Times that the kernel throttled sampling")?,
            cpu_seconds: add(&registry, cpu)?,
            resident_bytes: gauge("resident_bytes", "Memory of the agent and its symbolizer")?,
            windows: counter("windows_total", "Windows stored")?,
            store_failures: counter("store_failures_total", "Failed writes to the store")?,
            store_bytes: gauge("store_bytes", "Disk space that the store's windows take")?,
            store_windows: gauge("store_windows", "Windows in the store")?,
            store_history: gauge("store_history_seconds", "Age of the oldest window")?,
            store_full_resolution: gauge(
                "store_full_resolution_seconds",
                "Age up to which no window is merged",
            )?,
            store_merged_windows: counter(
                "store_merged_windows_total",
                "Windows merged into longer ones",
            )?,
            store_deleted_windows: counter(
                "store_deleted_windows_total",
                "Windows deleted before their retention",
            )?,
            clock_steps: counter("clock_steps_total", "Jumps of the wall clock")?,
            failed_reloads: counter("failed_reloads_total", "Reloads that kept the old config")?,
            otlp: PushMetrics {
                windows: counters(
                    "otlp_windows_total",
                    "Windows sent over OTLP",
                    "outcome",
                    &outcomes,
                )?,
                failures: counter("otlp_failures_total", "Failures that made OTLP exports pause")?,
                backlog: gauge("otlp_backlog_windows", "Windows that wait to be sent over OTLP")?,
            },
            pyroscope: PushMetrics {
                windows: counters("push_windows_total", "Windows pushed", "outcome", &outcomes)?,
                failures: counter("push_failures_total", "Pushes that will be tried again")?,
                backlog: gauge("push_backlog_windows", "Windows that wait to be pushed")?,
            },
            health: Mutex::new(Health { deadline: Instant::now(), store_problem: None }),
            registry,
        })
    }

    pub fn of_pushing(&self, backend: Backend) -> PushMetrics {
        match backend {
            Backend::Pyroscope => self.pyroscope.clone(),
            Backend::Otlp => self.otlp.clone(),
        }
    }

    /// Counts only the window's CPU time, even if it has waits too.
    pub fn count_window(&self, profile: &Profile) {
        if profile.mode != Mode::Cpu {
            return self.count_window(&profile.in_mode(Mode::Cpu));
        }
        for verdict in Verdict::ALL {
            let samples = self.samples.with_label_values(&[<&str>::from(verdict)]);
            samples.inc_by(profile.samples_with(verdict));
        }
        self.culprit_share.reset();
        for CulpritFile { samples, culprits, .. } in
            culprits::by_file(profile).into_iter().take(TOP_CULPRIT_FILES)
        {
            let share = percent(samples, profile.samples()) / 100.0;
            self.culprit_share.with_label_values(&[culprits[0].file]).set(share);
        }
    }

    /// Counts notes by code alone, as their fields may name a process.
    pub fn count_notes(&self, notes: &Notes) {
        for code in BTreeSet::from_iter(notes.iter().map(|(note, _)| note.code())) {
            self.notes.with_label_values(&[code]).inc();
        }
    }

    /// Adds the growth of the symbolizer's usage, as a reload can start a new symbolizer.
    pub fn count_usage(&self, symbolizer: Usage, symbolizer_before: Usage) {
        let agent = Usage::of_process(std::process::id()).unwrap_or_default();
        let counted = self.cpu_seconds.with_label_values(&["agent"]);
        counted.inc_by((agent.cpu.as_secs_f64() - counted.get()).max(0.0));
        let growth = symbolizer.cpu.checked_sub(symbolizer_before.cpu).unwrap_or(symbolizer.cpu);
        self.cpu_seconds.with_label_values(&["symbolizer"]).inc_by(growth.as_secs_f64());
        self.resident_bytes.set(agent.add_concurrent(symbolizer).rss_bytes as i64);
    }

    pub fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn text(&self) -> Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

impl Health {
    /// How long the symbolizer may spend on bad files before a late window counts as a hang.
    const GRACE: Duration = Duration::from_mins(2);

    pub fn expect_window_in(&mut self, window: Duration) {
        self.deadline = Instant::now() + window + Self::GRACE;
    }

    /// What is wrong that a restart would cure.
    pub fn fault(&self) -> Option<String> {
        let is_stalled = Instant::now() > self.deadline;
        (panics::failed_thread().map(|thread| format!("the thread `{thread}` has failed")))
            .or_else(|| is_stalled.then(|| "no window has been finished in time".into()))
    }
}

fn add<M: Collector + Clone + 'static>(registry: &Registry, metric: Result<M>) -> Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
