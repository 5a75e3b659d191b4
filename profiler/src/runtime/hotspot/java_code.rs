//! The Java methods at each place of one JVM's code, and the size of the frame there.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use profiler_common::Memory;
use profiler_common::runtime::hotspot;

use super::compiled::{Compiled, Scope};
use super::layout::Jvm;
use super::method::{self, Method};
use super::stubs::Stubs;
use crate::address::StackEntry;
use crate::profile::Frame;
use crate::runtime::compiled_code::{CodeCache, SampledFrame};
use crate::runtime::inlining::Calls;
use crate::runtime::options::FrameOptions;
use crate::sys::remote_memory::{CachedMemory, RecentMemory, RemoteMemory};

/// About what an entry of one of the maps takes.
const ENTRY_BYTES: usize = 64;

pub struct JavaCode {
    options: FrameOptions,
    /// By compile id. None if the code was gone too soon.
    nmethods: HashMap<u32, Option<Nmethod>>,
    stubs: Stubs,
    calls: HashMap<JavaPlace, Calls>,
    frame_words: HashMap<JavaPlace, Option<u16>>,
    bytes: usize,
}

/// A frame as the kernel has found it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct JavaPlace {
    address: u64,
    is_leaf: bool,
    function: u64,
    detail: u64,
}

/// What has been read of one compiled method.
struct Nmethod {
    compiled: Compiled,
    /// The methods that have been read, by their place in [`Compiled::methods`].
    methods: HashMap<u32, Method>,
    /// None until a call without a scope has needed it.
    makes_no_call: Option<bool>,
    /// How much `methods` and `makes_no_call` take.
    method_bytes: usize,
}

/// Where a compiled frame is.
#[derive(Clone, Copy)]
struct InCode {
    blob: u64,
    /// The distance from the first instruction.
    offset: u32,
}

impl JavaPlace {
    pub fn of(SampledFrame { entry, frame, .. }: SampledFrame<'_>) -> Self {
        let is_leaf = matches!(entry, StackEntry::InstructionPointer(_));
        Self { address: entry.address().0, is_leaf, function: frame.function, detail: frame.detail }
    }

    /// What tells the kernel that the frame has that size here. None unless the frame is compiled.
    pub fn frame_size(self, words: u16) -> Option<hotspot::FrameSize> {
        let hotspot::Detail::Compiled { id, .. } = hotspot::Detail::of(self.detail) else {
            return None;
        };
        Some(hotspot::FrameSize::new(self.address, id, words))
    }
}

impl CodeCache for JavaCode {
    fn new(options: FrameOptions) -> Self {
        Self {
            options,
            nmethods: HashMap::default(),
            stubs: Stubs::default(),
            calls: HashMap::default(),
            frame_words: HashMap::default(),
            bytes: 0,
        }
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}

impl JavaCode {
    /// Only reads `memory` the first time that it is asked about a place.
    pub fn calls(&mut self, jvm: &Jvm, memory: &mut RecentMemory, place: JavaPlace) -> Calls {
        if let Some(known) = self.calls.get(&place) {
            return known.clone();
        }
        let options = self.options;
        let calls = match hotspot::Detail::of(place.detail) {
            hotspot::Detail::Interpreted { method, index } if options.lines => {
                // The method's class may have been unloaded since the sample.
                let method = Method::read(jvm, memory.now(), method, true)
                    .filter(|it| it.key == place.function);
                method.map_or(Calls::Plain, |it| {
                    Calls::Found([Frame { line: it.line_at(index.into()), ..it.frame }].into())
                })
            }
            hotspot::Detail::Compiled { .. } if options.needs_compiled_code() => self
                .read(jvm, memory, place, |it, memory, at| {
                    it.calls(jvm, memory, at, place, options)
                })
                .unwrap_or(Calls::Unproved),
            hotspot::Detail::Stub => {
                let (before, address) =
                    (self.stubs.bytes(), place.address - u64::from(!place.is_leaf));
                let stub =
                    jvm.stub_list.and_then(|list| self.stubs.at(memory.now(), list, address));
                self.bytes += self.stubs.bytes().saturating_sub(before);
                stub.map_or(Calls::Plain, |stub| Calls::Found([stub].into()))
            }
            _ => return Calls::Plain,
        };
        self.bytes += ENTRY_BYTES + calls.bytes();
        self.calls.entry(place).or_insert(calls).clone()
    }

    /// The true size of a compiled frame. None if the code is gone, or proves none.
    pub fn frame_words(
        &mut self,
        jvm: &Jvm,
        memory: &mut RecentMemory,
        place: JavaPlace,
    ) -> Option<u16> {
        if let Some(&known) = self.frame_words.get(&place) {
            return known;
        }
        let bytes = self.read(jvm, memory, place, |Nmethod { compiled, .. }, memory, at| {
            compiled.frame_bytes_at_call(at.offset).filter(|_| !place.is_leaf).or_else(|| {
                compiled.read_instructions(memory, at.blob)?;
                compiled.frame_bytes_at(at.offset)
            })
        });
        self.bytes += ENTRY_BYTES;
        *self.frame_words.entry(place).or_insert(bytes.and_then(|it| (it / 8).try_into().ok()))
    }

    /// None also if `read` has needed more of the code, and that is no longer there.
    fn read<T>(
        &mut self,
        jvm: &Jvm,
        memory: &mut RecentMemory,
        place: JavaPlace,
        read: impl FnOnce(&mut Nmethod, &CachedMemory, InCode) -> Option<T>,
    ) -> Option<T> {
        let hotspot::Detail::Compiled { id, offset, .. } = hotspot::Detail::of(place.detail) else {
            return None;
        };
        let (uncached, memory) = (memory.uncached(), memory.now());
        let blob = place.address.wrapping_sub(offset.into());
        let before = self.nmethods.get(&id).and_then(Option::as_ref).map_or(0, Nmethod::bytes);
        let slot = self.nmethods.entry(id).or_insert_with(|| {
            let compiled = Compiled::read(jvm, memory, blob)?;
            Some(Nmethod {
                compiled,
                methods: HashMap::default(),
                makes_no_call: None,
                method_bytes: 0,
            })
        });
        let nmethod = slot.as_mut()?;
        let offset = offset.wrapping_sub(nmethod.compiled.code.start);
        let result = read(nmethod, memory, InCode { blob, offset });
        let added = nmethod.bytes() - before;
        self.bytes += added;
        // While the code is there, so are its tables and the classes of its methods.
        if added > 0 && !is_there(jvm, uncached, blob, id) {
            *slot = None;
            return None;
        }
        result
    }
}

impl Nmethod {
    fn bytes(&self) -> usize {
        self.compiled.bytes() + self.method_bytes
    }

    fn calls(
        &mut self,
        jvm: &Jvm,
        memory: &CachedMemory,
        at: InCode,
        place: JavaPlace,
        options: FrameOptions,
    ) -> Option<Calls> {
        let scopes = if !place.is_leaf {
            self.compiled.at_call(at.offset)
        } else if jvm.describes_all_code {
            self.compiled.at_instruction(at.offset)
        } else {
            self.compiled.read_instructions(memory, at.blob)?;
            self.compiled.around(at.offset)
        };
        let Some(scopes) = scopes else {
            // A call that cannot reach a safepoint has no scope, such as one to copy an array.
            return (place.is_leaf || self.makes_no_call(jvm, memory, at.blob)?)
                .then_some(Calls::Plain);
        };
        // The kernel has named the method itself.
        if scopes.len() == 1 && !options.lines {
            return Some(Calls::Plain);
        }
        for scope in &scopes {
            if let Entry::Vacant(vacant) = self.methods.entry(scope.method) {
                let slot = self.compiled.methods.wrapping_add(8 * u64::from(scope.method));
                let method = Method::read(jvm, memory, memory.read(slot)?, options.lines)?;
                self.method_bytes += vacant.insert(method).bytes();
            }
        }
        let method_of = |scope: Scope| Some((self.methods.get(&scope.method)?, scope.index));
        let calls: Vec<_> = scopes.into_iter().map(method_of).collect::<Option<_>>()?;
        (calls.first()?.0.key == place.function).then_some(())?;
        let calls = calls
            .into_iter()
            .map(|(it, index)| (it.frame.clone(), index.and_then(|index| it.line_at(index))));
        Some(Calls::found(calls, options))
    }

    fn makes_no_call(&mut self, jvm: &Jvm, memory: &CachedMemory, blob: u64) -> Option<bool> {
        if self.makes_no_call.is_none() {
            let method = memory.field(blob, jvm.walker.nmethod_method)?;
            self.makes_no_call = Some(method::makes_no_call(jvm, memory, method)?);
            self.method_bytes += size_of::<bool>();
        }
        self.makes_no_call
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
