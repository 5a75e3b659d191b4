//! A sample's interpreted frames, with the code that each one runs.

use std::sync::Arc;

use profiler_common::interpreted::{Frame, Walked};

use crate::runtime::code_objects::{CodeOfProcess, DecodedCode};

pub struct InterpretedWalk {
    /// Innermost first.
    pub frames: Vec<InterpretedFrame>,
    /// The calls to C that are outside every evaluation, as in a fiber that starts with one.
    pub outer_calls: Vec<InterpretedFrame>,
    pub is_whole: bool,
}

/// A [`Frame`] whose code has been looked up.
pub struct InterpretedFrame {
    /// None for a frame that only marks an entry.
    pub code: Option<Arc<DecodedCode>>,
    pub instruction: u32,
    pub is_entry: bool,
    pub kind: u16,
}

impl InterpretedWalk {
    /// Ends early at a frame whose code found no room in the ring buffer.
    pub fn new(walked: &Walked, frames: &[Frame], code_objects: CodeOfProcess<'_>) -> Self {
        let frames = frames.iter().map_while(|&Frame { code, instruction, is_entry, kind }| {
            let code = if code == 0 { None } else { Some(code_objects.get(code)?) };
            Some(InterpretedFrame { code, instruction, is_entry: is_entry != 0, kind })
        });
        let mut frames: Vec<_> = frames.collect();
        let has_all = walked.reached_end != 0 && frames.len() == walked.frames as usize;
        let is_outer = |it: &&InterpretedFrame| has_all && it.kind == Frame::NATIVE && !it.is_entry;
        let outer_calls =
            frames.split_off(frames.len() - frames.iter().rev().take_while(is_outer).count());
        // For a few instructions of a yield, the frames end before their entry.
        let is_whole = has_all && frames.last().is_none_or(|outermost| outermost.is_entry);
        Self { frames, outer_calls, is_whole }
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty() && self.outer_calls.is_empty()
    }
}
