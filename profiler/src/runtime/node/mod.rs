//! Node, and whatever else embeds V8 and exports its layouts.
//!
//! The kernel's walker names the function of each frame. What has been inlined into it, and the
//! lines, are read afterwards from the optimized code, if that is still the code that was sampled.

mod code_cache;
mod frames;
pub mod functions;
pub mod layout;
pub mod lines;
pub mod optimized;
pub mod positions;
pub mod safepoints;
pub mod slow_paths;

pub use self::frames::JavaScriptFrames;
pub use self::layout::V8;
