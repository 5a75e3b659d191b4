//! Node, and whatever else embeds V8 and exports its layouts.
//!
//! The kernel's walker names the function of each frame. What has been inlined into it, and the
//! lines, are read from the optimized code as soon as the kernel has reported the place.
//!
//! V8 knows a place only as a character of a script. The script's text gives the line, tells namesakes
//! apart, and names the source map.

mod arrays;
mod built_ins;
mod definitions;
mod frame_table;
pub mod functions;
mod instance;
mod isolate;
pub mod layout;
pub mod lines;
mod literals;
mod map_file;
mod mapped;
mod namesakes;
pub mod optimized;
pub mod place;
pub mod positions;
pub mod safepoints;
pub mod script;
pub mod scripts;
pub mod slow_paths;
mod source_map;
mod steps;
pub mod translations;

pub use self::instance::Node;
