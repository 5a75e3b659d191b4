//! The HotSpot JVM.
//!
//! The kernel's walker finds each frame and names its method. What has been inlined into it, and the
//! lines, are read afterwards, if the compiled method with that id is still there.

mod assumptions;
mod classes;
pub mod compiled;
mod fields;
mod frame_size;
mod heap;
mod instance;
mod java_code;
pub mod layout;
mod locks;
mod loops;
mod main_class;
pub mod method;
mod monitors;
pub mod source_map;
pub mod stream;
pub mod structs;
mod stubs;
mod synchronizers;
mod threads;
mod virtual_threads;

pub use self::instance::HotSpot;
