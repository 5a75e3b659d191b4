//! What a file's machine code shows that its unwind data and symbols do not.

mod aarch64;
mod boundary;
mod decode;
mod derive;
mod flow;
mod functions;
mod go;
mod go_callers;
mod greenlet;
pub mod instruction;
mod landmarks;
mod memo;
mod sites;
mod thread_starts;
mod x86_64;

pub use self::boundary::Boundary;
pub use self::decode::decode;
pub use self::derive::DerivedRules;
pub use self::flow::{BuiltInFrame, Flow};
pub use self::functions::Functions;
pub use self::go::GoCode;
pub use self::go_callers::Gap;
pub use self::greenlet::Greenlet;
pub use self::landmarks::Landmarks;
pub use self::sites::{ReachedBy, Sites};
pub use self::thread_starts::ThreadStarts;
