//! Keeps the kernel's map of Python processes in sync with what they have mapped.

use anyhow::Result;
use foldhash::HashMap;
use profiler_common::{Walker, python};

use super::interpreter::Interpreters;
use crate::process::Snapshot;
use crate::sampler::WalkerMaps;
use crate::sys::procfs;

#[derive(Default)]
pub struct PythonProcesses {
    interpreters: Interpreters,
    in_map: HashMap<u32, python::Process>,
}

impl PythonProcesses {
    /// `process` is None once it has exited.
    pub fn update(
        &mut self,
        map: &mut WalkerMaps,
        pid: u32,
        process: Option<&Snapshot>,
    ) -> Result<()> {
        let running = process.and_then(|process| self.interpreters.in_process(process));
        let wanted = running.and_then(|running| {
            let layout = running.interpreter.layout?;
            Some(python::Process {
                runtime: running.runtime,
                pid_namespace: procfs::pid_namespace(pid)?,
                layout,
            })
        });
        if wanted != self.in_map.remove(&pid) {
            map.set(pid, Walker::Python, wanted.as_ref().map(bytemuck::bytes_of))?;
        }
        self.in_map.extend(wanted.map(|wanted| (pid, wanted)));
        Ok(())
    }

    pub fn remove_closed(&mut self) {
        self.interpreters.remove_closed();
    }
}
