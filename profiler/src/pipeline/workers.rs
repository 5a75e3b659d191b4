//! Starts the threads behind the main one, and passes them what the tracker returns.

use std::time::Duration;

use anyhow::Result;

use super::analysis::Analysis;
use super::code_reader::CodeReader;
use super::held_files::HeldFiles;
use super::queue::Queue;
use super::spec::SamplingSpec;
use super::task_sampler::TaskSampler;
use super::tracker::ProcessUpdate;
use super::walker_sync::WalkerSync;
use crate::memory::{MemoryRecorder, MemoryReport};
use crate::repair::RepairReport;
use crate::resolve::{Batch, Resolver};
use crate::runtime::{ReadAhead, RuntimeFrames, Runtimes, TaskReaders, Tasks, WalkedProcesses};
use crate::sampler::Handles;
use crate::symbolize::Symbolizer;

pub struct Workers {
    pub queue: Queue,
    pub runtimes: Runtimes,
    pub memory: Option<MemoryRecorder>,
    /// The epoch of the last batch.
    epoch: u32,
    pub walker_sync: WalkerSync,
    task_sampler: Option<TaskSampler>,
    read_ahead: ReadAhead,
    _code_reader: Option<CodeReader>,
    /// Samples of tasks that were left out, since the start.
    pub dropped_tasks: u64,
    oldest_tasks: Duration,
}

impl Workers {
    pub fn start(spec: &SamplingSpec, handles: Handles) -> Result<Self> {
        let symbolizer = Symbolizer::new(spec.for_symbolizer()?, handles.kernel_namer);
        let runtimes = Runtimes::new(spec.for_runtimes());
        let resolver =
            Resolver::new(symbolizer, RuntimeFrames::new(runtimes.clone()), spec.for_resolver());
        let read_ahead = ReadAhead::new(&runtimes);
        let walked = WalkedProcesses::new(handles.walkers, runtimes.clone(), read_ahead.clone());
        let held = handles.held.map(|map| HeldFiles::new(map, runtimes.clone()));
        let start_reader = |places| CodeReader::start(places, read_ahead.clone());
        let start_tasks =
            || TaskSampler::start(spec.frequency_hz, TaskReaders::new(runtimes.clone()));
        let start_recorder = |(uprobes, maps)| MemoryRecorder::new(uprobes, maps, runtimes.clone());
        let (memory, probes) = handles.allocations.map(start_recorder).transpose()?.unzip();
        Ok(Self {
            memory,
            epoch: 0,
            queue: Queue::start(Analysis::new(resolver, spec.keeps_log, spec.by_process))?,
            walker_sync: WalkerSync::start(walked, handles.tables, handles.coverage, held, probes)?,
            task_sampler: spec.tasks.then(start_tasks).transpose()?,
            _code_reader: handles.new_places.map(start_reader).transpose()?,
            read_ahead,
            runtimes,
            dropped_tasks: 0,
            oldest_tasks: Duration::ZERO,
        })
    }

    pub fn update(&mut self, mut updates: Vec<ProcessUpdate>) {
        // A process that starts in the same burst as another exits may well be its successor.
        updates.sort_by_key(|update| update.process.is_some());
        for ProcessUpdate { pid, process, .. } in &updates {
            self.read_ahead.set_snapshot(*pid, process.as_ref());
            self.memory.iter_mut().for_each(|memory| memory.update(*pid, process.as_ref()));
            self.task_sampler.iter().for_each(|tasks| tasks.update(*pid, process.clone()));
        }
        self.walker_sync.send(updates);
    }

    /// Queues the batch for analysis, with the tasks that were sampled since the last one.
    pub fn analyze(&mut self, batch: Batch) -> Result<()> {
        self.analyze_with(batch, TaskSampler::take)
    }

    /// Queues one sample of each task, in place of [`Self::begin_tasks`].
    pub fn analyze_tasks_once(&mut self) -> Result<()> {
        self.analyze_with(Batch::default(), TaskSampler::read_once)
    }

    fn analyze_with(&mut self, mut batch: Batch, take: fn(&TaskSampler) -> Tasks) -> Result<()> {
        if let Some(tasks) = self.task_sampler.as_ref().map(take) {
            self.dropped_tasks += tasks.dropped;
            self.oldest_tasks = self.oldest_tasks.max(tasks.oldest);
            batch.code_objects.extend(tasks.code.into_records());
            batch.tasks = tasks.samples;
        }
        if let Some(memory) = &mut self.memory {
            let unprobed = memory.absorb(&mut batch)?.into_iter().map(|process| ProcessUpdate {
                pid: process.key().pid,
                process: Some(process),
                wants_tables: true,
            });
            self.walker_sync.send(unprobed.collect());
        }
        self.epoch = batch.epoch;
        let rewalks = self.walker_sync.rewalk(&mut batch);
        self.queue.send(batch, rewalks)
    }

    /// Queues every stack of a memory recording.
    pub fn finish_memory(&mut self) -> Result<Option<MemoryReport>> {
        let Some(memory) = self.memory.take() else { return Ok(None) };
        let (batch, report) = memory.finish(Batch { epoch: self.epoch, ..Batch::default() })?;
        self.queue.send_in_any_case(batch, None)?;
        Ok(Some(report))
    }

    pub fn begin_tasks(&self) {
        self.task_sampler.iter().for_each(TaskSampler::begin);
    }

    pub fn finish_tasks(&self) {
        self.task_sampler.iter().for_each(TaskSampler::finish);
    }

    /// The longest time that one reading of tasks has stood for, since the last call.
    pub fn take_oldest_tasks(&mut self) -> Duration {
        std::mem::take(&mut self.oldest_tasks)
    }

    /// What repair has left out since the last call.
    pub fn take_repair_report(&self) -> RepairReport {
        self.walker_sync.take_report()
    }
}
