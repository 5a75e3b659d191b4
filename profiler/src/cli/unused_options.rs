//! Notes on options that have no effect on the input.

use super::args::{FrameFlags, RecordArguments};
use crate::profile::{Frame, Profile, View};
use crate::runtime::FoundRuntime;

/// `input` is the detail that the profiles had as they were read.
pub fn of_input(frames: &FrameFlags, by_process: bool, input: View) -> Vec<String> {
    notes([
        (
            frames.threads && !input.threads,
            "--threads",
            "the input has no thread names; only `record --threads` keeps them",
        ),
        (
            frames.lines && !input.lines,
            "--lines",
            "the input has no line numbers that can be turned on or off",
        ),
        (frames.no_inline && !input.inlined, "--no-inline", "the input has no inlined frames"),
        (frames.no_kernel && !input.kernel, "--no-kernel", "the input has no kernel frames"),
        (by_process && !input.pids, "--processes", "the input has no pids"),
    ])
}

pub fn of_recording(
    arguments: &RecordArguments,
    profile: &Profile,
    runtimes: &[FoundRuntime],
) -> Vec<String> {
    let interpreters = || runtimes.iter().filter_map(FoundRuntime::known_interpreter);
    let is_interpreted =
        |frame: &Frame| interpreters().any(|build| frame.language == Some(build.language));
    notes([
        (
            arguments.tasks && !profile.has_tasks(),
            "--tasks",
            "no waiting goroutine or task was found",
        ),
        (
            arguments.targets.subprocesses && arguments.targets.pid.is_empty(),
            "--subprocesses",
            "only --pid leaves descendants out",
        ),
        (
            arguments.frames.lines && !profile.detail().lines,
            "--lines",
            "no sampled code has line numbers; build it with -g",
        ),
        (
            arguments.interpreter_frames && !profile.frames().any(is_interpreted),
            "--interpreter-frames",
            "no interpreted code was sampled",
        ),
    ])
}

fn notes<const N: usize>(options: [(bool, &str, &str); N]) -> Vec<String> {
    let unused = options.into_iter().filter(|&(is_unused, ..)| is_unused);
    unused.map(|(_, option, why)| format!("{option} has no effect: {why}")).collect()
}
