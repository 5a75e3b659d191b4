//! CPython 3.11 to 3.15. Its frames are interleaved with the native ones, at each call of its
//! evaluation loop.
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
mod gil;
mod instance;
mod interpreter;
pub mod layout;
mod layout_check;
pub mod lines;
pub mod tasks;
mod throwing;

pub use self::instance::Python;
