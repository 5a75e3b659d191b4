//! The Java methods at each place of one JVM's code.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use profiler_common::Memory;
use profiler_common::runtime::{self, hotspot};

use super::compiled::{Compiled, Scope};
use super::layout::Jvm;
use super::method::Method;
use crate::address::StackEntry;
use crate::profile::{Frame, FrameKind};
use crate::runtime::function::{Calls, Detail};
use crate::sys::remote_memory::{RecentMemory, RemoteMemory};

/// About what an entry of one of the maps takes.
const ENTRY_BYTES: usize = 64;

/// By their place in [`Compiled::methods`].
type Methods = HashMap<u32, Method>;

pub struct JavaCode {
    detail: Detail,
    /// By compile id, each with the methods that have been read. None if it was gone too soon.
    compiled: HashMap<u32, Option<(Compiled, Methods)>>,
    /// By a frame's function, its detail and whether it is the leaf.
    places: HashMap<(u64, u64, bool), Calls>,
    /// About how much has been read. It never falls.
    pub bytes: usize,
}

/// The frame of a stub that shares its blob, and so the name that the kernel has read, with others.
pub fn shared_stub(frame: runtime::Frame) -> Option<Frame> {
    (hotspot::Detail::of(frame.detail) == hotspot::Detail::CallStub)
        .then(|| Frame::generated("call_stub"))
}

impl JavaCode {
    pub fn new(detail: Detail) -> Self {
        Self { detail, compiled: HashMap::default(), places: HashMap::default(), bytes: 0 }
    }

    /// Only reads `memory` the first time that it is asked about a place.
    pub fn calls(
        &mut self,
        jvm: &Jvm,
        memory: &mut RecentMemory,
        entry: StackEntry,
        frame: runtime::Frame,
    ) -> Calls {
        let place =
            (frame.function, frame.detail, matches!(entry, StackEntry::InstructionPointer(_)));
        if let Some(known) = self.places.get(&place) {
            return known.clone();
        }
        let calls = match hotspot::Detail::of(frame.detail) {
            hotspot::Detail::Interpreted { method, index } if self.detail.lines => {
                // Its class may have been unloaded since the sample.
                let method = Method::read(jvm, memory.now(), method, true)
                    .filter(|it| it.key == frame.function);
                method.map_or(Calls::Plain, |it| {
                    Calls::Found([Frame { line: it.line_at(index.into()), ..it.frame }].into())
                })
            }
            hotspot::Detail::Compiled { id, offset } => self
                .compiled(jvm, memory, (id, offset), entry, frame.function)
                .unwrap_or(Calls::Unproved),
            _ => return Calls::Plain,
        };
        self.bytes += ENTRY_BYTES + calls.bytes();
        self.places.entry(place).or_insert(calls).clone()
    }

    fn compiled(
        &mut self,
        jvm: &Jvm,
        memory: &mut RecentMemory,
        (id, offset): (u32, u32),
        entry: StackEntry,
        key: u64,
    ) -> Option<Calls> {
        let (uncached, memory) = (memory.uncached(), memory.now());
        let (blob, bytes_before) = (entry.address().0.wrapping_sub(offset.into()), self.bytes);
        let slot = self.compiled.entry(id).or_insert_with(|| {
            let compiled = Compiled::read(jvm, memory, blob)?;
            self.bytes += compiled.bytes();
            Some((compiled, HashMap::default()))
        });
        let (compiled, methods) = slot.as_mut()?;
        let offset = offset.wrapping_sub(compiled.code.start);
        let had_loops = compiled.has_loops();
        let scopes = match entry {
            StackEntry::ReturnAddress(_) => compiled.at_call(offset),
            _ if jvm.describes_all_code => compiled.at_instruction(offset),
            _ => compiled.around(memory, blob, offset),
        };
        // The kernel has named the method itself.
        let is_plain = scopes.as_ref().is_some_and(|it| it.len() == 1) && !self.detail.lines;
        let scopes = scopes.filter(|_| !is_plain);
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
            && !is_there(jvm, uncached, blob, id)
        {
            *slot = None;
            return None;
        }
        if is_plain {
            return Some(Calls::Plain);
        }
        let method_of = |scope: Scope| Some((methods.get(&scope.method)?, scope.index));
        let calls: Vec<_> = scopes?.into_iter().map(method_of).collect::<Option<_>>()?;
        (calls.first()?.0.key == key).then_some(())?;
        let calls = calls
            .into_iter()
            .map(|(it, index)| (it.frame.clone(), index.and_then(|index| it.line_at(index))));
        Some(self.detail.found(calls, FrameKind::InlinedJava))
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
