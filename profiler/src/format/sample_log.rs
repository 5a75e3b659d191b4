//! A line for each sample, in order of time: `NANOSECONDS PID TID STATE WEIGHT process;root;…;leaf`.
//!
//! The format is for tests, and is no part of the interface.

use std::io::{self, Write};

use super::folded::label;
use crate::profile::{Profile, Role, Sample};

pub fn write(profile: &Profile, mut out: impl Write) -> io::Result<()> {
    for Sample { time, pid, tid, state, weight, stack, .. } in profile.logged_samples() {
        let frames = profile.stack(stack).frames.iter().map(|&id| profile.frame(id));
        let labels = Vec::from_iter(frames.filter(|it| it.role != Role::Hidden).map(label));
        let (state, stack) = (state.name(), labels.join(";"));
        writeln!(out, "{} {pid} {tid} {state} {weight} {stack}", time.0)?;
    }
    match profile.omitted_from_log() {
        0 => Ok(()),
        omitted => writeln!(out, "# {omitted} later samples found the log full"),
    }
}
