//! Names the steps of one judged user stack, by the symbolizer and by the process's runtimes.

use std::ops::Range;

use super::step_frames;
use crate::address::StackEntry;
use crate::process::{Location, Locator};
use crate::profile::{Frame, FrameId, Marker, Profile, Role, Verdict};
use crate::runtime::{Replacement, RuntimeFrames, SampledStack};
use crate::stack::{Step, UserStack};
use crate::symbolize::{Symbolizer, placeholder};

pub struct UserFrames<'a> {
    pub stack: SampledStack<'a>,
    pub symbolizer: &'a mut Symbolizer,
    pub runtimes: &'a mut RuntimeFrames,
    pub profile: &'a mut Profile,
    /// Adds each native frame's address as a frame of its own, with a `!` if it is blamed.
    pub shows_addresses: bool,
    /// Gives a native leaf the address of its instruction.
    pub keeps_instruction: bool,
}

impl UserFrames<'_> {
    /// Appends the frames from the root, and returns their verdict.
    pub fn push_to(mut self, frames: &mut Vec<FrameId>) -> Verdict {
        let (root, user) = (frames.len(), self.stack.user);
        let (mut verdict, of_steps) = self.push_steps(frames);
        let native = Vec::from_iter(of_steps.into_iter().rev().map(|range| &frames[range]));
        if let Some(interleaved) = self.runtimes.interleave(self.stack, &native, self.profile) {
            frames.splice(root.., interleaved.frames);
            let of_steps = if interleaved.drops_outer_steps { Verdict::Complete } else { verdict };
            verdict = of_steps.max(interleaved.verdict);
        }
        self.runtimes.count_unread(self.stack);
        self.runtimes.add_origins(self.stack.process, &mut frames[root..], self.profile);
        if matches!(user, UserStack::Unsupported) {
            frames.push(self.profile.intern(placeholder::unsupported()));
        }
        if self.keeps_instruction {
            self.add_instruction(&mut frames[root..]);
        }
        verdict
    }

    /// Changes nothing if a runtime's frame has taken the native leaf's place.
    fn add_instruction(&mut self, frames: &mut [FrameId]) {
        let SampledStack { process, user, .. } = self.stack;
        let Some(&Step::Frame { entry, blame }) = user.steps().first() else { return };
        let locator = process.locator();
        let Location::Binary {
            file,
            binary,
            entry: entry @ StackEntry::InstructionPointer(address),
        } = locator.locate(entry)
        else {
            return;
        };
        let named = self.symbolizer.native_frames(file, binary, entry, blame, self.profile);
        if !named.is_empty() && frames.ends_with(named) {
            let leaf = &mut frames[frames.len() - named.len()];
            let frame = Frame { address: Some(address), ..self.profile.frame(*leaf).clone() };
            *leaf = self.profile.intern(frame);
        }
    }

    /// Also returns where each step's frames are, from the root.
    fn push_steps(&mut self, frames: &mut Vec<FrameId>) -> (Verdict, Vec<Range<usize>>) {
        let SampledStack { process, user, .. } = self.stack;
        let (root, locator, mut verdict) = (frames.len(), process.locator(), user.verdict());
        let mut of_steps = Vec::with_capacity(user.steps().len());
        let mut replacements = self.runtimes.replace(self.stack, self.profile);
        if verdict < Verdict::Unverified && self.may_misname(&locator) {
            frames.push(self.profile.intern(Marker::Unverified.into()));
            verdict = Verdict::Unverified;
        }
        for &step in user.steps().iter().rev() {
            let replacement = replacements.pop().flatten();
            if replacement.as_ref().is_some_and(|it| it.has_unproved_caller) {
                frames.truncate(root);
                frames.push(self.profile.intern(Marker::Unverified.into()));
                of_steps.fill(root..root);
                if let Some(outermost) = of_steps.first_mut() {
                    *outermost = root..frames.len();
                }
                verdict = Verdict::Unverified;
            }
            let start = frames.len();
            let keeps_native = replacement.as_ref().is_none_or(|it| it.keeps_native);
            if let Some(Replacement { frames: named, marker, .. }) = replacement {
                frames.extend(named);
                frames.extend(marker.map(|marker| self.profile.intern(marker.into())));
                verdict = marker.map_or(verdict, |marker| verdict.max(marker.verdict()));
            }
            if keeps_native {
                self.push_native(step, &locator, frames);
            }
            if let (Step::Frame { entry, blame }, true) = (step, self.shows_addresses) {
                let address = format!("{:#x}{}", entry.address().0, blame.map_or("", |_| "!"));
                frames.push(self.profile.intern(Frame::new(Role::Native, address)));
            }
            of_steps.push(start..frames.len());
        }
        (verdict, of_steps)
    }

    /// Whether the stack has generated code that no walker has named, and whose list may be of a later time.
    fn may_misname(&mut self, locator: &Locator<'_>) -> bool {
        let SampledStack { raw, process, user } = self.stack;
        let is_generated = |entry| matches!(locator.locate(entry), Location::Generated);
        raw.native_walker().is_none()
            && process.has_generated_code()
            && user.steps().iter().filter_map(Step::entry).any(is_generated)
            && self.runtimes.jit.may_misname(process)
    }

    fn push_native(&mut self, step: Step, locator: &Locator<'_>, frames: &mut Vec<FrameId>) {
        let SampledStack { raw, process, .. } = self.stack;
        step_frames::push(
            step,
            locator,
            self.symbolizer,
            self.profile,
            frames,
            |entry, profile| {
                self.runtimes.jit.get(process, entry.instruction().0, raw.time(), profile)
            },
        );
    }
}
