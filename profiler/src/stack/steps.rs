//! The judge's result.

use crate::address::StackEntry;
use crate::profile::{Effect, Marker};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Frame { entry: StackEntry, blame: Option<Effect> },
    Marker(Marker),
}

impl Step {
    pub fn entry(&self) -> Option<StackEntry> {
        match *self {
            Self::Frame { entry, .. } => Some(entry),
            Self::Marker(_) => None,
        }
    }
}

#[derive(Default)]
pub struct Judged {
    /// The true part of the stack, leaf first, with a marker wherever frames are missing.
    pub steps: Vec<Step>,
    /// A table has led on where frame pointers would have failed.
    pub is_repaired: bool,
    /// The stack address above the leaf's frame.
    pub leaf_frame_end: Option<u64>,
    /// The stack ends in a switch between coroutines.
    pub is_switching: bool,
}
