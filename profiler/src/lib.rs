//! An eBPF sampling profiler that never shows a wrong stack as if it were right.
//!
//! The command line and the file formats are the interface. `docs/architecture.md` maps the modules.

mod address;
mod advice;
mod annotate;
mod audit;
mod binary;
mod cli;
mod daemon;
mod format;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod host;
mod locks;
mod memory;
mod pipeline;
mod process;
mod profile;
mod push;
mod query;
mod repair;
mod resolve;
mod runtime;
mod sampler;
mod stack;
mod store;
mod symbolize;
mod sys;
mod target;
mod text;
mod view;

pub use cli::run;
