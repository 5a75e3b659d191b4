//! From a target to a profile: drains the sampler, tracks processes and feeds the analysis.

mod analysis;
mod jit_frames;
mod native_frames;
mod queue;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep_until};

use self::analysis::{Analysis, Batch};
pub use self::queue::Progress;
use self::queue::Queue;
use crate::clock::Time;
use crate::process::Processes;
use crate::profile::Profile;
use crate::sampler::{self, ChangeKind, Counts, KernelCode, Sampler};
use crate::symbolize;
use crate::target::{Command, Launched, Target};
use crate::usage::Usage;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Side-band records come in bursts, such as a process's libraries, so each wake-up waits for more.
const CHANGE_INTERVAL: Duration = Duration::from_millis(4);
/// How long a sample can take from its timestamp to the ring buffer.
const SAMPLE_LATENCY_NS: u64 = 20_000_000;

pub struct Options {
    pub sampling: sampler::Options,
    pub names: symbolize::Options,
    pub by_thread: bool,
}

pub struct Recording {
    pub profile: Profile,
    pub counts: Counts,
    pub symbolizer_usage: Usage,
}

pub struct Pipeline<'a> {
    target: &'a Target,
    sampler: Sampler,
    processes: Processes,
    queue: Queue,
    kernel_code: Vec<KernelCode>,
    /// A launched command, and the time until which it was still a copy of us.
    launched: Option<(u32, Time)>,
    frequency_hz: u32,
    started: Instant,
    last_poll: Instant,
    last_changes: Instant,
}

/// Sampling is over, and the analysis may still be at work.
pub struct Stopped {
    queue: Queue,
    counts: Counts,
    frequency_hz: u32,
    duration: Duration,
    /// While a process is tracked, its generated code waits for names.
    _processes: Processes,
}

impl Stopped {
    pub fn finish(self) -> Result<Recording> {
        let (mut profile, symbolizer_usage) = self.queue.finish()?;
        profile.lost += self.counts.lost;
        (profile.frequency_hz, profile.duration) = (self.frequency_hz, self.duration);
        Ok(Recording { profile, counts: self.counts, symbolizer_usage })
    }
}

impl<'a> Pipeline<'a> {
    pub fn start(target: &'a Target, options: Options) -> Result<Self> {
        let now = Instant::now();
        let mut pipeline = Self {
            target,
            sampler: Sampler::attach(target, &options.sampling)?,
            processes: Processes::default(),
            queue: Queue::start(Analysis::new(options.names, options.by_thread))?,
            kernel_code: Vec::new(),
            launched: None,
            frequency_hz: options.sampling.frequency_hz,
            started: now,
            last_poll: now,
            last_changes: now,
        };
        // Changes are being recorded already, so none falls between this look and the first sample.
        for pid in target.members() {
            pipeline.processes.adopt(pid);
        }
        pipeline.apply_changes();
        pipeline.poll(true)?;
        pipeline.started = Instant::now();
        Ok(pipeline)
    }

    pub fn launch(&mut self, command: &Command) -> Result<Launched> {
        let launched = self.sampler.follow_child(|| command.launch())?;
        self.launched = Some((launched.pid, Time::now()));
        self.apply_changes();
        Ok(launched)
    }

    pub fn sampler(&mut self) -> &mut Sampler {
        &mut self.sampler
    }

    pub fn started(&self) -> Instant {
        self.started
    }

    pub fn progress(&self) -> Progress {
        self.queue.progress()
    }

    /// Works until the next batch of samples is on its way. Nothing is lost if it is cancelled.
    pub async fn advance(&mut self) -> Result<()> {
        loop {
            let changes_arrive = async {
                sleep_until(self.last_changes + CHANGE_INTERVAL).await;
                self.sampler.changes_arrive().await;
            };
            tokio::select! {
                () = changes_arrive => self.apply_changes(),
                () = self.sampler.samples_pile_up() => return self.poll(true),
                () = sleep_until(self.last_poll + POLL_INTERVAL) => return self.poll(true),
            }
        }
    }

    pub fn stop(mut self) -> Result<Stopped> {
        let duration = self.started.elapsed();
        self.poll(false)?;
        // Picks up a sample that was under way.
        self.poll(false)?;
        let counts = self.sampler.counts()?;
        Ok(Stopped {
            queue: self.queue,
            counts,
            frequency_hz: self.frequency_hz,
            duration,
            _processes: self.processes,
        })
    }

    fn poll(&mut self, go_on: bool) -> Result<()> {
        let settled = Time(Time::now().0.saturating_sub(SAMPLE_LATENCY_NS));
        self.last_poll = Instant::now();
        let mut samples = self.sampler.take_samples(go_on)?;
        // Read after the samples, so that every change that came before one of them is there.
        self.apply_changes();
        if let Some(since) = go_on.then(|| self.sampler.follow_hotplug()).flatten() {
            self.processes.recover(since);
        }
        if let Some((pid, executed)) = self.launched {
            samples.retain(|sample| sample.record.pid != pid || sample.time() >= executed);
        }
        // Such as a process that has been moved into the cgroup.
        for sample in &samples {
            if !self.processes.is_tracked(sample.record.pid) {
                self.processes.adopt(sample.record.pid);
                self.apply_changes();
            }
        }
        let unknown = Arc::default();
        let samples = samples.into_iter().map(|sample| {
            let process = self.processes.at(sample.record.pid, sample.time()).unwrap_or(&unknown);
            (sample, Arc::clone(process))
        });
        let batch = Batch {
            samples: samples.collect(),
            kernel_code: std::mem::take(&mut self.kernel_code),
        };
        self.processes.forget_before(settled);
        self.queue.send(batch)
    }

    fn apply_changes(&mut self) {
        self.last_changes = Instant::now();
        let changes = self.sampler.take_changes();
        self.kernel_code.extend(changes.kernel_code);
        for change in changes.processes {
            let mut is_launched = false;
            if let Some((pid, executed)) = &mut self.launched
                && *pid == change.pid
                && matches!(change.kind, ChangeKind::Executed { .. })
            {
                (is_launched, *executed) = (true, change.time.min(*executed));
            }
            self.processes.apply(change, |pid| is_launched || self.target.has_gained(pid));
        }
        if let Some(since) = changes.blind_since {
            self.processes.recover(since);
        }
    }
}
