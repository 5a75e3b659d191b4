//! Tests that need another kernel or a machine of their own. `cargo xtask vm` runs them.

#![expect(clippy::unwrap_used, reason = "a panic is a failed test")]

mod cgroups;
mod chain;
mod checks;
mod cpus;
mod daemon;
mod held_files;
mod kernel_frames;
mod known_calls;
mod limits;
mod machine;
mod memory;
mod namespaces;
mod node_and_jvm;
mod overlay;
mod pid_reuse;
mod privileges;
mod python;
mod reduced;
mod repair;
mod rig;
mod runtimes;
mod shapes;
mod systemd;
mod systemd_service;
mod waiting;
mod whole_host;
// Tests run in the order of their names, and a lockdown cannot be undone.
mod zz_lockdown;
