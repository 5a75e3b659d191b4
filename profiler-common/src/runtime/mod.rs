//! Walks a stack on which a runtime keeps its frames among the native ones, as V8 and HotSpot do.
//!
//! Native frames are left to the [`Cursor`](crate::unwind::Cursor). Each of the runtime's own is named
//! during the sample, so nothing that the runtime moves or frees later can change its name.
//!
//! All that depends on the instruction set is in the modules called `x86_64`, here and in each
//! runtime's folder. The rest knows them as `isa`, so another instruction set mirrors those files.

mod driver;
mod frame;
pub mod hotspot;
mod places;
pub mod v8;
mod x86_64;

pub use self::frame::Frame;
pub use self::places::{FramePlace, NewPlace, Reply, SeenPlace, Watch};
use self::x86_64 as isa;
