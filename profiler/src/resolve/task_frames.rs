//! Names a stack that no thread has: that of a suspended task, or one in a runtime's heap profile.

use super::step_frames;
use crate::process::Snapshot;
use crate::profile::{Frame, FrameId, Marker, Profile, Role, Verdict};
use crate::runtime::{RuntimeFrames, TaskSample};
use crate::stack::Step;
use crate::symbolize::{Symbolizer, placeholder};

/// The frames from the process's name to the reason. The symbolizer has looked up the native ones.
pub fn of(
    task: &TaskSample,
    symbolizer: &mut Symbolizer,
    runtimes: &mut RuntimeFrames,
    profile: &mut Profile,
) -> (Verdict, Vec<FrameId>) {
    let TaskSample { process, stack, runtime, .. } = task;
    let (verdict, mut code) = native(process, &stack.native, symbolizer, runtimes, profile);
    code.extend(runtimes.of_task(task, profile).unwrap_or_default());
    let marker = if code.is_empty() { Some(Marker::Unverified) } else { stack.marker };

    let roots = [
        Frame::new(Role::Process, process.name.clone().unwrap_or_default()),
        Frame::new(Role::State, runtime.instance.task_root()),
    ];
    let mut frames = Vec::from(roots.map(|frame| profile.intern(frame)));
    frames.extend(code);
    let leaves = marker.map(Frame::from).into_iter().chain([stack.reason.frame()]);
    frames.extend(leaves.map(|frame| profile.intern(frame)));
    (marker.map_or(verdict, |marker| verdict.max(marker.verdict())), frames)
}

/// The frames of `steps`, from the root.
pub fn native(
    process: &Snapshot,
    steps: &[Step],
    symbolizer: &mut Symbolizer,
    runtimes: &mut RuntimeFrames,
    profile: &mut Profile,
) -> (Verdict, Vec<FrameId>) {
    let (mut code, mut verdict, locator) = (Vec::new(), Verdict::Complete, process.locator());
    for &step in steps.iter().rev() {
        if let Step::Marker(marker) = step {
            verdict = verdict.max(marker.verdict());
        }
        step_frames::push(step, &locator, symbolizer, profile, &mut code, |_, profile| {
            profile.intern(placeholder::unmapped())
        });
    }
    runtimes.add_origins(process, &mut code, profile);
    (verdict, code)
}
