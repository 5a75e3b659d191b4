//! The last phase: whether a stack has reached its thread's start, and which marker it gets if not.

use super::code_lookup::{CodeLookup, EndRole, UnwindInfo};
use super::judge::{Judge, NullEnd};
use super::steps::Step;
use crate::address::StackEntry;
use crate::binary::Boundary;
use crate::binary::rule::Link;
use crate::profile::{Effect, Marker};

/// The C library has at most this many frames above `main` or a thread's entry function.
const START_UP_FRAMES: usize = 3;

impl<C: CodeLookup> Judge<'_, C> {
    /// Ends the stack with `entry`, if what lies above it belongs to another coroutine.
    pub(super) fn stops_at_boundary(&mut self, entry: StackEntry) -> bool {
        let Some(boundary) = self.code.boundary(entry) else { return false };
        let is_called_by_next = || self.peek(0).is_some_and(|next| self.code.calls(next, entry));
        if boundary == Boundary::OtherStack && is_called_by_next() {
            return false;
        }
        if boundary == Boundary::Panic
            || (boundary == Boundary::Recovery && !self.leads_into_past_panic(entry))
        {
            return false;
        }
        if boundary == Boundary::TwoFrames {
            self.advance();
            return false;
        }
        self.judged.steps.push(Step::Frame { entry, blame: None });
        let first =
            self.peek(0).filter(|&next| self.code.boundary(next) == Some(Boundary::StackSwitch));
        if let (Boundary::Preemption, Some(entry)) = (boundary, first) {
            self.judged.steps.push(Step::Frame { entry, blame: None });
        } else if boundary != Boundary::CoroutineStart {
            self.judged.is_switching = true;
            self.mark(Marker::Unverified, None);
        }
        true
    }

    /// The frames that a recovered panic has left begin with its call. Once later calls have
    /// overwritten that, the walk comes back to `entry` through them, and goes round for good.
    fn leads_into_past_panic(&self, entry: StackEntry) -> bool {
        let Some(next) = self.peek(0) else { return false };
        let comes_back = || (0..self.walk.len()).any(|index| self.peek(index) == Some(entry));
        self.code.boundary(next) == Some(Boundary::Panic)
            || (self.hit_limit && !self.code.calls(next, entry) && comes_back())
    }

    /// A coroutine's first function never returns, and is given zero for its return address.
    pub(super) fn starts_coroutine(&self, entry: StackEntry, info: UnwindInfo) -> bool {
        let UnwindInfo::Described(rule) = info else { return false };
        let is_null = match self.null_end {
            Some(NullEnd::ByRule) => !self.has_lost_stack_pointer,
            Some(NullEnd::ByFramePointer) => rule.link == Link::Linked,
            None => false,
        };
        is_null && self.walk.is_empty() && self.code.never_returns(entry)
    }

    /// Ends a walk that has no believable entry left.
    pub(super) fn end_of_walk(&mut self, blame: Option<Effect>) -> Option<StackEntry> {
        match blame {
            _ if self.walk.is_empty() && self.hit_limit => self.end(Marker::TooDeep, None),
            Some(_) => self.end(Marker::Truncated, blame),
            None => self.end(Marker::Unverified, None),
        }
    }

    pub(super) fn end(&mut self, marker: Marker, blame: Option<Effect>) -> Option<StackEntry> {
        self.mark(marker, blame);
        None
    }

    pub(super) fn has_reached_start(&self) -> bool {
        let frames = self.judged.steps.iter().rev().map_while(Step::entry);
        frames.take(START_UP_FRAMES).any(|entry| self.code.role(entry) == EndRole::ThreadStart)
    }
}
