//! What each step of a native stack is to the interpreter.

use super::placement::Piece;
use super::walk::InterpretedFrame;
use crate::process::{Location, Snapshot};
use crate::profile::FrameId;
use crate::stack::Step;

/// What a native step is to the interpreter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StepRole {
    Evaluation,
    /// Code for which the interpreter's frames stand, or an evaluation that has none at the moment.
    Hidden,
    Interpreter,
    Marker,
    Other,
}

/// A sample's native stack, leaf first.
pub struct NativeSteps<'a> {
    pub process: &'a Snapshot,
    pub steps: &'a [Step],
    pub roles: &'a [StepRole],
    pub frames: &'a [&'a [FrameId]],
}

/// Where the innermost frames of a group go, which no evaluation runs.
pub enum InnerPlaces {
    /// For each frame, outermost first, how many of the pieces that follow the group precede it.
    Before(Vec<usize>),
    Unknown,
}

impl NativeSteps<'_> {
    /// Puts each record of a call to C right before the step of its function. `frames` is innermost
    /// first, and the result is that of [`InnerPlaces::Before`].
    pub fn place_by_function(&self, callees: &[Piece], frames: &[InterpretedFrame]) -> Vec<usize> {
        let steps = Vec::from_iter(callees.iter().map_while(Piece::step));
        let mut end = steps.len();
        let found = Vec::from_iter(frames.iter().map(|frame| {
            let runs_it = |&at: &usize| {
                self.function_at(at).is_some_and(|start| start as u32 == frame.instruction)
            };
            end = steps[..end].iter().rposition(runs_it)?;
            Some(end)
        }));
        // A function that has made a tail call, or is yet to run, has no step. Only the interpreter
        // can have called it, and so it comes after any other code that its caller has called.
        let (mut place, mut has_caller) = (0, false);
        let settle = |found: Option<usize>| {
            let is_foreign = |at: &&usize| has_caller && self.roles[**at] == StepRole::Other;
            place = found.unwrap_or(place + steps[place..].iter().take_while(is_foreign).count());
            has_caller = found.is_some();
            place
        };
        found.into_iter().rev().map(settle).collect()
    }

    /// Where the step's function starts in the process.
    fn function_at(&self, at: usize) -> Option<u64> {
        let in_process = self.steps[at].entry()?;
        let Location::Binary { binary, entry, .. } = self.process.locate(in_process) else {
            return None;
        };
        let offset = entry.address().0.wrapping_sub(binary.sites.at(entry).function?.0);
        Some(in_process.address().0.wrapping_sub(offset))
    }
}
