//! From a target to a profile.
//!
//! ```text
//! Attachment --events--> Tracker --updates and batches--> Workers --> Recording
//! (the kernel)           (order)                          (threads)
//! ```

mod analysis;
mod attachment;
mod code_reader;
mod dump;
mod events;
mod held_files;
mod pace;
mod queue;
mod recording;
mod spec;
mod task_sampler;
mod tracker;
mod walker_sync;
mod workers;

use std::collections::BTreeSet;
use std::mem;

use anyhow::Result;
use tokio::time::{Instant, sleep_until};

use self::attachment::Attachment;
pub use self::dump::{Dump, DumpGap};
use self::events::{EventSource, Then};
use self::pace::Pace;
pub use self::pace::Polling;
pub use self::queue::Progress;
use self::queue::Queue;
use self::recording::WindowStats;
pub use self::recording::{PendingRecording, Recording};
pub use self::spec::{RepairPolicy, SamplingSpec};
use self::tracker::{Applied, Polled, ProcessUpdate, Take, Tracker};
use self::workers::Workers;
use crate::memory::MemoryRecorder;
use crate::process::Procfs;
use crate::profile::{Mode, Note};
use crate::resolve::Batch;
use crate::sampler::{Counts, Sampler};
use crate::sys::blocking::PATIENCE_OF_MAIN_THREAD;
use crate::sys::clock::Time;
use crate::sys::procfs;
use crate::target::{Command, Launched, Target};

pub struct Pipeline {
    spec: SamplingSpec,
    attachment: Attachment,
    tracker: Tracker,
    workers: Workers,
    pace: Pace,
    window_opened: Time,
    /// The counts up to the opening of the current window.
    counted: Counts,
}

/// Sampling is over. Names are not final yet, as a JVM only writes its perf map on exit.
pub struct Stopped {
    queue: Queue,
    stats: WindowStats,
    /// While a process is tracked, its generated code waits for names.
    tracker: Tracker,
}

impl Stopped {
    pub fn living_pids(&self) -> impl Iterator<Item = u32> {
        self.tracker.living_pids()
    }

    pub fn finish(self) -> Result<PendingRecording> {
        let analyzed = self.queue.close_window()?;
        self.queue.finish()?;
        Ok(PendingRecording { analyzed, stats: self.stats })
    }
}

impl Pipeline {
    pub fn start(target: Target, spec: SamplingSpec) -> Result<Self> {
        let mut pipeline = Self::attach(target, spec)?;
        pipeline.begin()?;
        Ok(pipeline)
    }

    /// Switches to a newly loaded program, which misses no tick and keeps following the target's
    /// children. Returns the old pipeline. If the new one cannot be loaded, nothing has changed.
    pub fn replace(&mut self, target: Target, spec: SamplingSpec) -> Result<Self> {
        let mut next = Self::attach(target, spec)?;
        next.attachment.sampler.inherit_descendants(&self.attachment.sampler)?;
        self.apply_changes();
        if !matches!(self.target(), Target::Host) {
            next.adopt(self.tracker.living_pids().collect());
        }
        next.workers.walker_sync.fence().wait();
        self.attachment.sampler.pause()?;
        next.begin()?;
        Ok(mem::replace(self, next))
    }

    /// Whether [`Self::retarget`] is enough for this target and spec, without a new program.
    pub fn can_sample(&self, target: &Target, spec: &SamplingSpec) -> bool {
        self.spec == *spec && self.attachment.sampler.can_sample(target)
    }

    /// Changes the target while sampling goes on. See [`Self::can_sample`].
    pub fn retarget(&mut self, target: Target) -> Result<()> {
        self.attachment.retarget(target)?;
        self.adopt(self.target().members());
        // This finds the new target's threads that are asleep.
        if self.spec.waits {
            self.poll(Take::OpenStacks, Then::GoOn)?;
        }
        Ok(())
    }

    /// Stops tracking the processes of an earlier target.
    pub fn untrack_non_members(&mut self) {
        let mut members = self.target().members();
        members.extend(procfs::descendants(members.clone()).into_keys());
        self.workers.update(self.tracker.retain(&members, &mut self.attachment).updates);
    }

    pub fn launch(&mut self, command: &Command) -> Result<Launched> {
        // A program can fill its heap in the milliseconds that its probes take.
        let holds = self.spec.memory.is_some();
        let (launched, hold) = self.attachment.sampler.follow_child(|| command.launch(holds))?;
        self.workers
            .update(self.tracker.adopt_launched(launched.pid, &mut self.attachment).updates);
        if hold.is_some() {
            self.workers.walker_sync.fence().wait();
        }
        Ok(launched)
    }

    /// The target, without the processes that have exited.
    pub fn target(&self) -> &Target {
        self.attachment.target()
    }

    /// When the current window was opened.
    pub fn started(&self) -> Instant {
        self.window_opened.as_instant().into()
    }

    pub fn living_pids(&self) -> impl Iterator<Item = u32> {
        self.tracker.living_pids()
    }

    pub fn progress(&self) -> Progress {
        self.workers.queue.progress()
    }

    /// None unless memory is recorded.
    pub fn memory(&self) -> Option<&MemoryRecorder> {
        self.workers.memory.as_ref()
    }

    /// Works until the next batch of samples is on its way, or one of the target's own processes
    /// exits, or a process that `is_awaited` starts a program. Cancelling the future loses nothing.
    pub async fn advance(&mut self, is_awaited: impl Fn(u32) -> bool) -> Result<()> {
        loop {
            let sampler = &self.attachment.sampler;
            tokio::select! {
                pid = self.attachment.next_exit() => return self.attachment.remove_exited(pid),
                // Records that were taken after the last wait still wake us, for nothing.
                () = sampler.changes_arrive() => if self.attachment.sampler.collect_changes() {
                    if self.pace.count_wakeup() {
                        self.workers.walker_sync.hold_files();
                    }
                    self.pace.wait_for_rest_of_burst();
                    if self.apply_changes().into_iter().any(&is_awaited) {
                        return Ok(());
                    }
                    tokio::task::yield_now().await;
                },
                () = sampler.buffer_fills() => return self.poll(Take::Samples, Then::GoOn),
                () = sleep_until(self.pace.next_poll()) => {
                    let lists = self.tracker.is_listing_due(Time::now(), sampler.walks_waits_at_start());
                    return self.poll(if lists { Take::OpenStacks } else { Take::Samples }, Then::GoOn);
                }
            }
        }
    }

    /// Closes the current window and opens the next.
    pub fn close_window(&mut self) -> Result<PendingRecording> {
        self.poll(Take::OpenTime, Then::GoOn)?;
        let stats = self.take_stats(self.pace.last_poll())?;
        Ok(PendingRecording { stats, analyzed: self.workers.queue.close_window()? })
    }

    pub fn stop(mut self) -> Result<Stopped> {
        self.poll(Take::OpenTime, Then::Stop)?;
        // Nothing is sampled from here on, and counting the waits of many threads has taken a while.
        let ended = self.pace.last_poll();
        self.workers.finish_tasks();
        // Picks up a sample that was under way.
        self.poll(Take::Samples, Then::Stop)?;
        let memory = self.workers.finish_memory()?;
        let stats = WindowStats { memory, ..self.take_stats(ended)? };
        Ok(Stopped { stats, queue: self.workers.queue, tracker: self.tracker })
    }

    fn attach(target: Target, spec: SamplingSpec) -> Result<Self> {
        let (sampler, handles) = Sampler::attach(&target, &spec.for_sampler())?;
        let mut pipeline = Self {
            pace: Pace::new(spec.polling),
            workers: Workers::start(&spec, handles)?,
            attachment: Attachment::new(target, sampler)?,
            tracker: Tracker::new(&spec, Box::new(Procfs)),
            window_opened: Time::now(),
            counted: Counts::default(),
            spec,
        };
        // Changes are being recorded already, so none falls between this look and the first sample.
        pipeline.adopt(pipeline.target().members());
        pipeline.workers.walker_sync.fence().wait();
        Ok(pipeline)
    }

    fn begin(&mut self) -> Result<()> {
        self.poll(Take::OpenTime, Then::GoOn)?;
        self.window_opened = self.pace.last_poll();
        self.workers.begin_tasks();
        Ok(())
    }

    fn adopt(&mut self, pids: BTreeSet<u32>) {
        self.workers.update(self.tracker.adopt(pids, &mut self.attachment).updates);
    }

    /// Returns the processes that have started a program.
    fn apply_changes(&mut self) -> Vec<u32> {
        self.pace.note_changes();
        let Applied { updates, started } = self.tracker.apply_changes(&mut self.attachment);
        self.update(updates);
        started
    }

    fn update(&mut self, updates: Vec<ProcessUpdate>) {
        self.workers.update(updates);
        self.workers.walker_sync.offer(self.tracker.take_candidates());
    }

    fn poll(&mut self, take: Take, then: Then) -> Result<()> {
        let batch = self.take_batch(take, then)?;
        self.workers.analyze(batch)
    }

    fn take_batch(&mut self, take: Take, then: Then) -> Result<Batch> {
        if self.spec.waits && take != Take::Samples {
            // The stack of an open wait can only be walked once the maps have its process.
            self.adopt(self.target().members());
            // Unwind tables come from the targets' files, which may be slow, so samples go on being taken.
            let fence = self.workers.walker_sync.fence();
            while !fence.is_passed_within(PATIENCE_OF_MAIN_THREAD) {
                self.poll(Take::Samples, Then::GoOn)?;
            }
        }
        let Polled { updates, batch, time } =
            self.tracker.poll(take, then, &mut self.attachment)?;
        self.pace.note_poll(time);
        self.update(updates);
        Ok(batch)
    }

    /// Ends the window at `ended`, and opens the next.
    fn take_stats(&mut self, ended: Time) -> Result<WindowStats> {
        let sampler = &self.attachment.sampler;
        let total = Counts {
            backlog: self.workers.queue.dropped,
            dropped_tasks: self.workers.dropped_tasks,
            ..sampler.counts()?
        };
        let mut missing_features = sampler.missing_features();
        if self.spec.repair == RepairPolicy::IfAvailable {
            missing_features.retain(|note| *note != Note::NoRepair);
        }
        Ok(WindowStats {
            time: mem::replace(&mut self.window_opened, ended)..ended,
            counts: total.since(mem::replace(&mut self.counted, total)),
            mode: self.spec.memory.unwrap_or(if self.spec.waits { Mode::Wall } else { Mode::Cpu }),
            memory: None,
            frequency_hz: self.spec.frequency_hz,
            wait_losses: self.tracker.take_wait_losses(),
            oldest_tasks: self.workers.take_oldest_tasks(),
            lacks_repair: sampler.lacks_repair(),
            missing_features,
            tables: self.workers.take_repair_report(),
        })
    }
}
