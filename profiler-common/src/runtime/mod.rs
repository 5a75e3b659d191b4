//! Walks a stack on which a runtime keeps its frames among the native ones, as V8 and HotSpot do.
//!
//! Native frames are left to the [`Cursor`](crate::unwind::Cursor). Each of the runtime's own is named
//! during the sample, so nothing that the runtime moves or frees later can change its name.
//!
//! What depends on the instruction set is in the modules `x86_64` and `aarch64` of each runtime's
//! folder, which mirror each other. The kernel knows its own as a constant, and verifies only that one.

/// Calls the function of that name in the module for `$arch`.
macro_rules! for_arch {
    ($arch:expr, $function:ident($($argument:expr),*)) => {
        match $arch {
            $crate::Arch::X86_64 => x86_64::$function($($argument),*),
            $crate::Arch::Aarch64 => aarch64::$function($($argument),*),
        }
    };
}

mod driver;
mod frame;
pub mod hotspot;
mod places;
pub mod v8;

pub use self::frame::{BYTES_ON_ENTRY, Frame};
pub use self::places::{FramePlace, NewPlace, Reply, SeenPlace, Watch};
