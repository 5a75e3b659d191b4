//! Keeps the kernel's map of Node and JVM processes in sync with what they have mapped.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use profiler_common::runtime;

use super::compiled_code::CompiledCode;
use super::detection::{Managed, Runtimes};
use crate::process::{FileId, Snapshot};
use crate::sampler::{NoWalker, RuntimeMap};

pub struct ManagedProcesses {
    map: RuntimeMap,
    runtimes: Runtimes,
    code: CompiledCode,
    in_map: HashMap<u32, (runtime::Process, FileId)>,
    awaiting: HashSet<u32>,
}

impl ManagedProcesses {
    pub fn new(map: RuntimeMap, runtimes: Runtimes, code: CompiledCode) -> Self {
        Self { map, runtimes, code, in_map: HashMap::default(), awaiting: HashSet::default() }
    }

    /// The file of its runtime, if the kernel walks one in that process.
    pub fn file_of(&self, pid: u32) -> Option<FileId> {
        self.in_map.get(&pid).map(|&(_, file)| file)
    }

    /// Whether the process has a runtime whose walker may yet be loaded, by a later update.
    pub fn awaits_walker(&self, pid: u32) -> bool {
        self.awaiting.contains(&pid)
    }

    /// `process` is None once it has exited.
    pub fn update(&mut self, pid: u32, process: Option<&Snapshot>) -> Result<()> {
        let mut managed =
            process.and_then(|process| self.runtimes.in_process(pid, process).managed);
        self.awaiting.remove(&pid);
        if let Some(runtime) = managed.as_ref().map(Managed::runtime)
            && let Err(why) = self.map.load_walker(runtime)
        {
            self.runtimes.lacks_walker(runtime, &why);
            self.awaiting.extend(matches!(why, NoWalker::Postponed { .. }).then_some(pid));
            managed = None;
        }
        let wanted = managed.as_ref().map(Managed::for_walker);
        self.code.set_runtime(pid, managed.clone());
        if wanted != self.in_map.remove(&pid).map(|(before, _)| before) {
            self.map.set(pid, wanted)?;
        }
        self.in_map.extend(wanted.zip(managed).map(|(wanted, it)| (pid, (wanted, it.file()))));
        Ok(())
    }
}
