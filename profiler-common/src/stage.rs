//! The eBPF programs that a sample can pass through after its trigger.

use crate::Walker;

/// A program that is reached by a tail call. Each exists as `tick_NAME`, `wait_NAME` and `probe_NAME`,
/// because a tail call cannot change the program type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Walks the user stack with unwind tables.
    Repair,
    /// Runs the walker of a runtime.
    Walker(Walker),
    /// Logs why a sample was dropped or a walk was given up.
    Explain,
}

impl Stage {
    /// The size of the maps `TICK_STAGES` and `WAIT_STAGES`.
    pub const COUNT: u32 = Walker::ALL.len() as u32 + 2;

    /// The stage's place in `TICK_STAGES` and `WAIT_STAGES`.
    #[inline(always)]
    pub const fn index(self) -> u32 {
        match self {
            Self::Repair => 0,
            Self::Walker(walker) => walker.number(),
            Self::Explain => Self::COUNT - 1,
        }
    }

    /// What the names of the stage's programs end with.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Repair => "repair",
            Self::Walker(walker) => walker.facts().stage_name,
            Self::Explain => "explain",
        }
    }
}
