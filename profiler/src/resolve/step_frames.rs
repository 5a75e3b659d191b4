//! Names one step of a thread's or a task's native stack.

use crate::address::StackEntry;
use crate::process::{Location, Locator};
use crate::profile::{FrameId, Profile};
use crate::stack::Step;
use crate::symbolize::{Symbolizer, placeholder};

/// Appends the step's frames. `name_generated` is asked for code that is in no file.
pub fn push(
    step: Step,
    locator: &Locator<'_>,
    symbolizer: &mut Symbolizer,
    profile: &mut Profile,
    frames: &mut Vec<FrameId>,
    name_generated: impl FnOnce(StackEntry, &mut Profile) -> FrameId,
) {
    let frame = match step {
        Step::Marker(marker) => marker.into(),
        Step::Frame { entry, blame } => match locator.locate(entry) {
            Location::Binary { file, binary, entry } => {
                return frames
                    .extend(symbolizer.native_frames(file, binary, entry, blame, profile));
            }
            Location::Generated => return frames.push(name_generated(entry, profile)),
            Location::Opaque { file, reason } => placeholder::unusable_file(file, reason),
            Location::Unmapped => placeholder::unmapped(),
        },
    };
    frames.push(profile.intern(frame));
}
