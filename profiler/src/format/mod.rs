//! A profile as a file.

pub mod diff_summary;
pub mod firefox;
pub mod flame_graph;
pub mod folded;
pub mod input;
pub mod page;
pub mod pprof;
pub mod sample_log;
pub mod speedscope;
mod style;
pub mod summary;

use crate::profile::Profile;

/// A profile, and what had to be assumed to read it.
pub struct Input {
    pub profile: Profile,
    pub note: Option<String>,
}

/// Keeps every sum far from overflow. Folded stacks that count nanoseconds reach it after 13 days.
const MAX_SAMPLES: u64 = 1 << 50;
/// The most frames of a stack that is read. Ours have a few thousand at the most, inlined ones
/// included.
const MAX_DEPTH: usize = 65_536;
