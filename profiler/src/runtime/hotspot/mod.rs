//! The HotSpot JVM.
//!
//! The kernel's walker finds each frame and names its method. What has been inlined into it, and the
//! lines, are read afterwards, if the compiled method with that id is still there.

mod assumptions;
mod classes;
pub mod compiled;
mod frame_size;
mod instance;
mod java_code;
pub mod layout;
mod loops;
mod main_class;
pub mod method;
pub mod source_map;
pub mod stream;
pub mod structs;
mod stubs;
mod virtual_threads;

pub use self::instance::HotSpot;
