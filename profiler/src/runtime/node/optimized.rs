//! A copy of one piece of generated code, and of what says which functions it was compiled from.

use std::ops::Range;
use std::sync::Arc;

use profiler_common::runtime::Watch;
use profiler_common::runtime::v8::{self, BYTES_BEFORE, Layout};
use profiler_common::{Arch, Memory};

use super::arrays::{self, MAX_BYTES, bytes, element, length};
use super::frame_table::FrameTable;
use super::functions::{JsCall, JsFunction, JsFunctions};
use super::layout::{CodeLayout, V8};
use super::place::V8Place;
use super::positions::{self, Position};
use super::{safepoints, slow_paths};
use crate::address::StackEntry;
use crate::sys::remote_memory::CachedMemory;

/// Code is looked for as far back as the start of its page of the heap.
const PAGE_BYTES: u64 = 256 << 10;
const MAX_INLININGS: usize = 1024;
/// What a fingerprint takes in from its address on.
const BYTES_AFTER: u64 = size_of::<v8::Around>() as u64 - BYTES_BEFORE;
const CODE_ALIGNMENT: u64 = v8::code_alignment(Arch::HOST);
/// On x86-64, V8 14 overwrites the instructions of deoptimized code with `int3`, up to its exits.
const OVERWRITTEN: u8 = 0xcc;

pub struct Code {
    pub range: Range<u64>,
    /// The words before it, which point to the objects that describe it.
    header: [u64; 4],
    /// None for baseline code, and if it has none of the detail that is wanted.
    optimized: Option<Optimized>,
}

struct Optimized {
    /// No other code of its isolate ever has the same.
    id: u32,
    /// A copy, from [`BYTES_BEFORE`] the instructions to the end of the tables that follow them.
    bytes: Vec<u8>,
    /// The offsets at which the instructions call the deoptimizer. They are the last.
    exits: Range<u32>,
    safepoints: safepoints::Format,
    function: Arc<JsFunction>,
    has_calls: bool,
    origins: Origins,
}

/// What says which function each instruction is from.
enum Origins {
    Positions {
        table: positions::PositionTable,
        /// Where each call is, and its function. That is None if it has been freed.
        inlinings: Vec<(Position, Option<Arc<JsFunction>>)>,
    },
    /// Only calls are placed, by the frames that their deoptimization would make.
    Frames(FrameTable),
    /// The code has inlined calls, but does not say where.
    Unknown,
}

impl Code {
    pub fn at(
        v8: &V8,
        memory: &CachedMemory,
        address: u64,
        functions: &mut JsFunctions,
        with_lines: bool,
    ) -> Option<Self> {
        let (start, object) = code_before(&v8.walker, &v8.code, memory, address)?;
        let sizes: [u32; 2] = Layout::member(memory, object, v8.code.size)?;
        let [size, table_bytes] = sizes.map(|it| u64::from(it).min(MAX_BYTES));
        let range = Some(start..start + size).filter(|it| it.contains(&address))?;
        let flags = Layout::member(memory, object, v8.code.flags)?;
        let header = memory.read(start.wrapping_sub(32))?;
        let plain = Self { range, header, optimized: None };
        let Some(safepoints) = v8.code.safepoints(flags) else { return Some(plain) };
        let data = Layout::member(memory, object, v8.code.deoptimization)?;
        // Code that can never be deoptimized has no data, even if it has inlined calls.
        let calls = element(memory, data, v8.code.inlinings.into())?;
        let has_calls = length(memory, calls)? > 0;
        if !has_calls && !with_lines {
            return Some(plain);
        }
        let compiled = compiled_function(v8, memory, data)?;
        let table = bytes(memory, Layout::member(memory, object, v8.code.positions)?)?;
        let origins =
            match positions::PositionTable::new(table, v8.code.position_flag_bits, size as u32) {
                Some(table) => {
                    let inlinings = inlinings(v8, memory, data, functions)?;
                    Origins::Positions { table, inlinings }
                }
                None if !has_calls => return Some(plain),
                None => FrameTable::read(v8, memory, data, compiled, functions)
                    .map_or(Origins::Unknown, Origins::Frames),
            };
        let exits = element(memory, data, u64::from(v8.code.inlinings) + 1)? >> 32;
        let length = BYTES_BEFORE + size + table_bytes.max(BYTES_AFTER);
        let optimized = Optimized {
            id: optimization_id(v8, memory, data)?,
            bytes: memory.bytes(start.checked_sub(BYTES_BEFORE)?, length as usize)?,
            exits: exits.min(size) as u32..size as u32,
            safepoints,
            function: functions.get(v8, memory, compiled)?,
            has_calls,
            origins,
        };
        Some(Self { optimized: Some(optimized), ..plain })
    }

    /// Whether the code's address still has this very compilation.
    pub fn is_there(&self, v8: &V8, memory: &impl Memory) -> bool {
        match self.watch(v8) {
            Some(watch) => watch.read(memory) == Some(watch.id),
            None => memory.read(self.range.start.wrapping_sub(32)) == Some(self.header),
        }
    }

    /// For code with detail. The collector moves what the header points to, and another header may be the same.
    pub fn watch(&self, v8: &V8) -> Option<Watch> {
        Some(Watch {
            start: self.range.start - u64::from(v8.code.stream_header) + 8,
            offsets: [
                v8.code.deoptimization.wrapping_sub(1),
                arrays::integer_offset(v8.code.optimization_id),
            ],
            id: self.optimized.as_ref()?.id,
        })
    }

    /// About how much memory its detail takes.
    pub fn detail_bytes(&self) -> usize {
        self.optimized.as_ref().map_or(0, |code| code.bytes.len() + code.origins.bytes())
    }

    pub fn has_detail(&self) -> bool {
        self.optimized.is_some()
    }

    /// Whether this copy has the instructions that the kernel has seen at `place`.
    pub fn matches(&self, place: V8Place) -> bool {
        self.optimized.as_ref().is_some_and(|code| {
            let around = code.bytes.read(place.entry.address().0.wrapping_sub(self.range.start));
            around.is_some_and(|around| place.fingerprint.matches(code.function.id, &around))
        })
    }

    pub fn is_of_function(&self, place: V8Place) -> bool {
        self.optimized.as_ref().is_some_and(|code| code.function.key == place.key)
    }

    /// Whether the frame has been deoptimized. All exits look alike, so a fingerprint proves nothing there.
    pub fn is_exit(&self, place: V8Place) -> bool {
        let offset = place.entry.address().0.wrapping_sub(self.range.start);
        self.optimized.as_ref().is_some_and(|code| offset >= code.exits.start.into())
    }

    /// The function, then those inlined into it at `place`, each with a place in its script.
    pub fn calls(&self, v8: &V8, place: V8Place) -> Option<Vec<JsCall>> {
        let code = self.optimized.as_ref()?;
        let offset = place.entry.address().0.checked_sub(self.range.start)? as u32;
        let alone = || (!code.has_calls).then(|| vec![(code.function.clone(), None)]);
        code.calls(v8, place, offset).or_else(alone)
    }
}

impl Optimized {
    fn calls(&self, v8: &V8, place: V8Place, offset: u32) -> Option<Vec<JsCall>> {
        let is_interrupted = matches!(place.entry, StackEntry::InstructionPointer(_));
        let offset = match offset {
            _ if offset < self.exits.start => offset,
            // The exit before has called the deoptimizer.
            _ if is_interrupted || place.is_on_top => return None,
            _ => self.safepoints().find(|call| call.exit == offset)?.returns_to,
        };
        match &self.origins {
            Origins::Positions { table, inlinings } => {
                let instruction = offset.checked_sub((!is_interrupted).into())?;
                let mut position = self.position_at(v8, table, instruction)?;
                let (mut calls, mut callee) = (Vec::new(), usize::MAX);
                while let Some(index) = position.inlining() {
                    // A call is listed after the one that it is in, so this ends.
                    let (call, function) = inlinings.get(index).filter(|_| index < callee)?;
                    calls.push((function.clone()?, position.in_script()));
                    (position, callee) = (*call, index);
                }
                calls.push((self.function.clone(), position.in_script()));
                calls.reverse();
                Some(calls)
            }
            Origins::Frames(table) => {
                let exit = self.safepoints().find(|call| call.returns_to == offset)?.exit;
                let functions = table.functions(v8, exit)?;
                (functions.first()?.id == self.function.id)
                    .then(|| functions.into_iter().map(|function| (function, None)).collect())
            }
            Origins::Unknown => None,
        }
    }

    fn safepoints(&self) -> impl Iterator<Item = safepoints::Call> {
        let table = &self.bytes[BYTES_BEFORE as usize + self.exits.end as usize..];
        safepoints::calls(table, self.safepoints, self.exits.start)
    }

    fn position_at(
        &self,
        v8: &V8,
        table: &positions::PositionTable,
        offset: u32,
    ) -> Option<Position> {
        let code = &self.bytes[BYTES_BEFORE as usize..][..self.exits.start as usize];
        if Arch::HOST == Arch::X86_64 && code.first() == Some(&OVERWRITTEN) {
            // Only calls with an exit get here. All have an entry, but for Maglev's slow paths at the end.
            (offset < table.last).then_some(())?;
            Some(positions::entry_before(table.entries(), offset)?.1)
        } else if v8.code.follows_jumps {
            slow_paths::position_at(Arch::HOST, code, table.entries(), offset)
        } else {
            slow_paths::after_entry(Arch::HOST, code, table.entries(), offset)
        }
    }
}

impl Origins {
    fn bytes(&self) -> usize {
        match self {
            Self::Positions { table, inlinings } => table.bytes() + 8 * size_of_val(&**inlinings),
            Self::Frames(it) => it.bytes(),
            Self::Unknown => 0,
        }
    }
}

/// The last `Code` that starts at or before `address`, after where its instructions start.
fn code_before(
    heap: &Layout,
    code: &CodeLayout,
    memory: &impl Memory,
    address: u64,
) -> Option<(u64, u64)> {
    let starts = address - address % PAGE_BYTES..=address - address % CODE_ALIGNMENT;
    for start in starts.rev().step_by(CODE_ALIGNMENT as usize) {
        // No code reaches across memory that has been freed, as all is when the process has exited.
        if let Some(object) = code_at(heap, code, memory, start)? {
            return Some((start, object));
        }
    }
    None
}

/// The `Code` whose instructions are at `start`, if any. None if that cannot be read.
fn code_at(
    heap: &Layout,
    code: &CodeLayout,
    memory: &impl Memory,
    start: u64,
) -> Option<Option<u64>> {
    let stream = start.checked_sub(code.stream_header.into())?;
    let [map, object]: [u64; 2] = memory.read(stream)?;
    // Most instructions do not even look like two pointers.
    let is_code = [map, object].iter().all(|pointer| pointer & 0xffff_0000_0000_0007 == 1)
        && heap.type_of(memory, stream + 1) == Some(code.stream_type)
        && Layout::member(memory, object, code.start) == Some(start);
    Some(is_code.then_some(object))
}

fn optimization_id(v8: &V8, memory: &impl Memory, data: u64) -> Option<u32> {
    Some((element(memory, data, v8.code.optimization_id.into())? >> 32) as u32)
}

fn compiled_function(v8: &V8, memory: &impl Memory, data: u64) -> Option<u64> {
    let shared = element(memory, data, v8.code.shared.into())?;
    v8.code.wrapped_shared.map_or(Some(shared), |member| Layout::member(memory, shared, member))
}

fn inlinings(
    v8: &V8,
    memory: &CachedMemory,
    data: u64,
    functions: &mut JsFunctions,
) -> Option<Vec<(Position, Option<Arc<JsFunction>>)>> {
    let literals = element(memory, data, v8.code.literals.into())?;
    let table = bytes(memory, element(memory, data, v8.code.inlinings.into())?)?;
    let inlining = |entry: &[u8; 16]| {
        let shared = match u64::try_from(entry.read::<i32>(8)?) {
            Ok(index) => element(memory, literals, index)?,
            Err(_) => compiled_function(v8, memory, data)?,
        };
        Some((Position(entry.read(0)?), functions.get(v8, memory, shared)))
    };
    table.as_chunks().0.iter().take(MAX_INLININGS).map(inlining).collect()
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use bytemuck::Zeroable;

    use super::*;

    /// The memory of a process that has exited.
    #[derive(Default)]
    struct Gone {
        reads: Cell<u32>,
    }

    impl Memory for Gone {
        fn read_into(&self, _: u64, _: &mut [u8]) -> Option<()> {
            self.reads.update(|reads| reads + 1);
            None
        }
    }

    #[test]
    fn the_search_for_code_ends_at_memory_that_is_gone() {
        let (memory, code) = (Gone::default(), CodeLayout::default());
        assert_eq!(code_before(&Layout::zeroed(), &code, &memory, 2 * PAGE_BYTES - 1), None);
        assert_eq!(memory.reads.get(), 1);
    }
}
