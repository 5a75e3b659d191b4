//! Where a sampled frame is in its function's code.

use profiler_common::Memory;
use profiler_common::runtime::v8;

use super::functions::JsCall;
use crate::address::{RuntimeAddress, StackEntry};
use crate::process::Location;
use crate::runtime::compiled_code::SampledFrame;
use crate::runtime::inlining::Calls;

/// An address in the code of a function, as the kernel has seen it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct V8Place {
    pub entry: StackEntry,
    /// The address is from the top of the stack, where a frameless leaf has its caller.
    pub is_on_top: bool,
    /// The key of the function's names, which other functions may share.
    pub key: u64,
    pub fingerprint: v8::Fingerprint,
}

impl V8Place {
    /// If the frame is in no generated code, the error is all that can be said.
    pub fn of(at: SampledFrame<'_>) -> Result<Self, Calls<JsCall>> {
        let SampledFrame { entry, frame, caller_on_entry, process, .. } = at;
        let (v8::Detail { own, on_top }, key) = (bytemuck::cast(frame.detail), frame.function);
        let top = StackEntry::ReturnAddress(RuntimeAddress(caller_on_entry));
        // The reader may be ahead of the record of a new mapping.
        let is_in_file = |entry| matches!(process.locate(entry), Location::Binary { .. });
        let is_leaf = matches!(entry, StackEntry::InstructionPointer(_));
        if own.is_unoptimized() || !process.has_generated_code() {
            Err(Calls::Plain)
        } else if !is_in_file(entry) {
            Ok(Self { entry, is_on_top: false, key, fingerprint: own })
        } else if is_leaf && matches!(process.locate(top), Location::Generated) {
            Ok(Self { entry: top, is_on_top: true, key, fingerprint: on_top })
        } else {
            Err(if on_top.is_unoptimized() { Calls::Plain } else { Calls::Unproved })
        }
    }

    /// Whether the process still has the instructions that were sampled.
    pub fn is_in(self, memory: &impl Memory) -> bool {
        let around = memory.read(self.entry.address().0.wrapping_sub(v8::BYTES_BEFORE));
        around.is_some_and(|around| self.fingerprint.has_code(&around))
    }
}
