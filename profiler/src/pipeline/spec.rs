//! What a pipeline samples, and in how much detail. The flags and the config file both become a [`SamplingSpec`].

use std::path::PathBuf;

use anyhow::Result;
use profiler_common::Walker;

use super::pace::Polling;
use crate::profile::Mode;
use crate::resolve::ResolveOptions;
use crate::runtime::FrameOptions;
use crate::sampler::{Overrides, SamplerOptions};
use crate::symbolize::{Debuginfod, SymbolizerOptions};

#[derive(Clone, PartialEq)]
pub struct SamplingSpec {
    pub frequency_hz: u32,
    pub repair: RepairPolicy,
    /// Also samples the threads that are off a CPU.
    pub waits: bool,
    /// Says what each open wait is on. The daemon must not, as it may keep no address or path.
    pub wait_objects: bool,
    /// With `wait_objects`, says that of each long wait, and who has ended it. The profile then needs
    /// `query::wakers::name_functions`.
    pub wakers: bool,
    /// Also samples parked goroutines and suspended asyncio tasks.
    pub tasks: bool,
    /// Records bytes in place of time, and says which measure is shown.
    pub memory: Option<Mode>,

    pub kernel_stacks: bool,
    pub python: bool,
    /// Shows an interpreter's own calls between the frames that it runs.
    pub interpreter_frames: bool,
    pub inlined: bool,
    pub lines: bool,
    /// Keeps the address of each sampled instruction in native code.
    pub instructions: bool,
    pub thread_names: bool,
    /// Adds each native frame's address as a frame of its own.
    pub addresses: bool,
    /// Labels a sample with the route of the request that it serves.
    pub routes: bool,
    /// Absolute paths, which are searched for debug files.
    pub debug_directories: Vec<PathBuf>,
    /// Asks the debuginfod servers that the environment names.
    pub debuginfod: bool,

    /// Records command lines, and keeps each process's samples apart in a large profile.
    pub by_process: bool,
    /// Keeps each sample, besides their sums.
    pub keeps_log: bool,
    pub polling: Polling,
    /// Leaves room for [`retarget`](super::Pipeline::retarget).
    pub target_may_change: bool,
    /// Turns on the kernel's accounting of eBPF run time.
    pub measure_run_time: bool,
    pub overrides: Overrides,
}

/// Which processes get unwind tables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RepairPolicy {
    Never,
    /// Only Node and the JVM, as our own walker takes their stacks anyway.
    RuntimesOnly,
    /// Every process, if the kernel can run repair.
    IfAvailable,
    /// Every process. If the kernel cannot run repair, the profile has a note.
    Requested,
}

impl RepairPolicy {
    pub fn covers_all(self) -> bool {
        matches!(self, Self::IfAvailable | Self::Requested)
    }
}

impl SamplingSpec {
    /// Time on a CPU, with kernel and Python frames, and the names of functions alone.
    pub fn at_frequency(frequency_hz: u32) -> Self {
        Self {
            frequency_hz,
            repair: RepairPolicy::RuntimesOnly,
            waits: false,
            wait_objects: false,
            wakers: false,
            tasks: false,
            memory: None,
            kernel_stacks: true,
            python: true,
            interpreter_frames: false,
            inlined: false,
            lines: false,
            instructions: false,
            thread_names: false,
            addresses: false,
            routes: true,
            debug_directories: Vec::new(),
            debuginfod: false,
            by_process: false,
            keeps_log: false,
            polling: Polling::Slow,
            target_may_change: false,
            measure_run_time: false,
            overrides: Overrides::default(),
        }
    }

    pub(super) fn for_sampler(&self) -> SamplerOptions {
        SamplerOptions {
            frequency_hz: self.frequency_hz,
            kernel_stacks: self.kernel_stacks,
            disabled_walker: self.disabled_walker(),
            interpreter_lines: self.lines,
            repair: self.repair.covers_all(),
            repair_runtimes: self.repair != RepairPolicy::Never,
            new_places: self.lines || self.inlined,
            waits: self.waits,
            allocations: self.memory.is_some(),
            wait_objects: self.wait_objects,
            wakers: self.wakers,
            titles: self.by_process,
            target_may_change: self.target_may_change,
            measure_run_time: self.measure_run_time,
            overrides: self.overrides,
        }
    }

    fn disabled_walker(&self) -> Option<Walker> {
        (!self.python).then_some(Walker::Python)
    }

    pub(super) fn for_runtimes(&self) -> FrameOptions {
        let Self { inlined, lines, interpreter_frames, .. } = *self;
        FrameOptions {
            inlined,
            lines,
            interpreter_frames,
            waits: self.waits,
            disabled: self.disabled_walker(),
        }
    }

    pub(super) fn for_resolver(&self) -> ResolveOptions {
        let Self { instructions, thread_names, addresses, routes, .. } = *self;
        ResolveOptions {
            instructions,
            thread_names,
            addresses,
            routes,
            shows_allocated: self.memory == Some(Mode::Allocated),
        }
    }

    pub(super) fn for_symbolizer(&self) -> Result<SymbolizerOptions> {
        Ok(SymbolizerOptions {
            inlined: self.inlined,
            lines: self.lines,
            debug_directories: self.debug_directories.clone(),
            debuginfod: if self.debuginfod { Debuginfod::from_environment()? } else { None },
        })
    }
}
