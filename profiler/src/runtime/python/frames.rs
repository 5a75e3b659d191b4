//! Puts a sample's Python frames among its native ones.

use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::python;

use super::forwarding::only_forwards_calls;
use super::interpreter::{Interpreter, Interpreters, LoadedInterpreter};
use super::lines::line_at;
use super::native_steps::{NativeSteps, Role, roles};
use super::placement::{Native, Piece, place_groups};
use super::sampled::SampledInterpreters;
use super::visibility::{Visibility, visible_frames};
use super::walk::{PythonFrame, PythonWalk};
use crate::address::StackEntry;
use crate::advice::is_interpreter;
use crate::process::{Location, Snapshot};
use crate::profile::{Frame, FrameId, Marker, Profile, SourceLine, Verdict, language};
use crate::runtime::code_objects::CodeOfProcess;
use crate::sampler::RawSample;
use crate::stack::{Step, UserStack};

const MISSING: Marker = Marker::FramesMissing(language::PYTHON);
/// The file name of the frame that CPython 3.13 and later pushes around `__init__`. Tracebacks hide it.
const INIT_CHECK: &str = "__init__";

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Whether they were asked for, even if this kernel cannot give them.
    pub is_wanted: bool,
    /// The kernel can give them, so a sample that has an evaluation and no frames has lost them.
    pub has_walker: bool,
    pub lines: bool,
    pub show_forwarding: bool,
}

#[derive(Default)]
pub struct PythonFrames {
    options: Options,
    interpreters: Interpreters,
    /// By the address of a snapshot, which holds for one batch.
    processes: HashMap<usize, Option<LoadedInterpreter>>,
    /// By a code object's digest, and the instruction.
    frames: HashMap<(u64, u32), FrameId>,
    is_forwarding: HashMap<FrameId, bool>,
    sampled: SampledInterpreters,
}

/// A user stack with its Python frames.
pub struct Interleaved {
    /// From the root.
    pub frames: Vec<FrameId>,
    /// What the Python frames allow. The native stack's verdict may be worse.
    pub verdict: Verdict,
}

impl PythonFrames {
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    /// The interpreters since the last call.
    pub fn take_sampled(&mut self) -> SampledInterpreters {
        std::mem::take(&mut self.sampled)
    }

    /// None if the native stack stands as it is. `native` has the frames of each step.
    pub fn interleave(
        &mut self,
        (sample, process): (&RawSample, &Arc<Snapshot>),
        user: &UserStack,
        (native, code_objects): (&[&[FrameId]], CodeOfProcess<'_>),
        profile: &mut Profile,
    ) -> Option<Interleaved> {
        let LoadedInterpreter { interpreter, runtime } =
            self.running_in(sample.record.pid, process)?;
        let walked = &sample.section::<python::Walked>().first().copied().unwrap_or_default();
        let walk = PythonWalk::new(walked, sample.section(), code_objects);
        let mut roles = roles(&interpreter, process, user.steps());
        let has_evaluation = roles.contains(&Role::Evaluation);
        let is_unlinked =
            user.leaf_frame_end().is_some_and(|end| walked.innermost_evaluation >= end);
        if roles.first() == Some(&Role::Evaluation) && is_unlinked {
            roles[0] = Role::Hidden;
        }
        let mut proven = roles.iter().take_while(|&&role| role != Role::Marker);
        // Halfway through a switch, the frames lead through stack memory that is being replaced.
        let is_usable = !walk.frames.is_empty()
            && walked.runtime == runtime
            && !user.is_switching()
            && (walked.needs_evaluation == 0 || proven.any(|&role| role == Role::Evaluation));
        let steps = NativeSteps { process, steps: user.steps(), roles: &roles, frames: native };
        if is_usable {
            if let Some(merged) = self.merge(&walk, &steps, &interpreter, profile) {
                return Some(merged);
            }
            self.sampled.contradictions += 1;
        }
        (has_evaluation && self.options.has_walker && user.verdict().is_whole()).then(|| {
            let native = native.iter().rev().flat_map(|step| step.iter().copied());
            let frames = [profile.intern(MISSING.into())].into_iter().chain(native).collect();
            Interleaved { frames, verdict: MISSING.verdict() }
        })
    }

    /// None if the two stacks contradict each other.
    fn merge(
        &mut self,
        walk: &PythonWalk,
        native: &NativeSteps<'_>,
        interpreter: &Interpreter,
        profile: &mut Profile,
    ) -> Option<Interleaved> {
        let groups: Vec<_> = walk.frames.split_inclusive(|frame| frame.is_entry).collect();
        let kinds = Vec::from_iter(native.roles.iter().map(|role| match role {
            Role::Evaluation => Native::Evaluation,
            Role::Marker => Native::Marker,
            _ => Native::Other,
        }));
        let mut pieces = place_groups(&kinds, groups.len(), walk.is_whole)?;
        pieces.reverse();

        let mut frames = Vec::with_capacity(native.frames.len() + walk.frames.len());
        // An evaluation without a group runs another interpreter's frames, or is pushing its own.
        let evaluations = kinds.iter().filter(|&&kind| kind == Native::Evaluation).count();
        let lacks_outer_frames = !walk.is_whole || evaluations > groups.len();
        let (mut start_up, mut verdict) = (true, Verdict::Complete);
        let mut missing = |profile: &mut Profile| {
            verdict = MISSING.verdict();
            (profile.intern(MISSING.into()), Visibility::Python)
        };
        // Delegating frames, each with the step that it precedes. The next one is last.
        let mut placed: Vec<(usize, &PythonFrame)> = Vec::new();
        for (index, piece) in pieces.iter().enumerate() {
            while let Some((_, frame)) = placed.pop_if(|(at, _)| Some(*at) == piece.step()) {
                frames.extend(self.frame(frame, profile).map(|it| (it, Visibility::Python)));
            }
            match *piece {
                Piece::Groups(ref range) => {
                    if std::mem::take(&mut start_up) && lacks_outer_frames {
                        frames.push(missing(profile));
                    }
                    let mut running =
                        Vec::from_iter(groups[range.clone()].iter().copied().flatten());
                    let delegating = running.iter().take_while(|it| it.is_delegating).count();
                    let callees = native.callees(&pieces[index + 1..], delegating);
                    let delegating = Vec::from_iter(running.drain(..callees.frames));
                    let named = running.iter().rev().filter_map(|it| self.frame(it, profile));
                    frames.extend(named.map(|frame| (frame, Visibility::Python)));
                    match native.place(&callees, profile) {
                        Some(places) => placed = places.into_iter().rev().zip(delegating).collect(),
                        None => frames.push(missing(profile)),
                    }
                }
                Piece::Hidden(at) => {
                    frames.extend(native.frames[at].first().map(|&it| (it, Visibility::Never)));
                }
                Piece::Native(at) => {
                    let Some((&function, inlined)) = native.frames[at].split_first() else {
                        continue;
                    };
                    let (role, shows_all) = (native.roles[at], self.options.show_forwarding);
                    let follows_marker = native.roles.get(at + 1) == Some(&Role::Marker);
                    let starts =
                        || is_start_up(native.process, &native.steps[at..], profile, function);
                    let visibility = match role {
                        Role::Hidden => Visibility::Never,
                        _ if shows_all || follows_marker => Visibility::Always,
                        _ if start_up && starts() => Visibility::StartUp,
                        Role::Interpreter => self.visibility(function, interpreter, profile),
                        _ => Visibility::Always,
                    };
                    frames.push((function, visibility));
                    for &frame in inlined {
                        let forwards = role == Role::Interpreter
                            && !shows_all
                            && self.visibility(frame, interpreter, profile)
                                == Visibility::Forwarding;
                        frames.push((
                            frame,
                            if forwards { Visibility::Forwarding } else { visibility },
                        ));
                    }
                }
            }
        }
        Some(Interleaved { frames: visible_frames(&frames, profile), verdict })
    }

    /// The frames of an await chain, from its outermost coroutine. None if any code is unknown.
    pub fn of_chain(
        &mut self,
        chain: &[python::Frame],
        code_objects: CodeOfProcess<'_>,
        profile: &mut Profile,
    ) -> Option<Vec<FrameId>> {
        let name = |&python::Frame { code, instruction, .. }| {
            self.frame(
                &PythonFrame {
                    code: code_objects.get(code),
                    instruction,
                    is_entry: false,
                    is_delegating: false,
                },
                profile,
            )
        };
        chain.iter().rev().map(name).collect()
    }

    /// After each batch.
    pub fn remove_closed(&mut self) {
        self.processes.clear();
        self.interpreters.remove_closed();
    }

    pub fn len(&self) -> usize {
        self.frames.len()
    }

    /// For a profile that has none of the frames handed out so far.
    pub fn clear(&mut self) {
        (self.frames, self.is_forwarding) = Default::default();
    }

    /// None unless its frames can be read.
    fn running_in(&mut self, pid: u32, process: &Arc<Snapshot>) -> Option<LoadedInterpreter> {
        if !self.options.is_wanted {
            return None;
        }
        let known = self.processes.entry(Arc::as_ptr(process).addr());
        let running = known.or_insert_with(|| {
            let running = self.interpreters.in_process(process)?;
            let is_readable = running.check_layout(pid);
            self.sampled.add(&running.interpreter, process);
            is_readable.then_some(running)
        });
        running.clone()
    }

    fn frame(&mut self, frame: &PythonFrame, profile: &mut Profile) -> Option<FrameId> {
        let code = frame.code.as_deref().filter(|code| &*code.file != INIT_CHECK)?;
        Some(*self.frames.entry((code.digest, frame.instruction)).or_insert_with(|| {
            let number = line_at(&code.line_table, code.first_line, frame.instruction);
            let line = number.filter(|_| self.options.lines);
            let line = line.map(|number| SourceLine { file: code.file.clone(), number });
            profile.intern(Frame {
                line,
                ..Frame::in_language(language::PYTHON, &*code.name).in_file(code.file.clone())
            })
        }))
    }

    fn visibility(
        &mut self,
        id: FrameId,
        interpreter: &Interpreter,
        profile: &Profile,
    ) -> Visibility {
        let frame = profile.frame(id);
        if frame.unnamed.is_some() && interpreter.is_standalone {
            Visibility::Unnamed
        } else if *self.is_forwarding.entry(id).or_insert_with(|| only_forwards_calls(&frame.name))
        {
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
                && (&*profile.frame(frame).name != "main" || is_interpreter(&file.path))
        }
        _ => false,
    };
    steps.first().and_then(Step::entry).is_some_and(starts)
}
