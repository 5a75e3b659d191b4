//! Turns the sampler's raw samples into [`Sample`](crate::profile::Sample)s: judged, named and labelled.

mod allocation;
mod batch;
mod reason;
mod resolver;
pub mod route;
mod settled_reason;
mod step_frames;
mod task_frames;
mod user_frames;
mod wait_labels;

pub use self::batch::{Batch, HeapStack};
pub use self::resolver::{ResolveOptions, Resolver};
