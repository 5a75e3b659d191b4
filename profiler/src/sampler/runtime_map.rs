//! Which processes the kernel hands to the walkers of Node and the JVM, and those walkers' programs.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{HashMap, MapData, ProgramArray};
use profiler_common::runtime::{self, Runtime};

use super::loading;
use super::maps::{Plain, take_map};
use crate::sys::backoff::Backoff;

const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Why the kernel does not have a runtime's walker.
#[derive(Clone)]
pub enum NoWalker {
    /// This kernel cannot run it.
    Refused,
    /// The host was short of something, so loading is tried again.
    Postponed { cause: String, retry: Backoff },
}

pub struct RuntimeMap {
    processes: HashMap<MapData, u32, Plain<runtime::Process>>,
    /// The kernel empties each of these once it is closed.
    for_ticks: ProgramArray<MapData>,
    for_waits: ProgramArray<MapData>,
    ebpf: Arc<Mutex<Ebpf>>,
    has_waits: bool,
    /// By runtime. None until it has been asked for.
    walkers: [Option<Result<(), NoWalker>>; 2],
}

impl RuntimeMap {
    pub(super) fn take(ebpf: &Arc<Mutex<Ebpf>>, has_waits: bool) -> Result<Self> {
        let object = &mut ebpf.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(Self {
            processes: take_map(object, "RUNTIMES")?,
            for_ticks: take_map(object, "TICK_PROGRAMS")?,
            for_waits: take_map(object, "WAIT_PROGRAMS")?,
            ebpf: ebpf.clone(),
            has_waits,
            walkers: [None, None],
        })
    }

    /// Only asks the kernel the first time, and when another try is due.
    pub fn load_walker(&mut self, runtime: Runtime) -> Result<(), NoWalker> {
        let mut retry = match &self.walkers[runtime as usize] {
            None => Backoff::default(),
            Some(Err(NoWalker::Postponed { retry, .. })) if retry.is_due() => *retry,
            Some(known) => return known.clone(),
        };
        let loaded = self.load(runtime).map_err(|error| {
            log::debug!("no walker for {runtime:?}: {error:#}");
            retry.fail(LONGEST_WAIT);
            loading::shortage(&error)
                .map_or(NoWalker::Refused, |cause| NoWalker::Postponed { cause, retry })
        });
        self.walkers[runtime as usize].insert(loaded).clone()
    }

    pub fn set(&mut self, pid: u32, process: Option<runtime::Process>) -> Result<()> {
        match process {
            Some(process) => Ok(self.processes.insert(pid, Plain(process), 0)?),
            None => Ok(self.processes.remove(&pid)?),
        }
    }

    fn load(&mut self, runtime: Runtime) -> Result<()> {
        let (ticks, waits) = match runtime {
            Runtime::V8 => ("sample_node", "wait_node"),
            Runtime::HotSpot => ("sample_jvm", "wait_jvm"),
        };
        let mut ebpf = self.ebpf.lock().unwrap_or_else(PoisonError::into_inner);
        self.for_ticks.set(runtime as u32, &loading::load(&mut ebpf, ticks)?, 0)?;
        if self.has_waits {
            self.for_waits.set(runtime as u32, &loading::load(&mut ebpf, waits)?, 0)?;
        }
        Ok(())
    }
}
