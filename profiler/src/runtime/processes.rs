//! Keeps the kernel's map of Node and JVM processes in sync with what they have mapped.

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::compiled_code::CompiledCode;
use super::detection::{Managed, Runtimes};
use crate::process::{FileId, Snapshot};
use crate::sampler::{NoWalker, WalkerMaps};

pub struct ManagedProcesses {
    runtimes: Runtimes,
    code: CompiledCode,
    in_map: HashMap<u32, Managed>,
    awaiting: HashSet<u32>,
}

impl ManagedProcesses {
    pub fn new(runtimes: Runtimes, code: CompiledCode) -> Self {
        Self { runtimes, code, in_map: HashMap::default(), awaiting: HashSet::default() }
    }

    /// The file of its runtime, if the kernel walks one in that process.
    pub fn file_of(&self, pid: u32) -> Option<FileId> {
        self.in_map.get(&pid).map(Managed::file)
    }

    /// Whether the process has a runtime whose walker may yet be loaded, by a later update.
    pub fn awaits_walker(&self, pid: u32) -> bool {
        self.awaiting.contains(&pid)
    }

    /// `process` is None once it has exited.
    pub fn update(
        &mut self,
        map: &mut WalkerMaps,
        pid: u32,
        process: Option<&Snapshot>,
    ) -> Result<()> {
        let mut managed =
            process.and_then(|process| self.runtimes.in_process(pid, process).managed);
        self.awaiting.remove(&pid);
        if let Some(runtime) = managed.as_ref().map(Managed::walker)
            && let Err(why) = map.load(runtime)
        {
            self.runtimes.lacks_walker(runtime, &why);
            self.awaiting.extend(matches!(why, NoWalker::Postponed { .. }).then_some(pid));
            managed = None;
        }
        self.code.set_runtime(pid, managed.clone());
        match (self.in_map.remove(&pid), &managed) {
            (Some(before), Some(now)) if before.layout() == now.layout() => {}
            (_, Some(now)) => map.set(pid, now.walker(), Some(now.layout()))?,
            (Some(before), None) => map.set(pid, before.walker(), None)?,
            (None, None) => {}
        }
        self.in_map.extend(managed.map(|it| (pid, it)));
        Ok(())
    }
}
