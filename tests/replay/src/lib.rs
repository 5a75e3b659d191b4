//! Runs the walkers of `profiler-common` on what they once read from real processes.
//!
//! `cargo xtask record-walks` makes the snapshots, and `docs/development.md` says when to run it.

#![expect(missing_docs, clippy::unwrap_used, reason = "test support: a panic is a failed test")]

mod reader;
mod snapshot;
mod walk;

pub use self::reader::{BLOCK_BYTES, Key, Reader, Reads};
pub use self::snapshot::{Snapshot, Stop};
pub use self::walk::{Frame, RecordedWalker, Thread};
