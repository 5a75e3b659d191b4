//! The flags that choose between the two measures of memory.

use clap::Args;

use super::values::slowdown;
use crate::profile::Mode;

// For `record`. A doc comment here would become its help text.
#[derive(Args)]
#[command(next_help_heading = "Memory")]
pub struct MemoryFlags {
    /// Show what holds memory, in place of time. Probes slow a target that allocates often
    #[arg(long, conflicts_with_all = ["wall", "off_cpu", "no_repair", "all", "frequency"])]
    memory: bool,
    /// Show all that was allocated, whether or not it was freed
    #[arg(long, alias = "alloc", requires = "memory")]
    allocated: bool,
    /// End the recording once the probes slow the target by more than this; from 500, never
    #[arg(long, value_name = "PCT", default_value_t = 25, requires = "memory")]
    #[arg(value_parser = slowdown, allow_negative_numbers = true)]
    pub max_slowdown: u32,
}

// For the commands that read files.
#[derive(Args)]
pub struct MeasureFlags {
    /// Read the live bytes of a heap profile, or take the counts of folded stacks for those
    #[arg(long, requires = "files")]
    memory: bool,
    /// Like --memory, for all bytes that were allocated, whether or not they were freed
    #[arg(long, requires = "files")]
    allocated: bool,
}

impl MemoryFlags {
    pub fn mode(&self) -> Option<Mode> {
        mode(self.memory, self.allocated)
    }
}

impl MeasureFlags {
    pub fn mode(&self) -> Option<Mode> {
        mode(self.memory, self.allocated)
    }
}

fn mode(memory: bool, allocated: bool) -> Option<Mode> {
    allocated.then_some(Mode::Allocated).or(memory.then_some(Mode::Memory))
}
