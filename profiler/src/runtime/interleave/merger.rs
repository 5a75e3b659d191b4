//! Builds one stack out of a sample's native steps and its interpreted frames.

use profiler_common::SampleRecord;
use profiler_common::interpreted::{self, Walked};

use super::evaluator::{Evaluator, roles};
use super::native_steps::{InnerPlaces, NativeSteps, StepRole};
use super::placement::{Native, Piece, place_groups};
use super::visibility::{Visibility, visible_frames};
use super::walk::{InterpretedFrame, InterpretedWalk};
use crate::address::StackEntry;
use crate::process::{Location, Snapshot};
use crate::profile::{Frame, FrameId, Language, Marker, Note, Verdict};
use crate::runtime::naming::{Interleaved, Namer, SampledStack};
use crate::stack::Step;

/// None if the native stack stands as it is. `native` has the frames of each step.
pub fn interleave<E: Evaluator>(
    evaluator: &E,
    SampledStack { raw, process, user }: SampledStack<'_>,
    native: &[&[FrameId]],
    namer: &mut Namer<'_>,
) -> Option<Interleaved> {
    let walked = raw.section::<Walked>().first().copied().unwrap_or_default();
    let walk = InterpretedWalk::new(&walked, raw.section(), namer.code_objects);
    let mut roles = roles(evaluator, process, user.steps());
    let has_evaluation = roles.contains(&StepRole::Evaluation);
    let is_unlinked = user.leaf_frame_end().is_some_and(|end| walked.innermost_evaluation >= end);
    if roles.first() == Some(&StepRole::Evaluation) && is_unlinked {
        roles[0] = StepRole::Hidden;
    }
    let mut proven = roles.iter().take_while(|&&role| role != StepRole::Marker);
    // Halfway through a switch, the frames lead through stack memory that is being replaced.
    let is_usable = !walk.is_empty()
        && raw.interpreter() == namer.walker
        && walked.runtime == evaluator.runtime_address()
        && !user.is_switching()
        && (walked.needs_evaluation == 0 || proven.any(|&role| role == StepRole::Evaluation));
    if is_usable {
        let mut groups = Vec::from_iter(walk.frames.split_inclusive(|frame| frame.is_entry));
        if E::IS_ENTRY_LINKED_BY_CALLER && walk.is_whole {
            if raw.record.flags & SampleRecord::TAGGED == 0 {
                restore_skipped(&mut roles, groups.len(), process, user.steps());
            }
            drop_unpaired(&mut roles, &mut groups);
        }
        let native = NativeSteps { process, steps: user.steps(), roles: &roles, frames: native };
        let (frames, verdict) = (Vec::new(), Verdict::Complete);
        let merged = Merger { evaluator, native, namer, frames, verdict }.merge(&walk, &groups);
        if merged.is_some() {
            return merged;
        }
        namer.profile.add_note(Note::FramesDoNotFit { runtime: E::LANGUAGE.label.into() });
    }
    (has_evaluation && user.verdict().is_whole()).then(|| {
        let missing = Marker::FramesMissing(E::LANGUAGE);
        let native = native.iter().rev().flat_map(|step| step.iter().copied());
        let frames = [namer.profile.intern(missing.into())].into_iter().chain(native).collect();
        Interleaved { frames, verdict: missing.verdict(), drops_outer_steps: false }
    })
}

/// Generated code that leaves the frame pointer alone hides its caller from a walk by frame pointers.
/// Such code stands for its evaluation, provided that each group then has one.
fn restore_skipped(roles: &mut [StepRole], groups: usize, process: &Snapshot, steps: &[Step]) {
    let evaluations = roles.iter().filter(|&&role| role == StepRole::Evaluation).count();
    if evaluations >= groups || roles.contains(&StepRole::Marker) {
        return;
    }
    let is_generated = |entry| matches!(process.locate(entry), Location::Generated);
    let skipping = Vec::from_iter((1..roles.len()).filter(|&caller| {
        roles[caller - 1..=caller] == [StepRole::Hidden, StepRole::Interpreter]
            && steps[caller - 1].entry().is_some_and(is_generated)
    }));
    if evaluations + skipping.len() == groups {
        skipping.into_iter().for_each(|caller| roles[caller - 1] = StepRole::Evaluation);
    }
}

/// Leaves out an innermost entry whose evaluation is yet to be called, or an innermost evaluation
/// whose entry has returned. Only a native stack without gaps can show either.
fn drop_unpaired(roles: &mut [StepRole], groups: &mut Vec<&[InterpretedFrame]>) {
    if roles.contains(&StepRole::Marker) {
        return;
    }
    let evaluations = roles.iter().filter(|&&role| role == StepRole::Evaluation).count();
    if groups.len() == evaluations + 1 && groups[0].len() == 1 {
        groups.remove(0);
    } else if evaluations == groups.len() + 1 {
        let innermost = roles.iter_mut().find(|role| **role == StepRole::Evaluation);
        innermost.into_iter().for_each(|role| *role = StepRole::Hidden);
    }
}

/// Builds the stack from the root.
struct Merger<'a, 'n, E> {
    evaluator: &'a E,
    native: NativeSteps<'a>,
    namer: &'a mut Namer<'n>,
    frames: Vec<(FrameId, Visibility)>,
    verdict: Verdict,
}

impl<E: Evaluator> Merger<'_, '_, E> {
    /// None if the two stacks contradict each other.
    fn merge(
        mut self,
        walk: &InterpretedWalk,
        groups: &[&[InterpretedFrame]],
    ) -> Option<Interleaved> {
        let kinds = Vec::from_iter(self.native.roles.iter().map(|role| match role {
            StepRole::Evaluation => Native::Evaluation,
            StepRole::Marker => Native::Marker,
            _ => Native::Other,
        }));
        let mut pieces = place_groups(&kinds, groups.len(), walk.is_whole)?;
        pieces.reverse();
        self.frames.reserve(self.native.frames.len() + walk.frames.len());

        // An evaluation without a group runs another interpreter's frames, or is pushing its own.
        let evaluations = kinds.iter().filter(|&&kind| kind == Native::Evaluation).count();
        let lacks_outer_frames = !walk.is_whole || evaluations > groups.len();
        let mut is_before_groups = true;
        // Frames that no evaluation runs, each with the piece that it precedes. The next one is last.
        let mut placed = self.place_outer_calls(&pieces, &walk.outer_calls);
        for (index, piece) in pieces.iter().enumerate() {
            while let Some((_, frame)) = placed.pop_if(|(at, _)| *at <= index) {
                self.push_interpreted(frame);
            }
            match *piece {
                Piece::Groups(ref range) => {
                    if std::mem::take(&mut is_before_groups) && lacks_outer_frames {
                        self.push_missing();
                    }
                    let Some((innermost, outer)) = groups[range.clone()].split_first() else {
                        continue;
                    };
                    let is_inner =
                        |it: &&InterpretedFrame| it.kind != interpreted::Frame::EVALUATED;
                    let (inner, evaluated) =
                        innermost.split_at(innermost.iter().take_while(is_inner).count());
                    let running = evaluated.iter().chain(outer.iter().copied().flatten());
                    running.rev().for_each(|frame| self.push_interpreted(frame));
                    placed = self.place_inner(&pieces, index + 1, inner);
                }
                Piece::Hidden(at) => {
                    let function = self.native.frames[at].first();
                    self.frames.extend(function.map(|&it| (it, Visibility::Never)));
                }
                Piece::Native(at) => self.push_native(at, is_before_groups),
            }
        }
        placed.iter().rev().for_each(|(_, frame)| self.push_interpreted(frame));
        let frames = visible_frames(&self.frames, self.namer.profile);
        Some(Interleaved { frames, verdict: self.verdict, drops_outer_steps: false })
    }

    /// The calls come after whatever has started the thread.
    fn place_outer_calls<'f>(
        &mut self,
        pieces: &[Piece],
        calls: &'f [InterpretedFrame],
    ) -> Vec<(usize, &'f InterpretedFrame)> {
        let is_foreign = |it: &&Piece| matches!(it, Piece::Native(at) if self.native.roles[*at] == StepRole::Other);
        self.place_inner(pieces, pieces.iter().take_while(is_foreign).count(), calls)
    }

    /// Gives each frame a place from `start` on, or else pushes the marker.
    fn place_inner<'f>(
        &mut self,
        pieces: &[Piece],
        start: usize,
        frames: &'f [InterpretedFrame],
    ) -> Vec<(usize, &'f InterpretedFrame)> {
        if frames.is_empty() {
            return Vec::new();
        }
        match self.evaluator.place_inner(&self.native, &pieces[start..], frames, self.namer.profile)
        {
            InnerPlaces::Before(places) => {
                places.into_iter().rev().map(|place| start + place).zip(frames).collect()
            }
            InnerPlaces::Unknown => {
                self.push_missing();
                Vec::new()
            }
        }
    }

    fn push_interpreted(&mut self, frame: &InterpretedFrame) {
        let instruction =
            if frame.kind == interpreted::Frame::NATIVE { 0 } else { frame.instruction };
        let code = frame.code.as_deref();
        let id = code.and_then(|code| self.evaluator.frame(code, instruction, self.namer));
        self.frames.extend(id.map(|id| (id, Visibility::Interpreted)));
    }

    fn push_missing(&mut self) {
        let missing = Marker::FramesMissing(E::LANGUAGE);
        self.verdict = missing.verdict();
        self.frames.push((self.namer.profile.intern(missing.into()), Visibility::Interpreted));
    }

    fn push_native(&mut self, at: usize, is_before_groups: bool) {
        let NativeSteps { process, steps, roles, frames } = self.native;
        let Some((&function, inlined)) = frames[at].split_first() else { return };
        let (role, shows_all) = (roles[at], self.namer.options.interpreter_frames);
        let follows_marker = roles.get(at + 1) == Some(&StepRole::Marker);
        let visibility = match role {
            StepRole::Hidden => Visibility::Never,
            _ if shows_all || follows_marker => Visibility::Always,
            _ if is_before_groups
                && is_start_up(
                    E::LANGUAGE,
                    process,
                    &steps[at..],
                    self.namer.profile.frame(function),
                ) =>
            {
                Visibility::StartUp
            }
            StepRole::Interpreter => self.evaluator.visibility(function, self.namer),
            _ => Visibility::Always,
        };
        self.frames.push((function, visibility));
        for &frame in inlined {
            let forwards = role == StepRole::Interpreter
                && !shows_all
                && self.evaluator.visibility(frame, self.namer) == Visibility::Forwarding;
            self.frames.push((frame, if forwards { Visibility::Forwarding } else { visibility }));
        }
    }
}

/// Whether the first of `steps` only starts the thread. The `main` of another program does more.
fn is_start_up(language: Language, process: &Snapshot, steps: &[Step], frame: &Frame) -> bool {
    let starts = |entry: StackEntry| match process.locate(entry) {
        Location::Binary { file, binary, entry } => {
            // Above `start_thread` there is only `clone`.
            (binary.thread_starts.contains(entry)
                || (steps.len() == 1 && frame.name.contains("clone")))
                && (&*frame.name != "main" || language.is_interpreter(&file.path))
        }
        _ => false,
    };
    steps.first().and_then(Step::entry).is_some_and(starts)
}
