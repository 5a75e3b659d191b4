//! Interns stacks, so that a sample refers to its own by a number.

use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexSet};

use super::frame::FrameId;
use super::sample::StackId;
use super::verdict::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stack<'a> {
    pub verdict: Verdict,
    /// The frames from the process's name to the leaf.
    pub frames: &'a [FrameId],
}

/// Hashes as a [`Stack`] does, so a known stack is found without a copy.
type Owned = (Verdict, Box<[FrameId]>);

impl Equivalent<Owned> for Stack<'_> {
    fn equivalent(&self, (verdict, frames): &Owned) -> bool {
        self.verdict == *verdict && self.frames == &**frames
    }
}

#[derive(Default)]
pub struct Stacks(IndexSet<Owned, RandomState>);

impl Stacks {
    pub fn intern(&mut self, stack: Stack<'_>) -> StackId {
        let known = self.0.get_index_of(&stack);
        let insert = || self.0.insert_full((stack.verdict, stack.frames.into())).0;
        StackId(known.unwrap_or_else(insert) as u32)
    }

    pub fn get(&self, id: StackId) -> Stack<'_> {
        let (verdict, frames) = &self.0[id.0 as usize];
        Stack { verdict: *verdict, frames }
    }
}
