//! Time off a CPU. `profiler_common::wait` has the model.

pub mod gil;
pub mod open;
mod task;
pub mod tracking;
pub mod trigger;
