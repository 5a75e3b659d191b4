//! Who holds what a blocked thread waits for, and which threads wait for each other.
//!
//! All of it is read from running processes. A holder is only named if it is proved.

mod awaited;
mod c_library;
mod call;
mod claims;
mod cycles;
mod file_lock;
mod join;
mod mutex;
mod open_files;
mod reader;
mod thread_ids;

pub use self::awaited::{Awaited, AwaitedKind, Holder};
pub use self::call::BlockingCall;
pub use self::cycles::{Cycle, cycles};
pub use self::reader::LockReader;
