//! What the user wants of the runtimes' frames.

use profiler_common::Walker;

#[derive(Clone, Copy, Default)]
pub struct FrameOptions {
    /// Shows the calls that a compiler has inlined.
    pub inlined: bool,
    pub lines: bool,
    /// Shows an interpreter's own functions that only pass a call on.
    pub interpreter_frames: bool,
    /// Waits are sampled, so a runtime says which of them it cannot show.
    pub waits: bool,
    /// The runtime of this walker is left to be sampled as native code.
    pub disabled: Option<Walker>,
}

impl FrameOptions {
    /// Whether more is wanted than the function that each compiled frame runs.
    pub fn needs_compiled_code(self) -> bool {
        self.inlined || self.lines
    }
}
