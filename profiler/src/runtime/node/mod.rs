//! Node, and whatever else embeds V8 and exports its layouts.
//!
//! The kernel's walker names the function of each frame. What has been inlined into it, and the
//! lines, are read from the optimized code as soon as the kernel has reported the place.

mod arrays;
mod built_ins;
mod frame_table;
pub mod functions;
mod instance;
mod isolate;
pub mod layout;
pub mod lines;
pub mod optimized;
pub mod place;
pub mod positions;
pub mod safepoints;
pub mod slow_paths;
mod steps;
pub mod translations;

pub use self::instance::Node;
