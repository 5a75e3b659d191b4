//! All in which the placing of one interpreter's frames differs from that of another's.

use super::native_steps::{InnerPlaces, NativeSteps, StepRole};
use super::placement::Piece;
use super::visibility::Visibility;
use super::walk::InterpretedFrame;
use crate::address::{ElfAddress, StackEntry};
use crate::binary::Binary;
use crate::process::{FileId, Location, Snapshot};
use crate::profile::{FrameId, Language, Profile};
use crate::runtime::code_objects::DecodedCode;
use crate::runtime::naming::Namer;
use crate::stack::Step;

/// An interpreter in one process.
pub trait Evaluator {
    const LANGUAGE: Language;
    /// Whether an evaluation's entry is linked before the evaluation is called, and not by it. For a
    /// moment there is then a group too many, and after its return one too few.
    const IS_ENTRY_LINKED_BY_CALLER: bool;

    /// The file that holds the interpreter.
    fn file(&self) -> FileId;

    /// What the walker gives as [`Walked::runtime`](profiler_common::interpreted::Walked::runtime).
    fn runtime_address(&self) -> u64;

    /// The role of a step in [`Self::file`].
    fn role_in_file(&self, binary: &Binary, entry: StackEntry<ElfAddress>) -> StepRole;

    /// The role of a step in generated code, which has called a step with the role `callee`.
    fn role_of_generated(&self, callee: StepRole) -> StepRole;

    /// Names a frame. None if it is not to be shown.
    fn frame(&self, code: &DecodedCode, instruction: u32, namer: &mut Namer<'_>)
    -> Option<FrameId>;

    /// How a function with the role [`StepRole::Interpreter`] is shown.
    fn visibility(&self, frame: FrameId, namer: &mut Namer<'_>) -> Visibility;

    /// Places the innermost frames of a group, which no evaluation runs, among the `callees` that
    /// follow the group. `frames` is innermost first, and not empty.
    fn place_inner(
        &self,
        native: &NativeSteps<'_>,
        callees: &[Piece],
        frames: &[InterpretedFrame],
        _: &Profile,
    ) -> InnerPlaces {
        InnerPlaces::Before(native.place_by_function(callees, frames))
    }
}

/// Leaf first.
pub fn roles(evaluator: &impl Evaluator, process: &Snapshot, steps: &[Step]) -> Vec<StepRole> {
    let (mut callee, locator) = (StepRole::Other, process.locator());
    let role_of = |step: &Step| {
        callee = match step.entry().map(|entry| locator.locate(entry)) {
            None => StepRole::Marker,
            Some(Location::Binary { file, binary, entry }) if file.id == evaluator.file() => {
                evaluator.role_in_file(binary, entry)
            }
            Some(Location::Generated) => evaluator.role_of_generated(callee),
            Some(_) => StepRole::Other,
        };
        callee
    };
    steps.iter().map(role_of).collect()
}
