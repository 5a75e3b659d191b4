//! Runs the real `fp-profile` on real programs, for the tests in `e2e/`.

#![expect(missing_docs, clippy::unwrap_used, reason = "test support: a panic is a failed test")]

mod needs;
mod process;
mod recording;
mod scratch;
mod steal;
mod stepped;
pub mod truth;

pub use needs::{
    has_program, is_full_run, is_root, may_run, other_pythons, other_versions, package, peer,
    python, web_test,
};
pub use process::{Running, comes_true, wait_until};
pub use recording::{Outcome, Profiler, Stack, binary};
pub use scratch::{FRAME_POINTERS, Scratch, workload};
pub use steal::Steal;
pub use stepped::Stepped;
