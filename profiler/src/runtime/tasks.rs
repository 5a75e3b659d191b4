//! Samples the suspended tasks of every process whose runtime can read them.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::detection::{Detected, Runtimes};
use super::interface::{TaskReader, TaskStack};
use crate::process::Snapshot;
use crate::sampler::CodeRecords;
use crate::sys::clock::Time;

/// The tasks of one process that await the same thing in one round.
#[derive(Clone)]
pub struct TaskSample {
    pub time: Time,
    pub pid: u32,
    pub process: Arc<Snapshot>,
    pub weight: u32,
    pub stack: TaskStack,
    pub runtime: Detected,
}

#[derive(Default)]
pub struct Tasks {
    pub samples: Vec<TaskSample>,
    pub code: CodeRecords,
    /// Samples of stacks that changed while they were read.
    pub dropped: u64,
    /// The longest time that one reading stands for.
    pub oldest: Duration,
}

pub struct TaskReaders {
    runtimes: Runtimes,
    by_pid: HashMap<u32, ProcessTasks>,
}

struct ProcessTasks {
    process: Arc<Snapshot>,
    runtime: Detected,
    reader: Box<dyn TaskReader>,
}

impl TaskReaders {
    pub fn new(runtimes: Runtimes) -> Self {
        Self { runtimes, by_pid: HashMap::default() }
    }

    /// `process` is None once it has exited. A reader is kept while its runtime is loaded, as a new
    /// one would have to find and prove every task again.
    pub fn update(&mut self, pid: u32, process: Option<Arc<Snapshot>>) {
        let mut earlier = self.by_pid.remove(&pid);
        let Some(process) = process else { return };
        let tasks = self.runtimes.in_process(&process).into_iter().find_map(|runtime| {
            let reader =
                match earlier.take_if(|it| Arc::ptr_eq(&it.runtime.instance, &runtime.instance)) {
                    Some(kept) => kept.reader,
                    None => runtime.instance.task_reader(&process, self.runtimes.options.lines)?,
                };
            Some(ProcessTasks { process: process.clone(), runtime, reader })
        });
        self.by_pid.extend(tasks.map(|tasks| (pid, tasks)));
    }

    pub fn is_empty(&self) -> bool {
        self.by_pid.is_empty()
    }

    /// Each suspended task gives one sample.
    pub fn read(&mut self, time: Time) -> Tasks {
        let mut found = Tasks::default();
        for (&pid, ProcessTasks { process, runtime, reader }) in &mut self.by_pid {
            let round = reader.read(&mut found.code);
            found.dropped += round.changed;
            found.samples.extend(round.stacks.into_iter().map(|(stack, weight)| {
                let (process, runtime) = (process.clone(), runtime.clone());
                TaskSample { time, pid, process, weight, stack, runtime }
            }));
        }
        found
    }
}
