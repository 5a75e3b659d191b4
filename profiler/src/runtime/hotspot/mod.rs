//! The HotSpot JVM.
//!
//! The kernel's walker finds each frame and names its method. What has been inlined into it, and the
//! lines, are read afterwards, if the compiled method with that id is still there.

mod assumptions;
pub mod compiled;
mod frame_size;
mod frames;
pub mod layout;
mod loops;
pub mod method;
pub mod source_map;
pub mod stream;
pub mod structs;
mod stubs;

pub use self::frames::{JavaCode, Place, assumed_words, shared_stub};
pub use self::layout::Jvm;
pub use self::method::frame_of;
pub use self::structs::Exports;
