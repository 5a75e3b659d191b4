//! Node, and whatever else embeds V8 and exports its layouts.
//!
//! The kernel's walker names the function of each frame. What has been inlined into it, and the
//! lines, are read from the optimized code as soon as the kernel has reported the place.

mod arrays;
mod code_cache;
mod frame_table;
mod frames;
pub mod functions;
pub mod layout;
pub mod lines;
pub mod optimized;
pub mod place;
pub mod positions;
pub mod safepoints;
pub mod slow_paths;
pub mod translations;

pub use self::code_cache::CodeCache;
pub use self::frames::{Role, roles};
pub use self::functions::frame_of;
pub use self::layout::V8;
