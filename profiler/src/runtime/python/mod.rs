//! CPython: finds interpreters, tells the kernel's walker about them, and puts their frames among
//! the native ones.
//!
//! ```text
//! _PyRuntime -> interpreter -> thread state -> frame -> frame -> ...
//!                                                `-> code object: name, file, line table
//! ```
//!
//! The walker, in `profiler-common`, follows these pointers during the sample.

pub mod coroutine_layout;
mod debug_offsets;
mod forwarding;
mod frames;
mod interpreter;
pub mod layout;
mod layout_check;
pub mod lines;
mod native_steps;
pub mod placement;
mod processes;
mod sampled;
pub mod tasks;
mod throwing;
mod visibility;
mod walk;

pub use self::frames::{Options, PythonFrames};
pub use self::processes::PythonProcesses;
pub use self::sampled::{PythonBuild, SampledInterpreters};
pub use self::tasks::{TaskReader, TaskSample, Tasks};
