//! Small interfaces to Linux: clocks, `/proc`, files, descriptors, sockets and users.

pub mod allocator;
pub mod allowance;
pub mod backoff;
pub mod blocking;
pub mod budget;
pub mod clock;
pub mod confined_dir;
pub mod fd_watcher;
pub mod hold;
pub mod http;
pub mod other_thread;
pub mod panics;
pub mod procfs;
pub mod regular_file;
pub mod remote_memory;
pub mod remote_ranges;
pub mod seccomp;
pub mod system_call;
pub mod target_file;
pub mod usage;
pub mod user;
