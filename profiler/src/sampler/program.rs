//! Fits the embedded eBPF object to this host and this run, and loads it.

use std::os::fd::{AsFd, OwnedFd};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use aya::programs::ProgramType;
use aya::sys::{BpfHelper, is_helper_supported};
use aya::{Ebpf, EbpfLoader, VerifierLogLevel};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use profiler_common::allocation::MAX_BLOCKS;
use profiler_common::wait::{GIL_WAITER_SLOTS, MAX_THREADS, TaskOffsets, WalkAt, period_ns};
use profiler_common::{
    Arch, KernelSettings, MAX_CGROUPS, MAX_DEPTH, PidOffsets, Placement, Stage, Walker, unwind,
};

use super::held_files::MAX_HELD;
use super::kernel_log::KernelLog;
use super::loading::Triggers;
use super::unwind_maps::{MAX_MAPPING_PAGES, MAX_TABLE_BYTES, NODE_BYTES};
use super::walker_maps::{LoadedWalkers, MAX_ASSIGNMENTS, NoWalker};
use super::{SamplerOptions, btf, cpu, loading, wait_detail};
use crate::host::namespace;
use crate::sys::procfs::kernel_setting;
use crate::sys::seccomp;
use crate::target::Target;

const OBJECT: &[u8] = include_bytes!("profiler.bpf.o");
const ALLOCATIONS_OBJECT: &[u8] = include_bytes!("allocations.bpf.o");
const STACK_MAPS: [&str; 2] = ["STACKS_EVEN", "STACKS_ODD"];
/// The most live threads and processes that can be followed from `--pid` or a command.
pub const MAX_DESCENDANTS: u32 = 16_384;
/// How many pids can be added to a target without loading the program again.
const SPARE_PIDS: u32 = 1024;
/// Room for the places of several stacks of the greatest depth.
const NEW_PLACES_BYTES: u32 = 256 << 10;
/// The pause before each further try to load a program, while the host is short of something.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(500)];

#[derive(Debug, thiserror::Error)]
#[error("waiting time needs the kernel's BTF, in /sys/kernel/btf/vmlinux")]
pub struct NoBtf;

pub struct Program {
    pub ebpf: Ebpf,
    pub settings: KernelSettings,
    pub max_pids: u32,
    pub walk_at: WalkAt,
    /// None unless waits are tracked.
    pub task_iterator: Option<u32>,
    /// Whether the stage for repair is loaded.
    pub has_repair: bool,
}

impl Program {
    /// Creates the maps. No program is in the kernel yet.
    pub fn prepare(options: &SamplerOptions, target: &Target) -> Result<Self> {
        let cpus = aya::util::nr_cpus().map_err(|(_, error)| error)?;
        let samples_per_second = (cpus as u32).saturating_mul(options.frequency_hz);
        let sized = |wanted: u32, least, most| wanted.clamp(least, most).next_power_of_two();
        // The maps are emptied at least once a second. This leaves room for a stall, and few collisions.
        let ring_bytes = samples_per_second.saturating_mul(1024);
        // A CPU has one running thread, but can wake thousands in a burst.
        let least = match options.triggers() {
            Triggers::Ticks if options.copies_stacks() => 2 << 20,
            Triggers::Ticks => 1 << 20,
            Triggers::TicksAndWaits => 8 << 20,
            Triggers::Probes => 16 << 20,
        };
        let ring_bytes =
            sized(options.overrides.ring_bytes.unwrap_or(ring_bytes.max(least)), 1 << 16, 1 << 26);
        let stack_slots =
            options.overrides.stack_slots.unwrap_or(sized(samples_per_second, 256, 8192));

        let selection = target.selection();
        let (pids, cgroups) = (selection.pid_count() as u32, selection.cgroups.len() as u32);
        let (followed, cgroups) = match (target, options.target_may_change) {
            (Target::Host, _) => (0, 0),
            (Target::Command, _) => (1, 0),
            (_, true) if pids == 0 => (0, MAX_CGROUPS),
            (_, true) => (pids + SPARE_PIDS, MAX_CGROUPS),
            (_, false) if selection.to_list_again.is_empty() => (pids, cgroups),
            (_, false) => (pids + SPARE_PIDS, cgroups),
        };
        let (follows_processes, whole_host) = (followed > 0, matches!(target, Target::Host));
        let has_task_registers = has_task_registers();
        let pid_namespace = namespace::nested_pid_namespace();
        let waits = options.waits.then(|| btf::wait_support().ok_or(NoBtf)).transpose()?;
        let walk_at = match &waits {
            None => WalkAt::Never,
            Some(waits) if waits.has_sched_exit && !options.overrides.walk_at_start => WalkAt::End,
            Some(_) => WalkAt::Start,
        };
        let task_iterator = waits.as_ref().map(|waits| waits.task_iterator);
        // Without the registers, nothing says which call a thread is in.
        let wants_details = options.wait_objects && has_task_registers;
        let detail_offsets =
            waits.as_ref().filter(|_| wants_details).and_then(|it| it.detail_offsets);
        let (pid_offsets, task_offsets) = match (waits, pid_namespace) {
            (Some(waits), _) => (waits.pid_offsets, waits.task_offsets),
            (None, Some(_)) => (btf::pid_offsets()?, TaskOffsets::default()),
            (None, None) => (PidOffsets::default(), TaskOffsets::default()),
        };
        let period_ns = period_ns(options.frequency_hz);
        let (timer_period, _) = cpu::timer_periods(Duration::from_nanos(period_ns.into()));
        let mut secret = [0; 4];
        getrandom::fill(bytemuck::bytes_of_mut(&mut secret))?;
        let settings = KernelSettings {
            arch: Arch::HOST as u32,
            whole_host: whole_host.into(),
            follows_processes: follows_processes.into(),
            idle_interrupts: (whole_host && has_task_registers && pid_namespace.is_none()).into(),
            cgroups,
            period_ns,
            timer_period_ns: timer_period.as_nanos() as u32,
            depth: kernel_setting("perf_event_max_stack").unwrap_or(127).min(MAX_DEPTH as u32),
            kernel_stacks: options.kernel_stacks.into(),
            interpreter_lines: options.interpreter_lines.into(),
            inlined_calls: options.new_places.into(),
            has_task_registers: has_task_registers.into(),
            copies_stacks: options.copies_stacks().into(),
            wakeup_bytes: ring_bytes / 4,
            pid_namespace: pid_namespace.unwrap_or(0),
            waits: walk_at as u32,
            explains: KernelLog::is_wanted().into(),
            secret,
            pid_offsets,
            task_offsets,
            wait_details: detail_offsets.is_some().into(),
            detail_offsets: detail_offsets.unwrap_or_default(),
            call_kinds: wait_detail::call_kinds(),
            title_offsets: options.titles.then(btf::title_offsets).flatten().unwrap_or_default(),
        };
        let has_tables = options.repair || (options.repair_runtimes && has_replacing_walkers());
        let triggers = 1 + u32::from(options.waits);
        let only_if = |is_used: bool, entries: u32| if is_used { entries } else { 1 };
        // `new` parses the kernel's BTF, which we do not need, unless it cannot open the file.
        let ebpf = seccomp::without_opening_files(EbpfLoader::new)
            .btf(None)
            .verifier_log_level(VerifierLogLevel::STATS)
            .override_global("SETTINGS", bytemuck::bytes_of(&settings), true)
            .map_max_entries("SAMPLES", ring_bytes)
            .map_max_entries(STACK_MAPS[0], stack_slots)
            .map_max_entries(STACK_MAPS[1], stack_slots)
            .map_max_entries("FOLLOWED", followed.max(1))
            .map_max_entries("DESCENDANTS", only_if(follows_processes, MAX_DESCENDANTS))
            .map_max_entries("ASSIGNMENTS", MAX_ASSIGNMENTS)
            .map_max_entries("HELD", only_if(options.holds_files(), MAX_HELD))
            .map_max_entries("NEW_PLACES", NEW_PLACES_BYTES)
            .map_max_entries("UNWIND_PAGES", only_if(has_tables, MAX_MAPPING_PAGES))
            .map_max_entries(
                "UNWIND_NODES",
                only_if(has_tables, (MAX_TABLE_BYTES / NODE_BYTES) as u32),
            )
            .map_max_entries("UNWIND_RULES", only_if(has_tables, unwind::MAX_RULES))
            .map_max_entries(
                "WAITS",
                only_if(options.waits, options.overrides.max_threads.unwrap_or(MAX_THREADS)),
            )
            .map_max_entries("CGROUP_MEMBERS", only_if(options.waits && cgroups > 0, MAX_THREADS))
            .map_max_entries("GIL_WAITERS", only_if(options.waits, GIL_WAITER_SLOTS))
            .map_max_entries("BLOCKS", options.overrides.max_blocks.unwrap_or(MAX_BLOCKS))
            // Ticks, waits and the task iterator each have their own slot.
            .map_max_entries("SCRATCH", only_if(options.waits, 3))
            .map_max_entries("BUDGET", triggers)
            .map_max_entries("ANNOUNCEMENT", triggers)
            .map_max_entries("WALKER_STATES", triggers * Stage::COUNT)
            .load(
                &with_depth(
                    if options.allocations { ALLOCATIONS_OBJECT } else { OBJECT },
                    settings.depth,
                )
                .context("the embedded eBPF object is damaged")?,
            )?;
        Ok(Self { ebpf, settings, max_pids: followed, walk_at, task_iterator, has_repair: false })
    }

    /// Loads the program that the clocks run.
    pub fn load_tick_trigger(&mut self, options: &SamplerOptions) -> Result<OwnedFd> {
        let name = if options.overrides.floor { "floor" } else { "tick" };
        Ok(patiently(|| loading::load(&mut self.ebpf, name))?.as_fd().try_clone_to_owned()?)
    }

    /// Loads the stages that must be there for the first sample, as far as this kernel takes them.
    pub fn preload_stages(&mut self, options: &SamplerOptions) -> Result<LoadedWalkers> {
        let mut loaded = LoadedWalkers::default();
        if options.overrides.floor {
            return Ok(loaded);
        }
        self.has_repair = options.repair && self.try_stage(Stage::Repair, options)?;
        let is_wanted =
            |it: &Walker| it.facts().is_preloaded && options.disabled_walker != Some(*it);
        for walker in Walker::ALL.into_iter().filter(|it| it.supports_host()).filter(is_wanted) {
            let is_taken = self.try_stage(Stage::Walker(walker), options)?;
            loaded.insert(walker, is_taken.then_some(()).ok_or(NoWalker::Refused));
        }
        Ok(loaded)
    }

    /// Says whether this kernel takes the stage. Only a lasting shortage is an error.
    fn try_stage(&mut self, stage: Stage, options: &SamplerOptions) -> Result<bool> {
        match patiently(|| loading::load_stage(&mut self.ebpf, stage, options.triggers())) {
            Ok(()) => Ok(true),
            Err(error) if loading::shortage(&error).is_some() => Err(error),
            Err(error) => {
                log::debug!("this kernel refuses the stage {}: {error:#}", stage.name());
                Ok(false)
            }
        }
    }

    pub fn follow_forks(&mut self) -> Result<()> {
        self.attach("task_freed", "sched_process_free")?;
        self.attach("task_forked", "sched_process_fork")
    }

    /// The programs of one tracepoint run in the order in which they were attached.
    pub fn track_waits(&mut self, options: &SamplerOptions) -> Result<()> {
        self.attach("wait_freed", "sched_process_free")?;
        self.attach("wait_woken", "sched_wakeup")?;
        if options.wakers && self.settings.wait_details != 0 {
            self.attach("wait_waking", "sched_waking")?;
        }
        self.attach("wait_switched", "sched_switch")?;
        self.attach("wait_forked", "sched_process_fork")?;
        self.attach(
            "wait",
            if self.walk_at == WalkAt::End { "sched_exit_tp" } else { "sched_switch" },
        )
    }

    fn attach(&mut self, name: &str, tracepoint: &str) -> Result<()> {
        loading::attach(&mut self.ebpf, name, tracepoint)
    }
}

/// Calls `load` a few more times if it fails because the host is short of something.
fn patiently<T>(mut load: impl FnMut() -> Result<T>) -> Result<T> {
    for pause in RETRY_PAUSES {
        match load() {
            Err(error) if loading::shortage(&error).is_some() => thread::sleep(pause),
            loaded => return loaded,
        }
    }
    load()
}

/// Whether any walker that replaces the native one knows this instruction set.
pub fn has_replacing_walkers() -> bool {
    Walker::ALL.iter().any(|it| it.facts().placement == Placement::Replacing && it.supports_host())
}

/// Whether a sample taken in the kernel can have the user registers.
pub fn has_task_registers() -> bool {
    is_helper_supported(ProgramType::PerfEvent, BpfHelper::BPF_FUNC_task_pt_regs).unwrap_or(false)
}

/// Every kernel with a ring buffer has this helper, and only lockdown takes it away.
pub fn is_denied_kernel_memory() -> bool {
    let helper = BpfHelper::BPF_FUNC_probe_read_kernel;
    is_helper_supported(ProgramType::PerfEvent, helper).is_ok_and(|supported| !supported)
}

/// The kernel refuses a stack map that is deeper than its sysctl, and aya can only set a map's length.
fn with_depth(object: &[u8], depth: u32) -> Option<Vec<u8>> {
    /// Where `struct bpf_map_def` has the value size: after the type and the key size.
    const VALUE_SIZE_OFFSET: u64 = 8;
    let mut bytes = object.to_vec();
    let file = ElfFile64::<LittleEndian>::parse(object).ok()?;
    for name in STACK_MAPS {
        let symbol = file.symbol_by_name(name)?;
        let (section, _) = file.section_by_index(symbol.section_index()?).ok()?.file_range()?;
        let field = bytes.get_mut((section + symbol.address() + VALUE_SIZE_OFFSET) as usize..)?;
        *field.first_chunk_mut()? = (depth * size_of::<u64>() as u32).to_le_bytes();
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instructions(program: &str) -> &'static [[u8; 8]] {
        let file = ElfFile64::<LittleEndian>::parse(OBJECT).unwrap();
        let symbol = file.symbol_by_name(program).unwrap_or_else(|| panic!("no {program}"));
        let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
        section.data_range(symbol.address(), symbol.size()).unwrap().unwrap().as_chunks().0
    }

    /// `BPF_JMP | BPF_CALL`, with `BPF_PSEUDO_CALL` for its source register.
    fn calls_a_function(program: &str) -> bool {
        instructions(program).iter().any(|instruction| instruction.starts_with(&[0x85, 0x10]))
    }

    /// Before Linux 6.0, arm64 refuses a program that has both a tail call and a function.
    #[test]
    fn a_trigger_calls_no_function() {
        assert_eq!(
            ["tick", "wait", "wait_waking", "tick_python"].map(calls_a_function),
            [false, false, false, true]
        );
    }

    #[test]
    fn every_stage_has_its_two_programs() {
        let walkers = Walker::ALL.map(Stage::Walker);
        for stage in [Stage::Repair, Stage::Explain].into_iter().chain(walkers) {
            for trigger in ["tick", "wait"] {
                assert!(!instructions(&format!("{trigger}_{}", stage.name())).is_empty());
            }
        }
    }
}
