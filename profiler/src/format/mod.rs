//! A profile as a file.

pub mod differential;
pub mod flame_graph;
pub mod folded;
pub mod input;
pub mod pprof;
pub mod summary;

/// Keeps every sum far from overflow. Folded stacks that count nanoseconds reach it after 13 days.
const MAX_SAMPLES: u64 = 1 << 50;
