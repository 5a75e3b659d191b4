//! A sample's Python frames, with the code that each one runs.

use std::sync::Arc;

use profiler_common::python::{Frame, Walked};

use crate::runtime::code_objects::{CodeOfProcess, DecodedCode};

pub struct PythonWalk {
    /// Innermost first.
    pub frames: Vec<PythonFrame>,
    pub is_whole: bool,
}

pub struct PythonFrame {
    /// None for a frame that only marks an entry.
    pub code: Option<Arc<DecodedCode>>,
    pub instruction: u32,
    /// The frame is the outermost of those that one evaluation runs.
    pub is_entry: bool,
    /// See [`Frame::is_delegating`].
    pub is_delegating: bool,
}

impl PythonWalk {
    /// Ends early at a frame whose code found no room in the ring buffer.
    pub fn new(walked: &Walked, frames: &[Frame], code_objects: CodeOfProcess<'_>) -> Self {
        let frames =
            frames.iter().map_while(|&Frame { code, instruction, is_entry, is_delegating }| {
                let code = if code == 0 { None } else { Some(code_objects.get(code)?) };
                Some(PythonFrame {
                    code,
                    instruction,
                    is_entry: is_entry != 0,
                    is_delegating: is_delegating != 0,
                })
            });
        let frames: Vec<_> = frames.collect();
        // For a few instructions of a yield, the frames end before their entry.
        let is_whole = walked.reached_end != 0
            && frames.len() == walked.frames as usize
            && frames.last().is_some_and(|outermost| outermost.is_entry);
        Self { frames, is_whole }
    }
}
