//! Walks the frames of PHP's Zend engine, in a build that is not thread-safe.
//!
//! In a [`Frame`](crate::interpreted::Frame), `instruction` is the line, or zero if that is not known.
//! A frame without code stands for frames that may be missing. Delegating generators come outermost
//! first, unlike all other frames.

mod driver;
mod function;
mod request;
mod structures;

use bytemuck::{Pod, Zeroable};

pub use self::driver::PhpWalker;
pub use self::function::{BUILT_IN, CLOSURE};
pub use self::structures::{CallFrame, FunctionHead, Instructions, Source, ZendString};

/// A process that has PHP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Process {
    /// Where `executor_globals` is.
    pub executor: u64,
    /// Where `sapi_globals` is, or zero.
    pub sapi_globals: u64,
    /// Where `sapi_module` is, or zero.
    pub sapi_module: u64,
    /// The shape of PHP's structures.
    pub layout: Layout,
}

/// Where the members are that move between minor versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// `zend_executor_globals.current_execute_data`
    pub current_frame: u16,
    /// `zend_op_array.last`
    pub instruction_count: u16,
    /// `zend_op_array.opcodes`
    pub instructions: u16,
    /// `zend_op_array.filename`, where a [`Source`] starts.
    pub source: u16,
    /// `zend_generator.flags`
    pub generator_flags: u16,
    /// Non-zero if some built-in functions are called without a frame, from 8.4.
    pub has_frameless_calls: u16,
    /// Fills up the last word.
    pub padding: [u16; 2],
}
