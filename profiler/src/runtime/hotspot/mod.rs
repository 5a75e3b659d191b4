//! The HotSpot JVM.
//!
//! The kernel's walker finds each frame and names its method. What has been inlined into it, and the
//! lines, are read afterwards, if the compiled method with that id is still there.

pub mod compiled;
mod frames;
pub mod layout;
mod loops;
pub mod method;
pub mod stream;
pub mod structs;

pub use self::frames::{JavaCode, shared_stub};
pub use self::layout::Jvm;
pub use self::method::frame_of;
pub use self::structs::Exports;
