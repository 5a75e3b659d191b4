//! PHP 8.1 to 8.5, in the CLI, php-fpm and Apache's module.
//!
//! ```text
//! executor_globals -> execute_data -> execute_data -> ...
//!                        `-> function: name, class, file, instructions with their lines
//! ```
//!
//! The walker, in `profiler-common`, follows these pointers during the sample. Built-in functions
//! have frames in that list, code from OPcache's JIT keeps it up, and a fiber's list goes on with
//! the frames that have resumed it. So the list is the stack, and only its leaf needs native frames.

mod engine;
mod frames;
mod instance;
pub mod layout_check;
pub mod version;

pub use self::instance::Php;
