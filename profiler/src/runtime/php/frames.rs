//! Makes a stack of PHP's frames, and of the native frames that the innermost one has called.

use std::sync::Arc;

use profiler_common::interpreted::{self, Walked};
use profiler_common::php::{BUILT_IN, CLOSURE, Process};

use super::engine::{Engine, Landmark};
use crate::process::Location;
use crate::profile::{Frame, FrameId, Marker, SourceLine, Verdict, language};
use crate::runtime::code_objects::DecodedCode;
use crate::runtime::naming::{Interleaved, Namer, SampledStack};
use crate::stack::Step;

const MISSING: Marker = Marker::FramesMissing(language::PHP);

/// What a native step is to the engine.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StepRole {
    Engine(Option<Landmark>),
    /// Code from OPcache's JIT, or a compiled regular expression. Neither keeps a frame of its own.
    Generated,
    Marker(Marker),
    Other,
}

/// None if the native stack stands as it is. `native` has the frames of each step, leaf first.
pub fn interleave(
    engine: &Engine,
    process: &Process,
    stack: SampledStack<'_>,
    native: &[&[FrameId]],
    namer: &mut Namer<'_>,
) -> Option<Interleaved> {
    let (raw, steps) = (stack.raw, stack.user.steps());
    let walked = raw
        .section::<Walked>()
        .first()
        .filter(|walked| walked.runtime == process.executor && raw.interpreter() == namer.walker);
    let (Some(walked), [leaf, ..]) = (walked, raw.section::<interpreted::Frame>()) else {
        return without_walk(engine, stack, native, namer);
    };
    let mut is_in_engine = false;
    let (callees, end) = roles(engine, stack).enumerate().find(|&(_, role)| {
        is_in_engine |= matches!(role, StepRole::Engine(_));
        ends_callees(role, leaf)
    })?;
    // All threads share the list, which only one of them runs.
    let is_main_thread = engine.runs_on_main_thread && raw.record.tid == raw.record.pid;
    (is_in_engine || is_main_thread || walked.needs_evaluation == 0).then_some(())?;

    // Generated code does not keep the register of the current instruction up to date.
    let has_leaf_line =
        end == StepRole::Engine(Some(Landmark::Evaluation)) || !stack.process.has_generated_code();
    let (mut frames, mut verdict) = script_frames(walked, raw.section(), has_leaf_line, namer);
    let is_blamed = |step: &Step| matches!(step, Step::Frame { blame: Some(_), .. });
    // An entry is either the innermost frame's own or a call that it makes, so its callers are not known.
    let is_entry_unplaced = end == StepRole::Engine(Some(Landmark::Entry)) && callees > 0;
    frames.extend(is_entry_unplaced.then(|| namer.profile.intern(Marker::CallerMissing.into())));
    verdict = verdict.max(match end {
        StepRole::Marker(marker) => marker.verdict(),
        _ if is_entry_unplaced => Marker::CallerMissing.verdict(),
        _ if steps[..callees].iter().any(is_blamed) => Verdict::Repaired,
        _ => Verdict::Complete,
    });
    let shows_end =
        matches!(end, StepRole::Marker(_)) || is_entry_unplaced || namer.options.interpreter_frames;
    let shown = &native[..callees + usize::from(shows_end)];
    frames.extend(shown.iter().rev().copied().flatten());
    Some(Interleaved { frames, verdict, drops_outer_steps: true })
}

/// Whether a step, and so each of its callers, may be older than the innermost frame.
fn ends_callees(role: StepRole, leaf: &interpreted::Frame) -> bool {
    match role {
        StepRole::Engine(Some(Landmark::Entry)) => leaf.is_entry != 0,
        StepRole::Engine(landmark) => landmark.is_some(),
        StepRole::Generated | StepRole::Marker(_) => true,
        StepRole::Other => false,
    }
}

/// A stack that runs a script is not whole without the script's frames.
fn without_walk(
    engine: &Engine,
    stack: SampledStack<'_>,
    native: &[&[FrameId]],
    namer: &mut Namer<'_>,
) -> Option<Interleaved> {
    let runs_script = |role| matches!(role, StepRole::Engine(Some(_)));
    (stack.user.verdict().is_whole() && roles(engine, stack).any(runs_script)).then(|| {
        let native = native.iter().rev().copied().flatten().copied();
        let frames = [namer.profile.intern(MISSING.into())].into_iter().chain(native).collect();
        Interleaved { frames, verdict: MISSING.verdict(), drops_outer_steps: false }
    })
}

/// Leaf first.
fn roles(engine: &Engine, stack: SampledStack<'_>) -> impl Iterator<Item = StepRole> {
    let locator = stack.process.locator();
    stack.user.steps().iter().map(move |step| match *step {
        Step::Marker(marker) => StepRole::Marker(marker),
        Step::Frame { entry, .. } => match locator.locate(entry) {
            Location::Binary { file, binary, entry } if file.id == engine.file => {
                StepRole::Engine(engine.landmark_at(binary, entry))
            }
            Location::Generated => StepRole::Generated,
            _ => StepRole::Other,
        },
    })
}

/// The frames from the root, and their verdict.
fn script_frames(
    walked: &Walked,
    found: &[interpreted::Frame],
    has_leaf_line: bool,
    namer: &mut Namer<'_>,
) -> (Vec<FrameId>, Verdict) {
    let mut found = found.to_vec();
    if let (Some(leaf), false) = (found.first_mut(), has_leaf_line) {
        leaf.instruction = 0;
    }
    let is_delegating = |frame: &interpreted::Frame| frame.kind == interpreted::Frame::DELEGATING;
    found
        .chunk_by_mut(|one, next| is_delegating(one) && is_delegating(next))
        .for_each(<[_]>::reverse);

    let (mut frames, mut verdict) = (Vec::with_capacity(found.len() + 8), Verdict::Complete);
    // A frame's code is also unknown if that has found no room in the ring buffer.
    let codes = found.iter().map(|frame| (namer.code_objects.get(frame.code), frame.instruction));
    let mut codes = Vec::from_iter(codes);
    codes.extend((walked.reached_end == 0).then_some((None, 0)));
    codes.dedup_by(|one, next| one.0.is_none() && next.0.is_none());
    for (code, line) in codes.into_iter().rev() {
        frames.push(match code {
            Some(code) => function_frame(&code, line, namer),
            None => {
                verdict = MISSING.verdict();
                namer.profile.intern(MISSING.into())
            }
        });
    }
    (frames, verdict)
}

fn function_frame(code: &DecodedCode, line: u32, namer: &mut Namer<'_>) -> FrameId {
    let has_lines = namer.options.lines;
    namer.function(code, line, |code| {
        let file: Arc<str> = match code.kind {
            BUILT_IN => language::PHP.built_in_files[0].into(),
            // Such a path is the script's own text.
            _ if code.file.starts_with("data:") => "data:…".into(),
            _ => code.file.clone(),
        };
        Frame {
            line: (line > 0).then(|| SourceLine { file: Arc::clone(&file), number: line }),
            start_line: Some(code.first_line).filter(|&line| has_lines && line > 0),
            ..Frame::in_language(language::PHP, full_name(code)).in_file(file)
        }
    })
}

/// Each version has its own name for a closure, and before 8.4 all closures share one.
fn full_name(DecodedCode { name, owner, kind, first_line, .. }: &DecodedCode) -> String {
    let separator = if owner.is_empty() { "" } else { "::" };
    match *kind {
        CLOSURE => format!("{owner}{separator}{{closure:{first_line}}}"),
        _ if name.is_empty() => "{main}".into(),
        _ => format!("{owner}{separator}{name}"),
    }
}
