//! Keeps the kernel's map of Node and JVM processes in sync with what they have mapped.

use anyhow::Result;
use foldhash::HashMap;
use profiler_common::runtime;

use super::compiled_code::CompiledCode;
use super::detection::Runtimes;
use crate::process::{FileId, Snapshot};
use crate::sampler::RuntimeMap;

pub struct ManagedProcesses {
    map: RuntimeMap,
    runtimes: Runtimes,
    code: CompiledCode,
    in_map: HashMap<u32, (runtime::Process, FileId)>,
}

impl ManagedProcesses {
    pub fn new(map: RuntimeMap, runtimes: Runtimes, code: CompiledCode) -> Self {
        Self { map, runtimes, code, in_map: HashMap::default() }
    }

    /// The file of its runtime, if the kernel walks one in that process.
    pub fn file_of(&self, pid: u32) -> Option<FileId> {
        self.in_map.get(&pid).map(|&(_, file)| file)
    }

    /// `process` is None once it has exited.
    pub fn update(&mut self, pid: u32, process: Option<&Snapshot>) -> Result<()> {
        let managed = process.and_then(|process| self.runtimes.in_process(pid, process).managed);
        let wanted = managed.as_ref().map(|managed| managed.for_walker());
        if wanted.is_some_and(|wanted| !self.map.load_walker(wanted.runtime())) {
            self.runtimes.refuse();
            return Ok(());
        }
        self.code.set_runtime(pid, managed.clone());
        if wanted != self.in_map.remove(&pid).map(|(before, _)| before) {
            self.map.set(pid, wanted)?;
        }
        self.in_map.extend(wanted.zip(managed).map(|(wanted, it)| (pid, (wanted, it.file()))));
        Ok(())
    }
}
