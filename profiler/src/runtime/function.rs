//! What a runtime's frame stands for: a function, and those that are inlined into it.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use super::code_objects::{CodeObjects, DecodedCode};
use crate::profile::{Frame, FrameId, FrameKind, Profile, SourceLine};

/// A function, then those inlined into it.
pub type Frames = Arc<[FrameId]>;

/// What a runtime makes of one step.
#[derive(Clone)]
pub struct Named {
    pub frames: Frames,
    /// They are the callers of the step's own code, and do not stand for it.
    pub keeps_native: bool,
    /// See [`CodeGone`].
    pub is_code_gone: bool,
}

impl Named {
    /// The frames stand for the step.
    pub fn new(frames: Frames) -> Self {
        Self { frames, keeps_native: false, is_code_gone: false }
    }

    pub(super) fn detailed(
        detailed: Detailed,
        plain: impl FnOnce() -> Option<Frames>,
    ) -> Option<Self> {
        let is_code_gone = detailed.is_err();
        Some(Self { is_code_gone, ..Self::new(detailed.unwrap_or(None).or_else(plain)?) })
    }
}

/// The compiled code was freed or overwritten before it was read, so its inlined calls are unknown.
#[derive(Clone, Copy)]
pub(super) struct CodeGone;

/// None if the code has no more to say than the kernel has.
pub(super) type Detailed = Result<Option<Frames>, CodeGone>;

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
    pub(super) fn frames(
        self,
        calls: impl Iterator<Item = (Frame, Option<SourceLine>)>,
        inlined_kind: FrameKind,
        profile: &mut Profile,
    ) -> Frames {
        let frames = calls.enumerate().map(|(depth, (frame, line))| Frame {
            kind: if depth == 0 { frame.kind } else { inlined_kind },
            line: line.filter(|_| self.lines),
            ..frame
        });
        frames
            .take(if self.inlined { usize::MAX } else { 1 })
            .map(|it| profile.intern(it))
            .collect()
    }
}

/// The frame of each function that the kernel has named, without any detail.
#[derive(Default)]
pub(super) struct PlainFrames(HashMap<u64, Frames>);

impl PlainFrames {
    /// None if its names found no room in the ring buffer.
    pub fn get(
        &mut self,
        (key, code_objects): (u64, &CodeObjects),
        frame_of: fn(&DecodedCode) -> Frame,
        profile: &mut Profile,
    ) -> Option<Frames> {
        Some(match self.0.entry(key) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                new.insert([profile.intern(frame_of(&*code_objects.get(key)?))].into()).clone()
            }
        })
    }
}
