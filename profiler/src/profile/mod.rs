//! Counted stacks, and what can be concluded from them. No I/O.

pub mod findings;
mod frame;
mod verdict;

use std::time::Duration;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

pub use self::frame::{Blame, Frame, FrameKind, SourceLine, Unnamed};
pub use self::verdict::{Effect, Marker, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameId(u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    pub verdict: Verdict,
    /// From the process's name to the leaf.
    pub frames: Box<[FrameId]>,
}

#[derive(Default)]
pub struct Profile {
    frames: IndexSet<Frame, RandomState>,
    stacks: HashMap<Stack, u64>,
    /// Samples that were taken but are in no stack.
    pub lost: u64,
    pub frequency_hz: u32,
    pub duration: Duration,
}

impl Profile {
    pub fn intern(&mut self, frame: Frame) -> FrameId {
        FrameId(self.frames.insert_full(frame).0 as u32)
    }

    pub fn add(&mut self, stack: Stack, samples: u64) {
        *self.stacks.entry(stack).or_default() += samples;
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize]
    }

    /// Replaces a frame in every stack that has it.
    pub fn replace_frames(&mut self, replacements: &HashMap<FrameId, FrameId>) {
        for (mut stack, samples) in std::mem::take(&mut self.stacks) {
            for id in &mut stack.frames {
                *id = *replacements.get(id).unwrap_or(id);
            }
            self.add(stack, samples);
        }
    }

    /// Each distinct stack from root to leaf, with its samples, in no order.
    pub fn stacks(&self) -> impl Iterator<Item = (impl DoubleEndedIterator<Item = &Frame>, u64)> {
        (self.stacks.iter())
            .map(|(stack, &samples)| (stack.frames.iter().map(|&id| self.frame(id)), samples))
    }

    pub fn samples(&self) -> u64 {
        self.stacks.values().sum()
    }

    pub fn samples_with(&self, verdict: Verdict) -> u64 {
        let stacks = self.stacks.iter().filter(|(stack, _)| stack.verdict == verdict);
        stacks.map(|(_, samples)| samples).sum()
    }

    /// The share of samples that have every frame.
    pub fn percent_whole(&self) -> f64 {
        let whole = Verdict::ALL.into_iter().filter(|verdict| verdict.is_whole());
        percent(whole.map(|verdict| self.samples_with(verdict)).sum(), self.samples())
    }
}

pub fn percent(part: u64, total: u64) -> f64 {
    100.0 * part as f64 / total.max(1) as f64
}
