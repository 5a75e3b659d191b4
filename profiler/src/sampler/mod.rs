//! Loads the eBPF program, attaches it to every CPU, and yields what it sees. Only this uses aya.

mod btf;
mod clocks;
mod cpu;
mod event;
pub mod probe;
mod program;
mod samples;

use std::future::poll_fn;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use aya::maps::{CgroupArray, HashMap, MapData, PerCpuArray};
use aya::sys::{Stats, enable_stats};
use aya_log::EbpfLogger;
use profiler_common::{Counter, Follow, Scope};

use self::clocks::Clocks;
pub use self::event::{Change, ChangeKind, Changes, KernelCode, RawSample, Walk};
pub use self::program::MAX_DESCENDANTS;
use self::program::{Program, take_map};
use self::samples::Samples;
use crate::clock::Time;
use crate::target::Target;

#[derive(Clone, Default)]
pub struct Options {
    pub frequency_hz: u32,
    pub kernel_stacks: bool,
    /// Turns on the kernel's accounting of eBPF run time, which costs a little for every program.
    pub measure_run_time: bool,
    /// In place of the sizes that follow from the CPUs and the frequency.
    pub stack_slots: Option<u32>,
    pub ring_bytes: Option<u32>,
}

/// What happened besides samples.
pub struct Counts {
    pub lost: u64,
    pub collisions: u64,
    pub unfollowed_tasks: u64,
    pub throttles: u64,
    pub cpus_added: u64,
    pub run_time: Option<Duration>,
}

pub struct Sampler {
    clocks: Clocks,
    samples: Samples,
    followed: HashMap<MapData, u32, u32>,
    counters: PerCpuArray<MapData, u64>,
    logger: EbpfLogger<&'static dyn log::Log>,
    /// Run time is accounted while this is open.
    accounting: Option<OwnedFd>,
    program: Program,
}

impl Sampler {
    /// Changes are recorded from now on, and samples from the first [`Self::take_samples`].
    pub fn attach(target: &Target, options: &Options) -> Result<Self> {
        let mut sampler = Self::load(target, options).map_err(|error| {
            let problem = probe::diagnose(&error);
            anyhow!("{}; {}", problem.cause, problem.remedy)
        })?;
        if options.measure_run_time {
            let accounting = enable_stats(Stats::RunTime).ok();
            let refusal = "--stats needs CAP_SYS_ADMIN; run it with sudo, or leave the option out";
            sampler.accounting = Some(accounting.context(refusal)?);
        }
        Ok(sampler)
    }

    fn load(target: &Target, options: &Options) -> Result<Self> {
        let (scope, pids) = match target {
            Target::Processes(_) | Target::Command(_) => (Scope::Processes, target.members()),
            Target::Cgroup(_) => (Scope::Cgroup, Vec::new()),
            Target::Host => (Scope::Host, Vec::new()),
        };
        let mut program = Program::prepare(options, scope, pids.len())?;
        let logger = EbpfLogger::init(&mut program.ebpf)?;
        let descriptor = program.load_sampler()?.fd()?.as_fd().try_clone_to_owned()?;
        if scope == Scope::Processes {
            program.follow_forks()?;
        }
        let ebpf = &mut program.ebpf;
        if let Target::Cgroup(cgroup) = target {
            take_map::<CgroupArray<_>>(ebpf, "CGROUP")?.set(0, cgroup.as_fd().as_raw_fd(), 0)?;
        }
        let mut sampler = Self {
            clocks: Clocks::open(Duration::from_secs(1) / options.frequency_hz, descriptor)?,
            samples: Samples::new(ebpf, program.settings.depth as usize)?,
            followed: take_map(ebpf, "FOLLOWED")?,
            counters: take_map(ebpf, "COUNTERS")?,
            logger,
            accounting: None,
            program,
        };
        for pid in pids {
            sampler.followed.insert(pid, Follow::ProcessAndChildren as u32, 0)?;
        }
        Ok(sampler)
    }

    /// Whatever `fork` starts is sampled from its first instruction.
    pub fn follow_child<T>(&mut self, fork: impl FnOnce() -> Result<T>) -> Result<T> {
        self.followed.insert(std::process::id(), Follow::Children as u32, 0)?;
        let child = fork();
        self.unfollow(std::process::id())?;
        child
    }

    /// For a process that has exited, before its pid is reused.
    pub fn unfollow(&mut self, pid: u32) -> Result<()> {
        Ok(self.followed.remove(&pid)?)
    }

    pub fn has_registers_in_kernel(&self) -> bool {
        self.program.settings.has_task_registers != 0
    }

    pub async fn samples_pile_up(&self) {
        poll_fn(|context| self.samples.poll_filling(context)).await;
    }

    pub async fn changes_arrive(&self) {
        poll_fn(|context| self.clocks.poll_readable(context)).await;
    }

    /// All samples from before this call. Sampling is on afterwards if `go_on`.
    pub fn take_samples(&mut self, go_on: bool) -> Result<Vec<RawSample>> {
        self.logger.flush();
        self.samples.take(go_on)
    }

    /// All changes from before this call.
    pub fn take_changes(&mut self) -> Changes {
        self.clocks.changes()
    }

    /// Starts on CPUs that have come online. Says since when one may have run unobserved.
    pub fn follow_hotplug(&mut self) -> Option<Time> {
        self.clocks.follow_hotplug()
    }

    pub fn counts(&self) -> Result<Counts> {
        let total =
            |counter| anyhow::Ok(self.counters.get(&(counter as u32), 0)?.iter().sum::<u64>());
        let loaded = self.program.ebpf.programs().filter_map(|(_, program)| program.info().ok());
        Ok(Counts {
            lost: total(Counter::RingFull)? + self.samples.too_late,
            collisions: total(Counter::Collisions)?,
            unfollowed_tasks: total(Counter::UnfollowedTasks)?,
            throttles: self.clocks.throttles,
            cpus_added: self.clocks.cpus_added,
            run_time: self.accounting.as_ref().map(|_| loaded.map(|info| info.run_time()).sum()),
        })
    }
}
