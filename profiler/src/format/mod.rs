//! A profile as a file.

pub mod differential;
pub mod flame_graph;
pub mod folded;
pub mod input;
pub mod pprof;
pub mod summary;
