//! A copy of what an `nmethod` says about the methods that it was compiled from.
//!
//! A compiled method has a *scope* for each call and each safepoint: a method and a place in its bytecode, and the
//! scope that this is inlined into. By default it says nothing about the code in between.

use std::ops::Range;

use profiler_common::{Arch, Memory};

use super::layout::{Jvm, Methods, Tables};
use super::stream::Stream;
use super::{frame_size, loops};
use crate::sys::remote_memory::CachedMemory;

const MAX_TABLE_BYTES: u64 = 4 << 20;
const MAX_INLINED_CALLS: usize = 256;

pub struct Compiled {
    /// How far the code is from the start of the `nmethod`, without the handlers at its end.
    pub code: Range<u32>,
    /// Empty until [`Self::read_instructions`].
    instructions: Vec<u8>,
    frame_bytes: u32,
    /// Where its array of `Method` pointers is.
    pub methods: u64,
    /// Offsets in the code, in order, each with the offset of its scope.
    addresses: Vec<(u32, u32)>,
    scopes: Vec<u8>,
    /// None until a leaf has needed them.
    loops: Option<Vec<Range<u32>>>,
    bias: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    /// The method's place in [`Compiled::methods`].
    pub method: u32,
    /// The offset in the method's bytecode. None if that is not known.
    pub index: Option<u32>,
}

impl Compiled {
    pub fn read(jvm: &Jvm, memory: &CachedMemory, blob: u64) -> Option<Self> {
        let place = |member| jvm.walker.place(memory, blob, member);
        let after =
            |base: u64, member| Some(base.wrapping_add(memory.field::<u32>(blob, member)?.into()));
        let (code, code_end) = (place(jvm.walker.blob_code)?, place(jvm.code_end)?);
        let (methods, addresses, scopes) = match jvm.tables {
            Tables::Within { methods, scopes, addresses, end } => {
                let addresses = after(blob, addresses)?;
                (after(blob, methods)?, addresses..after(blob, end)?, place(scopes)?..addresses)
            }
            Tables::Apart { ref methods, block, block_bytes, addresses, scopes } => {
                let methods = match *methods {
                    Methods::AfterCode { offset } => {
                        code_end.wrapping_add(memory.field::<u16>(blob, offset)?.into())
                    }
                    Methods::Apart { block, relocation_bytes } => {
                        after(memory.field(blob, block)?, relocation_bytes)?
                    }
                };
                let block = memory.field(blob, block)?;
                let scopes = after(block, scopes)?;
                (methods, after(block, addresses)?..scopes, scopes..after(block, block_bytes)?)
            }
        };
        let addresses = table(memory, addresses)?;
        let addresses = addresses.as_chunks::<16>().0.iter().map(|&entry| bytemuck::cast(entry));
        // Entries without a scope only mark the ends.
        let addresses = addresses
            .filter_map(|[offset, scope, ..]: [u32; 4]| (scope != 0).then_some((offset, scope)));
        Some(Self {
            code: code.wrapping_sub(blob) as u32..memory.field(blob, jvm.handlers)?,
            instructions: Vec::new(),
            frame_bytes: memory.field::<u32>(blob, jvm.walker.blob_frame_words)?.checked_mul(8)?,
            methods,
            addresses: addresses.collect(),
            scopes: table(memory, scopes)?,
            loops: None,
            bias: jvm.byte_bias,
        })
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&*self.addresses)
            + self.scopes.len()
            + self.instructions.len()
    }

    /// Does nothing after the first time.
    pub fn read_instructions(&mut self, memory: &CachedMemory, blob: u64) -> Option<()> {
        if self.instructions.is_empty() {
            let [start, end] =
                [self.code.start, self.code.end].map(|it| blob.wrapping_add(it.into()));
            self.instructions = table(memory, start..end)?;
        }
        Some(())
    }

    /// What the JVM has recorded, if a call that it has described returns to `offset`.
    pub fn frame_bytes_at_call(&self, offset: u32) -> Option<u32> {
        self.entry_at(offset).map(|_| self.frame_bytes)
    }

    /// What the instructions prove.
    pub fn frame_bytes_at(&self, offset: u32) -> Option<u32> {
        frame_size::at(&self.instructions, offset, self.frame_bytes, |it| {
            self.entry_at(it).is_some()
        })
    }

    /// The scopes of the call that returns to `offset`, the outermost first.
    pub fn at_call(&self, offset: u32) -> Option<Vec<Scope>> {
        self.scopes_at(self.entry_at(offset)?)
    }

    /// The scopes in code that is described throughout. An entry is at the end of its instructions.
    pub fn at_instruction(&self, offset: u32) -> Option<Vec<Scope>> {
        self.scopes_at(self.first_from(offset))
    }

    /// For other code: the scopes that all entries of its loop have in common, if a safepoint shows
    /// whose loop that is. The next entry, which is usually taken, may be of any method nearby.
    /// None if that proves no inlined method.
    pub fn around(&mut self, offset: u32) -> Option<Vec<Scope>> {
        // An instruction's loop has at least one of the two entries beside it.
        let next = self.first_from(offset);
        let is_inlined = |entry| self.scopes_at(entry).is_some_and(|scopes| scopes.len() > 1);
        (next.saturating_sub(1)..=next).any(is_inlined).then_some(())?;
        if self.loops.is_none() {
            let entries = self.addresses.iter().map(|&(offset, _)| offset);
            let is_inlined = |offset| is_inlined(self.first_from(offset));
            self.loops =
                Some(loops::with_safepoint(Arch::HOST, &self.instructions, entries, is_inlined));
        }
        let code = self.loops.iter().flatten().find(|code| code.contains(&offset))?;
        let mut scopes = self.in_common(self.first_from(code.start)..self.first_from(code.end))?;
        scopes.last_mut()?.index = None;
        Some(scopes)
    }

    fn entry_at(&self, offset: u32) -> Option<usize> {
        self.addresses.binary_search_by_key(&offset, |&(offset, _)| offset).ok()
    }

    fn first_from(&self, offset: u32) -> usize {
        self.addresses.partition_point(|&(at, _)| at < offset)
    }

    fn in_common(&self, mut entries: Range<usize>) -> Option<Vec<Scope>> {
        let first = self.scopes_at(entries.next()?)?;
        entries.try_fold(first, |mut common, entry| {
            if common.len() > 1 {
                let other = self.scopes_at(entry)?;
                let equal =
                    common.iter().zip(&other).take_while(|(one, other)| one == other).count();
                let method = |scopes: &[Scope]| scopes.get(equal).map(|scope| scope.method);
                common.truncate(equal + usize::from(method(&common) == method(&other)));
            }
            Some(common)
        })
    }

    fn scopes_at(&self, entry: usize) -> Option<Vec<Scope>> {
        let (mut offset, mut scopes) = (self.addresses.get(entry)?.1, Vec::new());
        while offset != 0 && scopes.len() < MAX_INLINED_CALLS {
            let mut stream = Stream { bytes: self.scopes.get(offset as usize..)?, bias: self.bias };
            offset = stream.number()?;
            // Both count from one.
            let (method, index) = (stream.number()?.checked_sub(1)?, stream.number()?);
            scopes.push(Scope { method, index: Some(index.saturating_sub(1)) });
        }
        scopes.reverse();
        (offset == 0).then_some(scopes)
    }
}

fn table(memory: &CachedMemory, range: Range<u64>) -> Option<Vec<u8>> {
    let length = range.end.checked_sub(range.start).filter(|&length| length <= MAX_TABLE_BYTES)?;
    memory.bytes(range.start, length as usize)
}
