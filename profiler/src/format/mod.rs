//! A profile as a file.

pub mod flame_graph;
pub mod folded;
pub mod summary;
