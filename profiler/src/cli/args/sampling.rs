//! The flags that become a [`SamplingSpec`].

use clap::Args;

use super::values::frequency;
use crate::pipeline::{RepairPolicy, SamplingSpec};
use crate::sampler::Overrides;

// The flags that `record` and `top` share. A doc comment here would become their help text.
#[derive(Args)]
pub struct SamplingFlags {
    /// Samples per second of each thread that is sampled
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = 99, value_parser = frequency)]
    #[arg(allow_negative_numbers = true, help_heading = "Sampling")]
    pub frequency: u32,
    /// Get whole stacks through code without frame pointers, using its unwind data
    #[arg(short, long, help_heading = "Sampling")]
    repair: bool,
    /// Use no unwind tables, not even for waiting threads, Node or the JVM
    #[arg(long, conflicts_with = "repair", help_heading = "Sampling")]
    pub no_repair: bool,
    /// Sample every thread, whether it runs or waits, and say why it waits
    #[arg(long, group = "waits", help_heading = "Sampling")]
    pub wall: bool,
    /// Leave parked goroutines and suspended asyncio tasks out of the waits
    #[arg(long, requires = "waits", help_heading = "Sampling")]
    pub no_tasks: bool,
}

impl SamplingFlags {
    /// `usual_repair` holds unless a flag asks for more or less.
    pub fn spec(&self, usual_repair: RepairPolicy) -> SamplingSpec {
        let repair = if self.no_repair {
            RepairPolicy::Never
        } else if self.repair || self.wall {
            RepairPolicy::Requested
        } else {
            usual_repair
        };
        SamplingSpec {
            repair,
            waits: self.wall,
            tasks: self.wall && !self.no_tasks,
            debuginfod: true,
            ..SamplingSpec::at_frequency(self.frequency)
        }
    }
}

#[derive(Args)]
pub struct OverrideFlags {
    /// For the benchmark: only call bpf_get_stackid
    #[arg(long, hide = true)]
    floor: bool,
    /// For tests of how kernels before 6.16 walk the stacks of waits
    #[arg(long, hide = true)]
    walk_at_start: bool,
    /// For tests and the benchmark of tables that are not loaded on demand
    #[arg(long, hide = true)]
    whole_tables: bool,
    /// For tests of collisions
    #[arg(long, hide = true, value_parser = clap::value_parser!(u32).range(1..=65_536))]
    stack_slots: Option<u32>,
    /// For the test of the limit on waiting threads
    #[arg(long, hide = true)]
    max_threads: Option<u32>,
    /// For the test of a full table of blocks
    #[arg(long, hide = true)]
    max_blocks: Option<u32>,
    /// For tests of overload
    #[arg(long, hide = true)]
    ring_bytes: Option<u32>,
    /// For tests of eviction
    #[arg(long, hide = true)]
    table_bytes: Option<u64>,
}

impl From<&OverrideFlags> for Overrides {
    fn from(flags: &OverrideFlags) -> Self {
        let OverrideFlags {
            floor,
            walk_at_start,
            whole_tables,
            stack_slots,
            max_threads,
            max_blocks,
            ring_bytes,
            table_bytes,
        } = *flags;
        Self {
            floor,
            walk_at_start,
            whole_tables,
            stack_slots,
            max_threads,
            max_blocks,
            ring_bytes,
            table_bytes,
        }
    }
}
