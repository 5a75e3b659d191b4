//! The flags that become a [`SamplingSpec`].

use clap::Args;

use super::values::frequency;
use crate::pipeline::{RepairPolicy, SamplingSpec};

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
