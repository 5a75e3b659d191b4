//! Puts an interpreter's frames among the native ones. Each interpreter implements [`Evaluator`],
//! and its [`Instance::interleave`](super::interface::Instance::interleave) calls [`interleave`].
//!
//! The terms are those of [`profiler_common::interpreted`].

mod evaluator;
mod frame_pointers;
mod merger;
mod native_steps;
pub mod placement;
mod visibility;
mod walk;

pub use self::evaluator::Evaluator;
pub use self::frame_pointers::keeps_frame_pointers;
pub use self::merger::interleave;
pub use self::native_steps::{InnerPlaces, NativeSteps, StepRole};
pub use self::visibility::Visibility;
pub use self::walk::InterpretedFrame;
