//! What a runtime's frame stands for: a function, and those that are inlined into it.

use std::sync::Arc;

use foldhash::HashMap;

use super::code_objects::DecodedCode;
use crate::profile::{Frame, FrameId, Marker, Profile, SourceLine};

/// What a runtime makes of one step.
pub struct Named {
    /// A function, then those inlined into it.
    pub frames: Frames,
    /// What follows the frames, if some may be missing there.
    pub marker: Option<Marker>,
    /// The frames are the callers of the step's own code, and do not stand for it.
    pub keeps_native: bool,
    /// The walk has gone on from this step by a guess, so the steps above it are dropped.
    pub has_unproved_caller: bool,
}

pub type Frames = Arc<[FrameId]>;

impl Named {
    /// The frames stand for the step.
    pub fn new(frames: Frames) -> Self {
        Self { frames, marker: None, keeps_native: false, has_unproved_caller: false }
    }
}

/// What compiled code says about one of its places.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Calls {
    /// No more than the kernel has said: the place is in the compiled function itself.
    Plain,
    /// The compiled function, then those inlined into it.
    Found(Arc<[Frame]>),
    /// The place may be in an inlined function, but the code is gone or does not say.
    Unproved,
}

impl Calls {
    /// About how much memory the frames take.
    pub(super) fn bytes(&self) -> usize {
        if let Self::Found(frames) = self { size_of_val(&**frames) } else { 0 }
    }
}

/// What is wanted besides the function that each frame runs.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    pub inlined: bool,
    pub lines: bool,
}

impl Detail {
    pub(super) fn is_wanted(self) -> bool {
        self.inlined || self.lines
    }

    /// `calls` are the outermost first, each with its line.
    pub(super) fn found(self, calls: impl Iterator<Item = (Frame, Option<SourceLine>)>) -> Calls {
        let frames = calls.enumerate().map(|(depth, (frame, line))| Frame {
            is_inlined: depth > 0,
            line: line.filter(|_| self.lines),
            ..frame
        });
        Calls::Found(frames.take(if self.inlined { usize::MAX } else { 1 }).collect())
    }

    /// `plain` gives the function alone. A frame that `has_callee` gets a marker for unproved calls,
    /// while a leaf is still a true caller of whatever it has inlined.
    pub(super) fn name(
        self,
        calls: Calls,
        has_callee: bool,
        plain: impl FnOnce(&mut Profile) -> Option<Frames>,
        profile: &mut Profile,
    ) -> Option<Named> {
        let frames = match &calls {
            Calls::Found(frames) => frames.iter().map(|it| profile.intern(it.clone())).collect(),
            Calls::Plain | Calls::Unproved => plain(profile)?,
        };
        let has_gap = self.inlined && has_callee && calls == Calls::Unproved;
        Some(Named { marker: has_gap.then_some(Marker::InlinedCallsMissing), ..Named::new(frames) })
    }
}

/// The frame of each function that the kernel has named, without any detail, by its code's digest.
#[derive(Default)]
pub(super) struct PlainFrames(HashMap<u64, Frames>);

impl PlainFrames {
    pub fn get(
        &mut self,
        code: &DecodedCode,
        frame_of: fn(&DecodedCode) -> Frame,
        profile: &mut Profile,
    ) -> Frames {
        self.0.entry(code.digest).or_insert_with(|| [profile.intern(frame_of(code))].into()).clone()
    }
}
