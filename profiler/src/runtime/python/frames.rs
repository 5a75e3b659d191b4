//! Puts a sample's Python frames among its native ones.

use profiler_common::python;

use super::forwarding::only_forwards_calls;
use super::interpreter::{Interpreter, LoadedInterpreter};
use super::lines::line_at;
use super::native_steps::{Delegating, NativeSteps, StepRole, roles};
use super::placement::{Native, Piece, place_groups};
use super::visibility::{Visibility, visible_frames};
use super::walk::{PythonFrame, PythonWalk};
use crate::address::StackEntry;
use crate::process::{Location, Snapshot};
use crate::profile::{Frame, FrameId, Marker, Note, Profile, SourceLine, Verdict, language};
use crate::runtime::code_objects::DecodedCode;
use crate::runtime::naming::{Interleaved, Namer, SampledStack};
use crate::stack::Step;

const MISSING: Marker = Marker::FramesMissing(language::PYTHON);
/// The file name of the frame that CPython 3.13 and later pushes around `__init__`. Tracebacks hide it.
const INIT_CHECK: &str = "__init__";

/// None if the native stack stands as it is. `native` has the frames of each step.
pub fn interleave(
    LoadedInterpreter { interpreter, runtime, .. }: &LoadedInterpreter,
    SampledStack { raw, process, user }: SampledStack<'_>,
    native: &[&[FrameId]],
    namer: &mut Namer<'_>,
) -> Option<Interleaved> {
    let walked = raw.section::<python::Walked>().first().copied();
    let walked = walked.unwrap_or_else(bytemuck::Zeroable::zeroed);
    let walk = PythonWalk::new(&walked, raw.section(), namer.code_objects);
    let mut roles = roles(interpreter, process, user.steps());
    let has_evaluation = roles.contains(&StepRole::Evaluation);
    let is_unlinked = user.leaf_frame_end().is_some_and(|end| walked.innermost_evaluation >= end);
    if roles.first() == Some(&StepRole::Evaluation) && is_unlinked {
        roles[0] = StepRole::Hidden;
    }
    let mut proven = roles.iter().take_while(|&&role| role != StepRole::Marker);
    // Halfway through a switch, the frames lead through stack memory that is being replaced.
    let is_usable = !walk.frames.is_empty()
        && walked.runtime == *runtime
        && !user.is_switching()
        && (walked.needs_evaluation == 0 || proven.any(|&role| role == StepRole::Evaluation));
    if is_usable {
        let native = NativeSteps { process, steps: user.steps(), roles: &roles, frames: native };
        let (frames, verdict) = (Vec::new(), Verdict::Complete);
        let merged = Merger { interpreter, native, namer, frames, verdict }.merge(&walk);
        if merged.is_some() {
            return merged;
        }
        namer.profile.add_note(Note::FramesDoNotFit { runtime: interpreter.found.name.into() });
    }
    (has_evaluation && user.verdict().is_whole()).then(|| {
        let native = native.iter().rev().flat_map(|step| step.iter().copied());
        let frames = [namer.profile.intern(MISSING.into())].into_iter().chain(native).collect();
        Interleaved { frames, verdict: MISSING.verdict() }
    })
}

/// None for a frame that tracebacks hide.
pub fn function_frame(
    code: &DecodedCode,
    instruction: u32,
    namer: &mut Namer<'_>,
) -> Option<FrameId> {
    let has_lines = namer.options.lines;
    let describe = |code: &DecodedCode| {
        let number = line_at(&code.line_table, code.first_line, instruction).filter(|_| has_lines);
        let line = number.map(|number| SourceLine { file: code.file.clone(), number });
        Frame {
            line,
            start_line: Some(code.first_line).filter(|&line| has_lines && line > 0),
            ..Frame::in_language(language::PYTHON, distinct_name(code)).in_file(code.file.clone())
        }
    };
    (&*code.file != INIT_CHECK).then(|| namer.function(code, instruction, describe))
}

/// Adds the line to a name that many functions have, as in `Cart.total.<locals>.<lambda:12>`.
fn distinct_name(DecodedCode { name, first_line, .. }: &DecodedCode) -> String {
    match name.rsplit('.').next() {
        Some("<lambda>" | "<genexpr>" | "<listcomp>" | "<setcomp>" | "<dictcomp>") => {
            format!("{}:{first_line}>", name.trim_end_matches('>'))
        }
        // The usual name of each function that `singledispatch` registers.
        Some("_") => format!("{name}:{first_line}"),
        _ => name.clone(),
    }
}

/// Builds one stack from the root, out of its native steps and its Python frames.
struct Merger<'a, 'n> {
    interpreter: &'a Interpreter,
    native: NativeSteps<'a>,
    namer: &'a mut Namer<'n>,
    frames: Vec<(FrameId, Visibility)>,
    verdict: Verdict,
}

impl Merger<'_, '_> {
    /// None if the two stacks contradict each other.
    fn merge(mut self, walk: &PythonWalk) -> Option<Interleaved> {
        let groups: Vec<_> = walk.frames.split_inclusive(|frame| frame.is_entry).collect();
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
        let mut is_before_python = true;
        // Delegating frames, each with the step that it precedes. The next one is last.
        let mut placed: Vec<(usize, &PythonFrame)> = Vec::new();
        for (index, piece) in pieces.iter().enumerate() {
            while let Some((_, frame)) = placed.pop_if(|(at, _)| Some(*at) == piece.step()) {
                self.push_python(frame);
            }
            match *piece {
                Piece::Groups(ref range) => {
                    if std::mem::take(&mut is_before_python) && lacks_outer_frames {
                        self.push_missing();
                    }
                    let mut running =
                        Vec::from_iter(groups[range.clone()].iter().copied().flatten());
                    let delegating = running.iter().take_while(|it| it.is_delegating).count();
                    let callees = &pieces[index + 1..];
                    let places =
                        self.native.place_delegating(callees, delegating, self.namer.profile);
                    let apart =
                        if matches!(places, Delegating::WithGroup) { 0 } else { delegating };
                    let apart = Vec::from_iter(running.drain(..apart));
                    running.iter().rev().for_each(|frame| self.push_python(frame));
                    match places {
                        Delegating::WithGroup => {}
                        Delegating::Before(steps) => {
                            placed = steps.into_iter().rev().zip(apart).collect()
                        }
                        Delegating::Unknown => self.push_missing(),
                    }
                }
                Piece::Hidden(at) => {
                    let function = self.native.frames[at].first();
                    self.frames.extend(function.map(|&it| (it, Visibility::Never)));
                }
                Piece::Native(at) => self.push_native(at, is_before_python),
            }
        }
        let frames = visible_frames(&self.frames, self.namer.profile);
        Some(Interleaved { frames, verdict: self.verdict })
    }

    fn push_python(&mut self, frame: &PythonFrame) {
        let code = frame.code.as_deref();
        let id = code.and_then(|code| function_frame(code, frame.instruction, self.namer));
        self.frames.extend(id.map(|id| (id, Visibility::Python)));
    }

    fn push_missing(&mut self) {
        self.verdict = MISSING.verdict();
        self.frames.push((self.namer.profile.intern(MISSING.into()), Visibility::Python));
    }

    fn push_native(&mut self, at: usize, is_before_python: bool) {
        let NativeSteps { process, steps, roles, frames } = self.native;
        let Some((&function, inlined)) = frames[at].split_first() else { return };
        let (role, shows_all) = (roles[at], self.namer.options.interpreter_frames);
        let follows_marker = roles.get(at + 1) == Some(&StepRole::Marker);
        let visibility = match role {
            StepRole::Hidden => Visibility::Never,
            _ if shows_all || follows_marker => Visibility::Always,
            _ if is_before_python
                && is_start_up(process, &steps[at..], self.namer.profile, function) =>
            {
                Visibility::StartUp
            }
            StepRole::Interpreter => self.visibility(function),
            _ => Visibility::Always,
        };
        self.frames.push((function, visibility));
        for &frame in inlined {
            let forwards = role == StepRole::Interpreter
                && !shows_all
                && self.visibility(frame) == Visibility::Forwarding;
            self.frames.push((frame, if forwards { Visibility::Forwarding } else { visibility }));
        }
    }

    /// How a native function of the interpreter is shown.
    fn visibility(&mut self, frame: FrameId) -> Visibility {
        if self.namer.profile.frame(frame).unnamed.is_some() && self.interpreter.is_standalone {
            Visibility::Unnamed
        } else if self.namer.is_forwarding(frame, only_forwards_calls) {
            Visibility::Forwarding
        } else {
            Visibility::Always
        }
    }
}

/// Whether the first of `steps` only starts the thread. The `main` of another program does more.
fn is_start_up(process: &Snapshot, steps: &[Step], profile: &Profile, frame: FrameId) -> bool {
    let starts = |entry: StackEntry| match process.locate(entry) {
        Location::Binary { file, binary, entry } => {
            // Above `start_thread` there is only `clone`.
            (binary.thread_starts.contains(entry)
                || (steps.len() == 1 && profile.frame(frame).name.contains("clone")))
                && (&*profile.frame(frame).name != "main"
                    || language::PYTHON.is_interpreter(&file.path))
        }
        _ => false,
    };
    steps.first().and_then(Step::entry).is_some_and(starts)
}
