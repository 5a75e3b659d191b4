//! What a file's machine code shows that its unwind data and symbols do not.

mod aarch64;
mod boundary;
mod decode;
mod derive;
mod flow;
mod functions;
mod greenlet;
pub mod instruction;
mod landmarks;
mod memo;
mod probe_place;
mod runtime_code;
mod sites;
mod thread_starts;
mod x86_64;

pub use self::boundary::Boundary;
pub use self::decode::{decode, final_call};
pub use self::derive::DerivedRules;
pub use self::flow::{Flow, Search, successors};
pub use self::functions::{Functions, MAX_FUNCTION_BYTES};
pub use self::greenlet::Greenlet;
pub use self::landmarks::Landmarks;
pub use self::memo::Memo;
pub use self::probe_place::probe_place;
pub use self::runtime_code::{
    BuiltInFrame, BuiltIns, FunctionTable, Gap, RuntimeCode, RuntimeHooks, SourceFrame, TableSite,
};
pub use self::sites::{ReachedBy, Sites};
pub use self::thread_starts::ThreadStarts;
pub use self::x86_64::borrows_frame_pointer;
