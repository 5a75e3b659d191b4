//! Node behind the runtime interface.

use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::Walker;
use profiler_common::runtime::Reply;
use smallvec::smallvec;

use super::built_ins::V8BuiltIns;
use super::functions::{JsCall, frame_of};
use super::isolate::IsolateCode;
use super::layout::{self, SUPPORTED, V8};
use super::place::V8Place;
use super::scripts::{Scripts, SharedScripts};
use super::steps::{V8Step, v8_steps};
use crate::binary::{Binary, BuiltIns, Elf};
use crate::process::{CodeMapping, Snapshot};
use crate::profile::{Frame, FrameId};
use crate::runtime::code_objects::DecodedCode;
use crate::runtime::compiled_code::{CodeCache, CompiledCode, SampledFrame};
use crate::runtime::found::FoundRuntime;
use crate::runtime::inlining::Calls;
use crate::runtime::interface::{Build, Instance, Runtime, may_hold_compiler};
use crate::runtime::naming::{Namer, Replacement, SampledStack};
use crate::runtime::options::FrameOptions;

pub struct Node;

impl Runtime for Node {
    fn name(&self) -> &'static str {
        "Node"
    }

    fn walker(&self) -> Option<Walker> {
        Some(Walker::V8)
    }

    fn programs(&self) -> &'static [&'static str] {
        &["node"]
    }

    fn examine(&self, code: &CodeMapping<'_>) -> Option<Arc<dyn Build>> {
        may_hold_compiler(&code.binary.elf).then_some(())?;
        let constants = layout::Constants::of(&code.binary.elf);
        let version @ (major, minor) = constants.version()?;
        let shown = format!("with V8 {major}.{minor}");
        let found = FoundRuntime::new(self.name(), Some(shown), code.file)
            .unable_to_read("suspended awaits and callbacks");
        Some(match constants.v8(code.file.id, version) {
            Some(v8) => Arc::new(NodeBuild { found, v8, scripts: SharedScripts::default() }),
            None => Arc::new(found.needing(SUPPORTED)),
        })
    }

    fn built_ins(&self, elf: &Arc<Elf>) -> Option<Box<dyn BuiltIns>> {
        Some(Box::new(V8BuiltIns::of(elf)?))
    }
}

/// V8's layout has no addresses, so one value serves every process that maps the file.
struct NodeBuild {
    found: FoundRuntime,
    v8: V8,
    scripts: SharedScripts,
}

struct NodeProcess {
    build: Arc<NodeBuild>,
    scripts: Scripts,
}

impl Build for NodeBuild {
    fn detect(self: Arc<Self>, _: &Snapshot, _: &CodeMapping<'_>) -> Option<Arc<dyn Instance>> {
        Some(Arc::new(NodeProcess { scripts: Scripts::new(self.scripts.clone()), build: self }))
    }
}

impl Instance for NodeProcess {
    fn describe(&self, _: &Binary) -> FoundRuntime {
        self.build.found.clone()
    }

    fn layout(&self) -> Option<Box<[u8]>> {
        Some(bytemuck::bytes_of(&self.build.v8.walker).into())
    }

    fn replace(&self, stack: SampledStack<'_>, namer: &mut Namer<'_>) -> Vec<Option<Replacement>> {
        let name = |step: Option<V8Step>| match step? {
            V8Step::Generated(frame) => Some(namer.profile.intern(frame).into()),
            V8Step::Function { entry, frame, caller_on_entry, has_callee, keeps_native } => {
                let at = SampledFrame { caller_on_entry, ..stack.frame(entry, frame) };
                let calls = match namer.options.needs_compiled_code() {
                    true => self.calls(at, namer.compiled),
                    false => Calls::Plain,
                };
                let frames = match &calls {
                    Calls::Found(calls) => (calls.iter().enumerate())
                        .map(|(depth, (function, character))| {
                            let running = Running { character: *character, is_inlined: depth > 0 };
                            self.frame(at, &function.names, running, namer)
                        })
                        .collect(),
                    Calls::Plain | Calls::Unproved => {
                        let function = namer.code_objects.get(frame.function)?;
                        smallvec![self.frame(at, &function, Running::default(), namer)]
                    }
                };
                let marker = namer.gap(&calls, has_callee);
                Some(Replacement { frames, marker, keeps_native, ..Replacement::default() })
            }
        };
        let (steps, walked) = (stack.user.steps(), stack.walked_frames());
        v8_steps(&self.build.v8, stack.process, steps, &walked, stack.caller_on_entry())
            .map(name)
            .collect()
    }

    fn read_ahead(&self, at: SampledFrame<'_>, compiled: &CompiledCode) -> Option<Reply> {
        let place = V8Place::of(at).ok()?;
        let (watch, calls) = compiled.read(at, |isolates: &mut Isolates, memory| {
            isolates.with(at.tid, |code| {
                Some((
                    code.read_reported(&self.build.v8, memory, place, at.time),
                    code.known(place, at.time),
                ))
            })
        })?;
        if let Some(Calls::Found(calls)) = calls {
            // A script may be freed as soon as its code is.
            calls.iter().for_each(|(function, _)| {
                drop(self.scripts.get(&self.build.v8, at, &function.names))
            });
        }
        watch.map(Reply::Watch)
    }
}

/// What tells the frames of one function apart.
#[derive(Clone, Copy, Default)]
struct Running {
    character: Option<u32>,
    is_inlined: bool,
}

impl NodeProcess {
    fn frame(
        &self,
        at: SampledFrame<'_>,
        function: &DecodedCode,
        running: Running,
        namer: &mut Namer<'_>,
    ) -> FrameId {
        let script = self.scripts.prepared(&self.build.v8, at, function);
        let note =
            script.as_ref().map_or_else(|why| why.note(&function.file), |it| it.note().cloned());
        if let Some(note) = note.filter(|note| !namer.profile.notes.has(note)) {
            namer.profile.add_note(note);
        }
        let (script, has_lines) = (script.ok(), namer.options.lines);
        let character = running.character.filter(|_| has_lines);
        let digest = function.digest ^ script.as_ref().map_or(0, |script| script.digest);
        // A character has 30 bits.
        let variant = character.map_or(0, |it| it + 1) << 1 | u32::from(running.is_inlined);
        namer.cached(digest, variant, || {
            let frame = script.and_then(|script| script.frame(function, character));
            let frame = Frame {
                is_inlined: running.is_inlined,
                ..frame.unwrap_or_else(|| frame_of(function))
            };
            if has_lines { frame } else { frame.without_lines() }
        })
    }

    fn calls(&self, at: SampledFrame<'_>, compiled: &CompiledCode) -> Calls<JsCall> {
        let place = match V8Place::of(at) {
            Ok(place) => place,
            Err(calls) => return calls,
        };
        let calls = compiled.ask(at, |isolates: &mut Isolates, memory| {
            isolates
                .with(at.tid, |code| code.calls(&self.build.v8, memory, place, at.time))
                .proved()
        });
        calls.unwrap_or(Calls::Unproved)
    }
}

/// One process's code, by thread. A worker's isolate may get the addresses and the ids of one that has exited.
struct Isolates {
    options: FrameOptions,
    by_thread: HashMap<u32, IsolateCode>,
    bytes: usize,
}

impl CodeCache for Isolates {
    fn new(options: FrameOptions) -> Self {
        Self { options, by_thread: HashMap::default(), bytes: 0 }
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Isolates {
    fn with<T>(&mut self, tid: u32, read: impl FnOnce(&mut IsolateCode) -> T) -> T {
        let code = self.by_thread.entry(tid).or_insert_with(|| IsolateCode::new(self.options, tid));
        let before = code.bytes;
        let found = read(code);
        self.bytes += code.bytes - before;
        found
    }
}
