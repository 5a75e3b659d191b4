//! What compiled code says about the calls that are inlined at one of its places.

use std::sync::Arc;

use super::options::FrameOptions;
use crate::profile::{Frame, SourceLine};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Calls<Call = Frame> {
    /// No more than the kernel has said: the place is in the compiled function itself.
    Plain,
    /// The compiled function, then those inlined into it.
    Found(Arc<[Call]>),
    /// The place may be in an inlined function, but the code is gone or does not say.
    Unproved,
}

impl Calls {
    /// Keeps as much of `calls` as is wanted. They are the outermost first, each with its line.
    pub fn found(
        calls: impl Iterator<Item = (Frame, Option<SourceLine>)>,
        options: FrameOptions,
    ) -> Self {
        let frames = calls.enumerate().map(|(depth, (frame, line))| Frame {
            is_inlined: depth > 0,
            line: line.filter(|_| options.lines),
            ..frame
        });
        Self::Found(frames.take(if options.inlined { usize::MAX } else { 1 }).collect())
    }
}

impl<Call> Calls<Call> {
    pub fn proved(self) -> Option<Self> {
        (!matches!(self, Self::Unproved)).then_some(self)
    }

    /// About how much memory the frames take.
    pub fn bytes(&self) -> usize {
        if let Self::Found(frames) = self { size_of_val(&**frames) } else { 0 }
    }
}
