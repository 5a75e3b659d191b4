//! End-to-end tests: the real binary, on the real kernel, profiling real programs.

#![expect(clippy::unwrap_used, reason = "a panic is a failed test")]

mod annotate;
mod architecture;
mod audit;
mod by_name;
mod command_line;
mod counting;
mod diff_gate;
mod dump;
mod files;
mod flame_graph;
mod install;
mod kernel_side;
mod limits;
mod memory;
mod names;
mod on_demand;
mod own_code;
mod pprof;
mod processes;
mod python;
mod real_programs;
mod released;
mod repair;
mod runtimes;
mod service;
mod subprocesses;
mod summary;
mod top;
mod truth;
mod unwinder;
mod verdicts;
mod viewer;
mod waiting;

/// Sets Go's cache in a script, so that its standard library is not compiled for each test.
const GO_CACHE: &str = concat!("GOCACHE='", env!("CARGO_TARGET_TMPDIR"), "/go'");
