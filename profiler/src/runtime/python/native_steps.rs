//! What each step of a native stack is to the interpreter.

use super::interpreter::Interpreter;
use super::placement::Piece;
use super::throwing::{Call, THROW, place_delegating};
use crate::process::{Location, Snapshot};
use crate::profile::{FrameId, Profile};
use crate::stack::Step;

/// What a native step is to the interpreter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StepRole {
    Evaluation,
    /// An evaluation that has not pushed its frames yet, or has popped them. Or a `-X perf` trampoline.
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

/// Where a group's delegating frames go, among the native calls up to the next evaluation.
pub enum Delegating {
    /// No native frame can be said to come before them.
    WithGroup,
    /// The step that each precedes, outermost first.
    Before(Vec<usize>),
    Unknown,
}

impl NativeSteps<'_> {
    /// `pieces` follow a group, whose innermost `frames` are delegating.
    pub fn place_delegating(
        &self,
        pieces: &[Piece],
        frames: usize,
        profile: &Profile,
    ) -> Delegating {
        if frames == 0 {
            return Delegating::WithGroup;
        }
        let steps = pieces.iter().take_while(|piece| piece.step().is_some());
        let shown = steps.filter(|it| matches!(it, Piece::Native(_))).filter_map(Piece::step);
        let steps = Vec::from_iter(shown.filter(|&at| self.roles[at] != StepRole::Hidden));
        let calls = Vec::from_iter(steps.iter().map(|&at| self.call(at, profile)));
        match place_delegating(&calls, frames) {
            Some(places) => {
                Delegating::Before(places.into_iter().map(|call| steps[call]).collect())
            }
            // The calls that linked the frames may be among those that the marker stands for.
            None if steps.first().is_none_or(|&at| self.roles[at] == StepRole::Marker) => {
                Delegating::WithGroup
            }
            None => Delegating::Unknown,
        }
    }

    fn call(&self, at: usize, profile: &Profile) -> Call {
        let frames = || self.frames[at].iter().map(|&id| profile.frame(id));
        let function = || match self.process.locate(self.steps[at].entry()?) {
            Location::Binary { binary, entry, .. } => binary.sites.at(entry).function,
            _ => None,
        };
        match self.roles[at] {
            StepRole::Other | StepRole::Marker => Call::Foreign,
            _ if frames().any(|frame| frame.name.starts_with(THROW)) => Call::Throw,
            _ if frames().any(|frame| frame.unnamed.is_some()) => {
                function().map_or(Call::Interpreter, Call::Unnamed)
            }
            _ => Call::Interpreter,
        }
    }
}

/// Leaf first.
pub fn roles(interpreter: &Interpreter, process: &Snapshot, steps: &[Step]) -> Vec<StepRole> {
    let (mut callee, locator) = (StepRole::Other, process.locator());
    let role_of = |step: &Step| {
        callee = match step.entry().map(|entry| locator.locate(entry)) {
            None => StepRole::Marker,
            Some(Location::Binary { file, binary, entry }) if file.id == interpreter.file => {
                if interpreter.evaluates_at(binary, entry) {
                    StepRole::Evaluation
                } else {
                    StepRole::Interpreter
                }
            }
            Some(Location::Generated) if callee == StepRole::Evaluation => StepRole::Hidden,
            Some(_) => StepRole::Other,
        };
        callee
    };
    steps.iter().map(role_of).collect()
}
