//! Which processes the kernel hands to the walkers of Node and the JVM, and those walkers' programs.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use aya::Ebpf;
use aya::maps::{HashMap, MapData, ProgramArray};
use bytemuck::{Zeroable, pod_read_unaligned};
use profiler_common::{Walker, python, runtime};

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

pub struct WalkerMaps {
    interpreters: HashMap<MapData, u32, Plain<python::Process>>,
    processes: HashMap<MapData, u32, Plain<runtime::Process>>,
    /// The kernel empties each of these once it is closed.
    for_ticks: ProgramArray<MapData>,
    for_waits: ProgramArray<MapData>,
    ebpf: Arc<Mutex<Ebpf>>,
    has_waits: bool,
    /// By runtime. None until it has been asked for.
    walkers: [Option<Result<(), NoWalker>>; Walker::ALL.len()],
}

impl WalkerMaps {
    pub(super) fn take(ebpf: &Arc<Mutex<Ebpf>>, has_waits: bool, has_python: bool) -> Result<Self> {
        let object = &mut ebpf.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(Self {
            interpreters: take_map(object, "INTERPRETERS")?,
            processes: take_map(object, "RUNTIMES")?,
            for_ticks: take_map(object, "TICK_PROGRAMS")?,
            for_waits: take_map(object, "WAIT_PROGRAMS")?,
            ebpf: ebpf.clone(),
            has_waits,
            walkers: [Some(has_python.then_some(()).ok_or(NoWalker::Refused)), None, None],
        })
    }

    /// Only asks the kernel the first time, and when another try is due.
    pub fn load(&mut self, walker: Walker) -> Result<(), NoWalker> {
        let mut retry = match &self.walkers[walker as usize] {
            None => Backoff::default(),
            Some(Err(NoWalker::Postponed { retry, .. })) if retry.is_due() => *retry,
            Some(known) => return known.clone(),
        };
        let loaded = self.load_programs(walker).map_err(|error| {
            log::debug!("no walker for {walker:?}: {error:#}");
            retry.fail(LONGEST_WAIT);
            loading::shortage(&error)
                .map_or(NoWalker::Refused, |cause| NoWalker::Postponed { cause, retry })
        });
        self.walkers[walker as usize].insert(loaded).clone()
    }

    /// Has `walker` walk a process that has this layout, in place of any other walker of the same
    /// placement. Without a layout, `walker` no longer walks the process.
    pub fn set(&mut self, pid: u32, walker: Walker, layout: Option<&[u8]>) -> Result<()> {
        let (none, Self { interpreters, processes, .. }) = (runtime::Process::zeroed(), self);
        let Some(layout) = layout else {
            if walker == Walker::Python && interpreters.get(&pid, 0).is_ok() {
                interpreters.remove(&pid)?;
            } else if processes
                .get(&pid, 0)
                .is_ok_and(|it| it.0.runtime() as u32 + 1 == walker as u32)
            {
                processes.remove(&pid)?;
            }
            return Ok(());
        };
        ensure!(layout.len() == walker.facts().layout_bytes, "not a layout for {walker:?}");
        let process = match walker {
            Walker::Python => {
                return Ok(interpreters.insert(pid, Plain(pod_read_unaligned(layout)), 0)?);
            }
            Walker::V8 => runtime::Process { v8: pod_read_unaligned(layout), ..none },
            Walker::HotSpot => runtime::Process { hotspot: pod_read_unaligned(layout), ..none },
        };
        Ok(processes.insert(pid, Plain(process), 0)?)
    }

    fn load_programs(&mut self, walker: Walker) -> Result<()> {
        ensure!(walker.supports_host(), "it does not know this instruction set");
        let (runtime, ticks, waits) = match walker {
            Walker::V8 => (runtime::Runtime::V8, "sample_node", "wait_node"),
            _ => (runtime::Runtime::HotSpot, "sample_jvm", "wait_jvm"),
        };
        let mut ebpf = self.ebpf.lock().unwrap_or_else(PoisonError::into_inner);
        self.for_ticks.set(runtime as u32, &loading::load(&mut ebpf, ticks)?, 0)?;
        if self.has_waits {
            self.for_waits.set(runtime as u32, &loading::load(&mut ebpf, waits)?, 0)?;
        }
        Ok(())
    }
}
