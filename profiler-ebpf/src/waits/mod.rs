//! Time off a CPU. `profiler_common::wait` has the model.

pub mod gil;
mod object;
pub mod open;
mod path;
mod socket;
mod task;
pub mod tracking;
pub mod trigger;
pub mod waker;
