//! What is sampled, and how often.

use profiler_common::Walker;

use super::loading::Triggers;

#[derive(Clone, Default)]
pub struct SamplerOptions {
    pub frequency_hz: u32,
    pub kernel_stacks: bool,
    /// A walker that the user has turned off, and that is therefore not preloaded.
    pub disabled_walker: Option<Walker>,
    /// Sends the line table with each of an interpreter's functions.
    pub interpreter_lines: bool,
    pub repair: bool,
    /// Repairs the stacks that a runtime's walker takes anyway, even without `repair`.
    pub repair_runtimes: bool,
    /// Reports where runtimes run compiled code, for its inlined calls or lines.
    pub new_places: bool,
    /// Also reports the time that threads are off a CPU.
    pub waits: bool,
    /// Samples allocations, in place of time.
    pub allocations: bool,
    /// With `waits`, reads what each open wait is on.
    pub wait_objects: bool,
    /// With `wait_objects`, reads that for each long wait, and samples the thread that ends it.
    pub wakers: bool,
    /// Adds the start of its process's command line to each sample, if the kernel has BTF.
    pub titles: bool,
    /// Leaves room for [`retarget`](super::Sampler::retarget).
    pub target_may_change: bool,
    /// Turns on the kernel's accounting of eBPF run time, which costs a little for every program.
    pub measure_run_time: bool,
    pub overrides: Overrides,
}

impl SamplerOptions {
    /// Whether unwind tables are loaded on demand. Waits and allocations come too fast to have their
    /// stacks copied.
    pub(super) fn copies_stacks(&self) -> bool {
        self.repair && self.triggers() == Triggers::Ticks && !self.overrides.whole_tables
    }

    /// Whether a process of known files can go unnoticed until the next poll. Waits, allocations, titles and
    /// whole tables each need something of every process while it lives.
    pub(super) fn holds_files(&self) -> bool {
        self.triggers() == Triggers::Ticks && !self.titles && !self.overrides.whole_tables
    }

    pub(super) fn triggers(&self) -> Triggers {
        match (self.allocations, self.waits) {
            (true, _) => Triggers::Probes,
            (false, true) => Triggers::TicksAndWaits,
            (false, false) => Triggers::Ticks,
        }
    }
}

// Hidden flags, for tests and the benchmark. A doc comment here would become the command's help text.
#[derive(Clone, Copy, Default, PartialEq, clap::Args)]
pub struct Overrides {
    /// Loads a program that only walks stacks, and yields nothing.
    #[arg(long, hide = true)]
    pub floor: bool,
    /// Walks the stacks of waits as kernels before 6.16 must.
    #[arg(long, hide = true)]
    pub walk_at_start: bool,
    /// Loads whole unwind tables, as for waits.
    #[arg(long, hide = true)]
    pub whole_tables: bool,
    /// Replaces the size that follows from the CPUs and the frequency.
    #[arg(long, hide = true, value_parser = clap::value_parser!(u32).range(1..=65_536))]
    pub stack_slots: Option<u32>,
    #[arg(long, hide = true)]
    pub max_threads: Option<u32>,
    #[arg(long, hide = true)]
    pub max_blocks: Option<u32>,
    #[arg(long, hide = true)]
    pub ring_bytes: Option<u32>,
    /// Replaces [`MAX_TABLE_BYTES`](super::MAX_TABLE_BYTES).
    #[arg(long, hide = true)]
    pub table_bytes: Option<u64>,
}
