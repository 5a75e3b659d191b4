//! Loads the eBPF program, attaches it to every CPU, and yields what it sees. No other
//! module uses aya.

mod allocations;
pub mod btf;
mod clocks;
mod counts;
mod cpu;
mod diagnosis;
mod event;
mod held_files;
mod kernel_log;
mod kernel_namer;
mod loading;
mod maps;
mod new_places;
mod options;
mod parse;
pub mod probe;
mod program;
mod remote_walk;
mod samples;
mod stack_copy;
mod target_maps;
mod unwind_maps;
mod wait_detail;
mod wait_lister;
mod walker_maps;

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use aya::Ebpf;
use aya::maps::{MapData, PerCpuArray};
use aya::sys::{Stats, enable_stats};
use profiler_common::wait::{WaitRecord, WalkAt};
use profiler_common::{Counter, Follow};

pub use self::allocations::{AllocationMaps, Uprobe, Uprobes};
use self::clocks::Clocks;
pub use self::counts::Counts;
pub use self::cpu::PERIODS_TO_FIRST_TICKS;
use self::cpu::Ticks;
pub use self::event::{
    Change, ChangeKind, Changes, CodeKey, CodeRecords, KernelCode, Periods, RawBatch, RawSample,
    RawWait, SiteBytes, WaitTime, Walk,
};
pub use self::held_files::HeldMap;
use self::held_files::MappingReports;
pub use self::kernel_log::KERNEL_LOG_TARGET;
use self::kernel_log::KernelLog;
pub use self::kernel_namer::KernelNamer;
use self::maps::take_map;
pub use self::new_places::NewPlaces;
pub use self::options::{Overrides, SamplerOptions};
pub use self::program::MAX_DESCENDANTS;
use self::program::Program;
use self::samples::Samples;
pub use self::stack_copy::StackCopy;
use self::target_maps::TargetMaps;
pub use self::unwind_maps::{MAX_TABLE_BYTES, NODE_BYTES, ProcessMappings, UnwindMaps};
pub use self::wait_detail::{RawDetail, WaitObject, Waker};
pub use self::wait_lister::OpenWaits;
use self::wait_lister::WaitLister;
pub use self::walker_maps::{NoWalker, WalkerMaps};
use crate::host::checks;
use crate::profile::Note;
use crate::sys::clock::Time;
use crate::target::Target;

pub struct Sampler {
    clocks: Clocks,
    samples: Samples,
    targets: TargetMaps,
    whole_host: bool,
    max_pids: u32,
    counters: PerCpuArray<MapData, u64>,
    kernel_log: Option<KernelLog>,
    /// Run time is accounted while this is open.
    accounting: Option<OwnedFd>,
    ebpf: Arc<Mutex<Ebpf>>,
    /// None unless waits are tracked.
    wait_lister: Option<WaitLister>,
    walk_at: WalkAt,
    has_repair: bool,
    has_task_registers: bool,
    wants_repair: bool,
}

/// What other threads use of the kernel side. A handle is there if it is wanted and this kernel has it.
pub struct Handles {
    pub walkers: WalkerMaps,
    pub new_places: Option<NewPlaces>,
    pub tables: Option<UnwindMaps>,
    pub coverage: Coverage,
    pub held: Option<HeldMap>,
    pub kernel_namer: Option<KernelNamer>,
    pub allocations: Option<(Uprobes, AllocationMaps)>,
}

/// Which processes need unwind tables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    /// Only those of a replacing walker.
    Runtimes,
    All,
    /// All, but the kernel sends a copy of the stack where it lacks a rule.
    OnDemand,
}

impl Sampler {
    /// Changes are recorded from now on, and samples from the first [`Self::take_samples`].
    pub fn attach(target: &Target, options: &SamplerOptions) -> Result<(Self, Handles)> {
        let (mut sampler, mut handles) = Self::load(target, options).map_err(|error| {
            let problem = diagnosis::diagnose(&error);
            anyhow!("{}; {}", problem.cause, problem.remedy)
        })?;
        if options.allocations {
            let loaded = sampler.has_repair.then(|| allocations::load(&sampler.ebpf));
            let refusal =
                "--memory needs Linux 6.1 or later, with uprobes; profile on such a kernel";
            handles.allocations = Some(loaded.context(refusal)?.context(refusal)?);
        }
        if options.measure_run_time {
            let accounting = enable_stats(Stats::RunTime).ok();
            let refusal = "--stats needs CAP_SYS_ADMIN; run it with sudo, or leave the option out";
            sampler.accounting = Some(accounting.context(refusal)?);
        }
        Ok((sampler, handles))
    }

    fn load(target: &Target, options: &SamplerOptions) -> Result<(Self, Handles)> {
        let mut program = Program::prepare(options, target)?;
        let start_log = || KernelLog::start(&mut program.ebpf, options.triggers());
        let kernel_log = (program.settings.explains != 0).then(start_log).transpose()?;
        let descriptor = program.load_tick_trigger(options)?;
        let preloaded = program.preload_stages(options)?;
        if program.settings.follows_processes != 0 {
            program.follow_forks()?;
        }
        let wait_lister =
            program.task_iterator.map(|id| WaitLister::load(&mut program, id)).transpose()?;
        if options.waits {
            program.track_waits(options)?;
        }
        let may_name = options.kernel_stacks && checks::may_read_kernel_symbols();
        let namer = may_name.then(|| KernelNamer::load(&mut program).ok()).flatten();
        let Program { mut ebpf, settings, max_pids, walk_at, has_repair, .. } = program;
        let mut targets = TargetMaps::take(&mut ebpf)?;
        targets.select(target.selection())?;
        let new_places =
            program::has_replacing_walkers().then(|| NewPlaces::take(&mut ebpf)).transpose()?;
        let cap = options.overrides.table_bytes.unwrap_or(MAX_TABLE_BYTES);
        let tables = (has_repair || options.repair_runtimes)
            .then(|| UnwindMaps::take(&mut ebpf, cap))
            .transpose()?;
        let ticks = Ticks {
            period: Duration::from_nanos(settings.period_ns.into()),
            when_idle: settings.idle_interrupts != 0,
        };
        let sampler = Self {
            clocks: Clocks::open(ticks, descriptor, MappingReports::take(&mut ebpf)?)?,
            samples: Samples::new(&mut ebpf, settings.depth as usize)?,
            targets,
            whole_host: settings.whole_host != 0,
            max_pids,
            counters: take_map(&mut ebpf, "COUNTERS")?,
            kernel_log,
            accounting: None,
            ebpf: Arc::new(Mutex::new(ebpf)),
            wait_lister,
            walk_at,
            has_repair,
            has_task_registers: settings.has_task_registers != 0,
            wants_repair: options.repair,
        };
        let coverage = match has_repair {
            true if options.copies_stacks() => Coverage::OnDemand,
            true => Coverage::All,
            false => Coverage::Runtimes,
        };
        let kernel_namer = namer.map(|finish| finish(sampler.ebpf.clone()));
        let held = options.holds_files().then(|| HeldMap::take(&sampler.ebpf)).transpose()?;
        let walkers = WalkerMaps::take(&sampler.ebpf, options.triggers(), preloaded)?;
        Ok((
            sampler,
            Handles {
                walkers,
                new_places,
                tables,
                coverage,
                held,
                kernel_namer,
                allocations: None,
            },
        ))
    }

    /// Whatever `fork` starts is sampled from its first instruction.
    pub fn follow_child<T>(&mut self, fork: impl FnOnce() -> Result<T>) -> Result<T> {
        self.targets.follow(std::process::id(), Follow::Children)?;
        let child = fork();
        self.targets.follow(std::process::id(), Follow::EarlierChildren)?;
        child
    }

    /// Whether the loaded program has room for `target`.
    pub fn can_sample(&self, target: &Target) -> bool {
        self.whole_host == matches!(target, Target::Host)
            && target.selection().pid_count() <= self.max_pids()
    }

    pub fn max_pids(&self) -> usize {
        self.max_pids as usize
    }

    /// Switches to another target, for which [`Self::can_sample`] must hold.
    pub fn retarget(&mut self, target: &Target) -> Result<()> {
        self.targets.select(target.selection())
    }

    /// Follows the children that `other` has seen forked.
    pub fn inherit_descendants(&mut self, other: &Self) -> Result<()> {
        self.targets.inherit_descendants(&other.targets)
    }

    /// Stops sampling at once. The samples so far can still be taken.
    pub fn pause(&mut self) -> Result<()> {
        self.samples.pause()
    }

    /// What was asked for, and this kernel cannot do.
    pub fn missing_features(&self) -> Vec<Note> {
        let has_waits = self.wait_lister.is_some();
        let notes = [
            (!self.has_task_registers && !has_waits, Note::NoTaskRegisters),
            (!self.has_task_registers && has_waits, Note::NoWaitRegisters),
            (self.has_task_registers && self.walks_waits_at_start(), Note::NoSchedExit),
            (self.wants_repair && self.lacks_repair(), Note::NoRepair),
        ];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
    }

    /// Whether this kernel cannot run repair, asked for or not.
    pub fn lacks_repair(&self) -> bool {
        !self.has_repair && (self.wants_repair || !diagnosis::may_run_repair())
    }

    /// Whether a wait's stack is walked as the wait begins, which may be before its tables are there.
    pub fn walks_waits_at_start(&self) -> bool {
        self.walk_at == WalkAt::Start
    }

    /// The waits that are open now, and the stacks of those for which `has_stack` is false.
    pub fn list_open_waits(
        &mut self,
        target: &Target,
        has_stack: impl Fn(&WaitRecord) -> bool,
    ) -> Result<OpenWaits> {
        let Some(lister) = &mut self.wait_lister else { return Ok(OpenWaits::default()) };
        lister.set_cgroup_members(
            target.selection().cgroups.iter().flat_map(|it| it.members()).collect(),
        );
        lister.list(&self.ebpf, has_stack).context("cannot list the waiting threads")
    }

    pub async fn buffer_fills(&self) {
        poll_fn(|context| self.samples.poll_filling(context)).await;
    }

    pub async fn changes_arrive(&self) {
        poll_fn(|context| self.clocks.poll_readable(context)).await;
    }

    /// All samples from before this call. Sampling is on afterwards if `keep_sampling`.
    pub fn take_samples(&mut self, keep_sampling: bool) -> Result<RawBatch> {
        self.kernel_log.iter_mut().for_each(KernelLog::flush);
        self.samples.take(keep_sampling)
    }

    /// Reads the changes that have arrived, and says whether any are waiting to be taken.
    pub fn collect_changes(&mut self) -> bool {
        self.clocks.collect()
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
        let ebpf = self.ebpf.lock().unwrap_or_else(PoisonError::into_inner);
        let loaded = ebpf.programs().filter_map(|(_, program)| program.info().ok());
        Ok(Counts {
            ring_full: total(Counter::RingFull)? + total(Counter::WaitsDropped)?,
            late: self.samples.too_late,
            backlog: 0,
            malformed: self.samples.malformed,
            overrun: total(Counter::Overrun)?,
            shortened: total(Counter::Shortened)?,
            dropped_tasks: 0,
            collisions: total(Counter::Collisions)?,
            unfollowed_tasks: total(Counter::UnfollowedTasks)?,
            throttles: self.clocks.throttles,
            cpus_added: self.clocks.cpus_added,
            run_time: self.accounting.as_ref().map(|_| loaded.map(|info| info.run_time()).sum()),
        })
    }
}
