//! CPython: finds interpreters, and weaves their frames into native stacks.

mod interpreter;
pub mod layout;
mod lines;
pub mod merge;
mod plumbing;

pub use self::interpreter::{Interpreter, Interpreters, Running};
pub use self::lines::line_at;
pub use self::plumbing::is_plumbing;
