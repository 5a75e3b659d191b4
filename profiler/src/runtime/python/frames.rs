//! Names Python's frames, and says how they stand among the native ones.

use super::forwarding::only_forwards_calls;
use super::interpreter::LoadedInterpreter;
use super::lines::line_at;
use super::throwing::{Call, THROW, place_delegating};
use crate::address::{ElfAddress, StackEntry};
use crate::binary::Binary;
use crate::process::{FileId, Location};
use crate::profile::{Frame, FrameId, Language, Profile, SourceLine, language};
use crate::runtime::code_objects::DecodedCode;
use crate::runtime::interleave::placement::Piece;
use crate::runtime::interleave::{
    Evaluator, InnerPlaces, InterpretedFrame, NativeSteps, StepRole, Visibility,
};
use crate::runtime::naming::Namer;

/// The file name of the frame that CPython 3.13 and later pushes around `__init__`. Tracebacks hide it.
const INIT_CHECK: &str = "__init__";

impl Evaluator for LoadedInterpreter {
    const LANGUAGE: Language = language::PYTHON;
    const IS_ENTRY_LINKED_BY_CALLER: bool = false;

    fn file(&self) -> FileId {
        self.interpreter.file
    }

    fn runtime_address(&self) -> u64 {
        self.runtime
    }

    fn role_in_file(&self, binary: &Binary, entry: StackEntry<ElfAddress>) -> StepRole {
        match self.interpreter.evaluates_at(binary, entry) {
            true => StepRole::Evaluation,
            false => StepRole::Interpreter,
        }
    }

    /// `-X perf` calls each evaluation through a trampoline.
    fn role_of_generated(&self, callee: StepRole) -> StepRole {
        if callee == StepRole::Evaluation { StepRole::Hidden } else { StepRole::Other }
    }

    fn frame(
        &self,
        code: &DecodedCode,
        instruction: u32,
        namer: &mut Namer<'_>,
    ) -> Option<FrameId> {
        function_frame(code, instruction, namer)
    }

    fn visibility(&self, frame: FrameId, namer: &mut Namer<'_>) -> Visibility {
        if namer.profile.frame(frame).unnamed.is_some() && self.interpreter.is_standalone {
            Visibility::Unnamed
        } else if namer.is_forwarding(frame, only_forwards_calls) {
            Visibility::Forwarding
        } else {
            Visibility::Always
        }
    }

    /// The frames are delegating generators.
    fn place_inner(
        &self,
        native: &NativeSteps<'_>,
        callees: &[Piece],
        frames: &[InterpretedFrame],
        profile: &Profile,
    ) -> InnerPlaces {
        let steps = callees.iter().take_while(|piece| piece.step().is_some()).enumerate();
        let shown = Vec::from_iter(steps.filter_map(|(place, piece)| match *piece {
            Piece::Native(at) if native.roles[at] != StepRole::Hidden => Some((place, at)),
            _ => None,
        }));
        let calls = Vec::from_iter(shown.iter().map(|&(_, at)| call(native, at, profile)));
        match place_delegating(&calls, frames.len()) {
            Some(places) => InnerPlaces::Before(places.iter().map(|&it| shown[it].0).collect()),
            // The calls that linked the frames may be among those that the marker stands for.
            None if shown.first().is_none_or(|&(_, at)| native.roles[at] == StepRole::Marker) => {
                InnerPlaces::Before(vec![0; frames.len()])
            }
            None => InnerPlaces::Unknown,
        }
    }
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

fn call(native: &NativeSteps<'_>, at: usize, profile: &Profile) -> Call {
    let frames = || native.frames[at].iter().map(|&id| profile.frame(id));
    let function_at = |at: usize| match native.process.locate(native.steps.get(at)?.entry()?) {
        Location::Binary { binary, entry, .. } => Some((binary, binary.sites.at(entry).function?)),
        _ => None,
    };
    // Optimization by profile splits a function's rare paths off, and a recursion may end in one.
    let function = || {
        let (binary, start) = function_at(at)?;
        let caller = function_at(at + 1).filter(|_| native.roles[at + 1] == StepRole::Interpreter);
        let whole = caller.and_then(|(_, caller)| binary.functions.range_at(caller));
        Some(whole.filter(|it| binary.functions.is_part_of(start, it)).map_or(start, |it| it.start))
    };
    match native.roles[at] {
        StepRole::Other | StepRole::Marker => Call::Foreign,
        _ if frames().any(|frame| frame.name.starts_with(THROW)) => Call::Throw,
        _ if frames().any(|frame| frame.unnamed.is_some()) => {
            function().map_or(Call::Interpreter, Call::Unnamed)
        }
        _ => Call::Interpreter,
    }
}
