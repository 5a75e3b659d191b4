//! Which steps of a stack are frames of JavaScript functions.

use profiler_common::runtime::{self, v8};

use super::layout::V8;
use crate::address::StackEntry;
use crate::process::{Location, Locator, Snapshot};
use crate::profile::Frame;
use crate::stack::Step;

const REGEXP: &str = "[regular expression]";

/// What a step is to V8.
pub enum V8Step {
    Function {
        /// Where the walker has found `frame`.
        entry: StackEntry,
        frame: runtime::Frame,
        /// Where a frameless leaf returns to.
        caller_on_entry: u64,
        has_callee: bool,
        /// The step is a built-in without a frame, which the function has called.
        keeps_native: bool,
    },
    /// Generated code that is no function.
    Generated(Frame),
}

/// Whose code an address is in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Generated,
    /// V8's interpreter and built-in functions, which have no unwind data.
    BuiltIn,
    Native,
}

/// One answer for each step, and None for a native one. `walked` has the walker's frame for each.
pub fn v8_steps(
    v8: &V8,
    process: &Snapshot,
    steps: &[Step],
    walked: &[Option<runtime::Frame>],
    caller_on_entry: u64,
) -> impl Iterator<Item = Option<V8Step>> {
    let locator = process.locator();
    // The walker takes the frame of a frameless leaf's caller for the leaf's own.
    let restored_caller = steps.get(1).and_then(Step::entry).filter(|_| walked[1].is_none());
    let has_restored_caller = restored_caller.is_some();
    let caller_on_entry = restored_caller.map_or(caller_on_entry, |caller| caller.address().0);
    steps.iter().enumerate().map(move |(index, step)| {
        let (owner, is_leaf) = (Owner::of(step.entry()?, &locator, v8), index == 0);
        let found_at = if has_restored_caller && index == 1 { 0 } else { index };
        let (entry, frame) = (steps[found_at].entry()?, walked[found_at]?);
        if owner == Owner::Native || (is_leaf && has_restored_caller) {
            return None;
        }
        if frame.function == 0 {
            let is_regexp = owner == Owner::Generated && frame.detail == v8.regexp_marker;
            return is_regexp.then(|| V8Step::Generated(Frame::generated(REGEXP)));
        }
        let v8::Detail { own, on_top } = bytemuck::cast(frame.detail);
        let is_restored = found_at != index;
        let is_interpreter = !is_leaf && if is_restored { on_top } else { own }.is_unoptimized();
        let keeps_native = owner == Owner::BuiltIn && !is_interpreter;
        let has_callee = keeps_native || !is_leaf;
        Some(V8Step::Function { entry, frame, caller_on_entry, has_callee, keeps_native })
    })
}

impl Owner {
    fn of(entry: StackEntry, locator: &Locator<'_>, v8: &V8) -> Self {
        match locator.locate(entry) {
            Location::Generated => Self::Generated,
            Location::Binary { file, binary, entry }
                if file.id == v8.file && binary.sites.at(entry).rule.is_none() =>
            {
                Self::BuiltIn
            }
            _ => Self::Native,
        }
    }
}
