//! Records what holds a process's memory.
//!
//! ```text
//! Probes --samples--> Ledger --at the end, one sample of each stack--> the resolver
//!    `--> the kernel's table of blocks --^
//! ```
//!
//! A runtime that samples its own heap, as Go does, gets no probes and is read instead.

mod allocators;
mod ledger;
mod live_chart;
mod members;
mod own_profile;
mod probes;
mod recorder;
mod slowdown;

pub use self::probes::Probes;
pub use self::recorder::{MemoryRecorder, MemoryReport};
