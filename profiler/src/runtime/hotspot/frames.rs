//! The Java methods of each frame.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::Memory;
use profiler_common::runtime::{self, hotspot};

use super::compiled::{Compiled, Scope};
use super::layout::Jvm;
use super::method::{Method, frame_of};
use crate::address::StackEntry;
use crate::profile::{Frame, FrameKind, Profile};
use crate::runtime::code_objects::CodeObjects;
use crate::runtime::function::{CodeGone, Detail, Detailed, Named, PlainFrames};
use crate::sys::remote_memory::{CachedMemory, RecentMemory, RemoteMemory};

/// Of what has been read, over all processes. Past it, all is read anew.
const MAX_CACHED_BYTES: usize = 32 << 20;
/// About what an entry of one of the maps takes.
const ENTRY_BYTES: usize = 64;

#[derive(Default)]
pub struct JavaFrames {
    detail: Detail,
    plain: PlainFrames,
    /// By the address of the `Jvm`, which is held so that no other gets it.
    processes: HashMap<usize, JavaProcess>,
    /// Of this batch alone, so that all that is read is from after the samples.
    memory: RecentMemory,
}

/// By their place in [`Compiled::methods`].
type Methods = HashMap<u32, Method>;

struct JavaProcess {
    pid: u32,
    jvm: Arc<Jvm>,
    detail: Detail,
    /// By compile id, each with the methods that have been read. None if it was gone too soon.
    compiled: HashMap<u32, Option<(Compiled, Methods)>>,
    /// By a frame's function, its detail and whether it is the leaf.
    frames: HashMap<(u64, u64, bool), Detailed>,
    bytes: usize,
}

impl JavaFrames {
    pub fn new(detail: Detail) -> Self {
        Self { detail, ..Self::default() }
    }

    /// None for a native frame.
    pub fn of(
        &mut self,
        (pid, jvm): (u32, &Arc<Jvm>),
        (entry, frame): (StackEntry, runtime::Frame),
        code_objects: &CodeObjects,
        profile: &mut Profile,
    ) -> Option<Named> {
        let key = Some(frame.function).filter(|&key| key != 0)?;
        let process =
            self.processes.entry(Arc::as_ptr(jvm).addr()).or_insert_with(|| JavaProcess {
                pid,
                jvm: jvm.clone(),
                detail: self.detail,
                compiled: HashMap::default(),
                frames: HashMap::default(),
                bytes: 0,
            });
        let detailed = process.detailed(&mut self.memory, entry, frame, profile);
        Named::detailed(detailed, || self.plain.get((key, code_objects), frame_of, profile))
    }

    pub fn end_batch(&mut self) {
        let is_full = self.processes.values().map(|it| it.bytes).sum::<usize>() > MAX_CACHED_BYTES;
        self.processes.retain(|_, process| !is_full && Arc::strong_count(&process.jvm) > 1);
        self.memory.clear();
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.detail);
    }
}

impl JavaProcess {
    fn detailed(
        &mut self,
        memory: &mut RecentMemory,
        entry: StackEntry,
        frame: runtime::Frame,
        profile: &mut Profile,
    ) -> Detailed {
        let place =
            (frame.function, frame.detail, matches!(entry, StackEntry::InstructionPointer(_)));
        if let Some(known) = self.frames.get(&place) {
            return known.clone();
        }
        let frames = match hotspot::Detail::of(frame.detail) {
            _ if self.bytes > MAX_CACHED_BYTES => return Ok(None),
            hotspot::Detail::CallStub => {
                Ok(Some([profile.intern(Frame::generated("call_stub"))].into()))
            }
            hotspot::Detail::Interpreted { method, index } if self.detail.lines => {
                // Its class may have been unloaded since the sample.
                let method = Method::read(&self.jvm, memory.of(self.pid), method, true)
                    .filter(|it| it.key == frame.function);
                Ok(method.map(|it| {
                    [profile.intern(Frame { line: it.line_at(index.into()), ..it.frame })].into()
                }))
            }
            hotspot::Detail::Compiled { id, offset } if self.detail.is_wanted() => {
                self.compiled(memory.of(self.pid), (id, offset), entry, frame.function, profile)
            }
            _ => return Ok(None),
        };
        self.bytes += ENTRY_BYTES;
        self.frames.entry(place).or_insert(frames).clone()
    }

    fn compiled(
        &mut self,
        memory: &CachedMemory,
        (id, offset): (u32, u32),
        entry: StackEntry,
        key: u64,
        profile: &mut Profile,
    ) -> Detailed {
        let jvm = &*self.jvm;
        let (blob, bytes_before) = (entry.address().0.wrapping_sub(offset.into()), self.bytes);
        let slot = self.compiled.entry(id).or_insert_with(|| {
            let compiled = Compiled::read(jvm, memory, blob)?;
            self.bytes += compiled.bytes();
            Some((compiled, HashMap::default()))
        });
        let (compiled, methods) = slot.as_mut().ok_or(CodeGone)?;
        let offset = offset.wrapping_sub(compiled.code.start);
        let had_loops = compiled.has_loops();
        let scopes = match entry {
            StackEntry::ReturnAddress(_) => compiled.at_call(offset),
            _ if jvm.describes_all_code => compiled.at_instruction(offset),
            _ => compiled.around(memory, blob, offset),
        };
        // The kernel has named the method itself.
        let scopes = scopes.filter(|scopes| scopes.len() > 1 || self.detail.lines);
        for scope in scopes.iter().flatten() {
            if let Entry::Vacant(vacant) = methods.entry(scope.method)
                && let Some(address) =
                    memory.read(compiled.methods.wrapping_add(8 * u64::from(scope.method)))
                && let Some(method) = Method::read(jvm, memory, address, self.detail.lines)
            {
                self.bytes += vacant.insert(method).bytes();
            }
        }
        // While it is there, so are its tables and the classes of its methods.
        if (self.bytes > bytes_before || compiled.has_loops() != had_loops)
            && !is_there(jvm, RemoteMemory { tid: self.pid }, blob, id)
        {
            *slot = None;
            return Err(CodeGone);
        }
        let method_of = |scope: Scope| Some((methods.get(&scope.method)?, scope.index));
        let calls = scopes.and_then(|it| it.into_iter().map(method_of).collect::<Option<Vec<_>>>());
        Ok(calls.filter(|it| it.first().is_some_and(|it| it.0.key == key)).map(|calls| {
            let calls = calls
                .into_iter()
                .map(|(it, index)| (it.frame.clone(), index.and_then(|index| it.line_at(index))));
            self.detail.frames(calls, FrameKind::InlinedJava, profile)
        }))
    }
}

/// A freed block keeps its id, and later code may make it look used. So this only suits code that
/// was there a moment ago, and whose own method is checked too.
fn is_there(jvm: &Jvm, memory: RemoteMemory, blob: u64, id: u32) -> bool {
    let (layout, header) = (&jvm.walker, u64::from(jvm.walker.block_bytes));
    let block = memory
        .bytes(blob.wrapping_sub(header), header as usize + usize::from(layout.nmethod_bytes));
    block.is_some_and(|block| {
        block.field(0, layout.block_is_used) == Some(1_u8)
            && block.field(header, layout.nmethod_method).is_some_and(|method: u64| method != 0)
            && block.field(header, layout.nmethod_id) == Some(id)
    })
}
