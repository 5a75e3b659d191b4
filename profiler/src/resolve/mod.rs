//! Turns the sampler's raw samples into [`Sample`](crate::profile::Sample)s: judged, named and labelled.

mod batch;
mod reason;
mod resolver;
mod task_frames;
mod settled_reason;
mod user_frames;
mod wait_labels;

pub use self::batch::Batch;
pub use self::resolver::{ResolveOptions, Resolver};
