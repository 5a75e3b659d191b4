//! A copy of one piece of generated code, and of what says which functions it was compiled from.

use std::ops::Range;
use std::sync::Arc;

use profiler_common::Memory;
use profiler_common::runtime::v8::{self, BYTES_BEFORE, CODE_ALIGNMENT, Layout};

use super::functions::{Function, Functions};
use super::layout::{CodeLayout, V8};
use super::positions::{self, Position};
use super::{safepoints, slow_paths};
use crate::address::StackEntry;
use crate::sys::remote_memory::CachedMemory;

/// Code is looked for as far back as the start of its page of the heap.
const PAGE_BYTES: u64 = 256 << 10;
const MAX_BYTES: u64 = 1 << 20;
const MAX_INLININGS: usize = 1024;
/// What a fingerprint takes in from its address on.
const BYTES_AFTER: u64 = size_of::<v8::Around>() as u64 - BYTES_BEFORE;
const WEAK_TAG: u64 = 2;
/// V8 14 overwrites the instructions of deoptimized code with `int3`, up to its exits.
const OVERWRITTEN: u8 = 0xcc;

pub struct Code {
    pub range: Range<u64>,
    /// The words before it, which point to the objects that describe it.
    header: [u64; 4],
    /// None for baseline code, and if it has none of the detail that is wanted.
    optimized: Option<Optimized>,
    /// Before V8 14, Maglev does not record where it has inlined calls.
    pub hides_calls: bool,
}

struct Optimized {
    /// No other code of its isolate ever has the same.
    id: u32,
    /// From [`BYTES_BEFORE`] the instructions to the end of the tables that follow them.
    bytes: Vec<u8>,
    /// The offsets at which the instructions call the deoptimizer. They are the last.
    exits: Range<u32>,
    safepoints: safepoints::Format,
    function: Arc<Function>,
    positions: positions::Table,
    /// See [`CodeLayout::follows_jumps`].
    follows_jumps: bool,
    /// Where each call is, and its function. That is None if it is built in, or has been freed.
    inlinings: Vec<(Position, Option<Arc<Function>>)>,
}

/// An address in the code of a function, as the kernel has seen it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub entry: StackEntry,
    /// It is from the top of the stack, where a frameless leaf has its caller.
    pub is_on_top: bool,
    /// That of the function's names, which other functions may share.
    pub key: u64,
    /// See [`v8::fingerprint`].
    pub fingerprint: u32,
}

impl Code {
    pub fn at(
        v8: &V8,
        memory: &CachedMemory,
        address: u64,
        functions: &mut Functions,
        with_lines: bool,
    ) -> Option<Self> {
        let (start, object) = code_before((&v8.walker, &v8.code), memory, address)?;
        let sizes: [u32; 2] = Layout::member(memory, object, v8.code.size)?;
        let [size, table_bytes] = sizes.map(|it| u64::from(it).min(MAX_BYTES));
        let range = Some(start..start + size).filter(|it| it.contains(&address))?;
        let mut hides_calls = false;
        let flags = Layout::member(memory, object, v8.code.flags)?;
        let optimized = v8.code.safepoints(flags).and_then(|safepoints| {
            let data = Layout::member(memory, object, v8.code.deoptimization)?;
            let calls = element(memory, data, v8.code.inlinings.into())?;
            let has_calls = length(memory, calls)? > 0;
            (has_calls || with_lines).then_some(())?;
            let table = bytes(memory, Layout::member(memory, object, v8.code.positions)?)?;
            hides_calls = has_calls && table.is_empty();
            let positions = positions::Table::new(table, v8.code.position_flag_bits, size as u32)?;
            let exits = element(memory, data, u64::from(v8.code.inlinings) + 1)? >> 32;
            let length = BYTES_BEFORE + size + table_bytes.max(BYTES_AFTER);
            Some(Optimized {
                id: optimization_id(v8, memory, data)?,
                bytes: memory.bytes(start.checked_sub(BYTES_BEFORE)?, length as usize)?,
                exits: exits.min(size) as u32..size as u32,
                safepoints,
                function: functions.get(v8, memory, compiled_function(v8, memory, data)?)?,
                positions,
                follows_jumps: v8.code.follows_jumps,
                inlinings: inlinings(v8, memory, (data, calls), functions)?,
            })
        });
        Some(Self { range, header: memory.read(start.wrapping_sub(32))?, optimized, hides_calls })
    }

    /// Whether other code has taken its place. A process that has exited has replaced nothing.
    pub fn is_replaced(&self, memory: &impl Memory) -> bool {
        memory
            .read(self.range.start.wrapping_sub(32))
            .is_some_and(|now: [u64; 4]| now != self.header)
    }

    /// About how much memory its detail takes.
    pub fn detail_bytes(&self) -> usize {
        self.optimized.as_ref().map_or(0, |code| {
            code.bytes.len() + code.positions.bytes() + 8 * size_of_val(&*code.inlinings)
        })
    }

    pub fn has_detail(&self) -> bool {
        self.optimized.is_some()
    }

    /// Whether it could be the code that was sampled. Only code with detail can tell that it is not.
    pub fn may_have(&self, place: Place) -> bool {
        let address = place.entry.address().0;
        let is_same = |code: &Optimized| {
            let around = code.bytes.read(address - self.range.start);
            let own = around.map(|around| v8::fingerprint(code.function.id, &around));
            code.function.names.key == place.key
                && (own == Some(place.fingerprint) || self.is_exit(place))
        };
        self.range.contains(&address) && self.optimized.as_ref().is_none_or(is_same)
    }

    /// Whether the frame has been deoptimized. All exits look alike, so a fingerprint proves nothing there.
    pub fn is_exit(&self, place: Place) -> bool {
        let offset = place.entry.address().0.wrapping_sub(self.range.start);
        self.optimized.as_ref().is_some_and(|code| offset >= code.exits.start.into())
    }

    /// Whether its address still has this very compilation. The header of another may be the same.
    pub fn has_same_id(&self, v8: &V8, memory: &impl Memory) -> bool {
        let object = code_at((&v8.walker, &v8.code), memory, self.range.start).flatten();
        let data = object.and_then(|it| Layout::member(memory, it, v8.code.deoptimization));
        let id = data.and_then(|data| optimization_id(v8, memory, data));
        self.optimized.as_ref().is_some_and(|code| id == Some(code.id))
    }

    /// The function, then those inlined into it at `place`, each with a place in its script.
    pub fn calls(&self, place: Place) -> Option<Vec<(&Function, Option<u32>)>> {
        let code = self.optimized.as_ref()?;
        let offset = place.entry.address().0.checked_sub(self.range.start)? as u32;
        let instruction = match place.entry {
            StackEntry::InstructionPointer(_) => {
                Some(offset).filter(|&it| it < code.exits.start)?
            }
            StackEntry::ReturnAddress(_) if offset < code.exits.start => offset.checked_sub(1)?,
            // The exit before has called the deoptimizer.
            StackEntry::ReturnAddress(_) if place.is_on_top => return None,
            StackEntry::ReturnAddress(_) => code.call_of(offset)?.checked_sub(1)?,
        };
        let (mut position, mut calls) = (code.position_at(instruction)?, Vec::new());
        let mut callee = usize::MAX;
        while let Some(index) = position.inlining() {
            // A call is listed after the one that it is in, so this ends.
            let (call, function) = code.inlinings.get(index).filter(|_| index < callee)?;
            match function {
                Some(function) => calls.push((&**function, position.in_script())),
                None => calls.clear(),
            }
            (position, callee) = (*call, index);
        }
        calls.push((&code.function, position.in_script()));
        calls.reverse();
        Some(calls)
    }
}

impl Optimized {
    /// Up to the exits.
    fn instructions(&self) -> &[u8] {
        &self.bytes[BYTES_BEFORE as usize..][..self.exits.start as usize]
    }

    /// Where the call returns to whose frame is sent to that exit.
    fn call_of(&self, exit: u32) -> Option<u32> {
        let table = &self.bytes[BYTES_BEFORE as usize + self.exits.end as usize..];
        let mut calls = safepoints::calls(table, self.safepoints, self.exits.start);
        Some(calls.find(|call| call.exit == exit)?.returns_to)
    }

    fn position_at(&self, offset: u32) -> Option<Position> {
        let (code, recorded) = (self.instructions(), self.positions.entries());
        if code.first() == Some(&OVERWRITTEN) {
            // Only calls with an exit get here. All have an entry, but for Maglev's slow paths at the end.
            (offset < self.positions.last).then_some(())?;
            Some(positions::entry_before(recorded, offset)?.1)
        } else if self.follows_jumps {
            slow_paths::position_at(code, recorded, offset)
        } else {
            slow_paths::after_entry(code, recorded, offset)
        }
    }
}

/// The last `Code` that starts at or before `address`, after where its instructions start.
fn code_before(
    layouts: (&Layout, &CodeLayout),
    memory: &impl Memory,
    address: u64,
) -> Option<(u64, u64)> {
    let starts = address - address % PAGE_BYTES..=address - address % CODE_ALIGNMENT;
    for start in starts.rev().step_by(CODE_ALIGNMENT as usize) {
        // No code reaches across memory that has been freed, as all is when the process has exited.
        if let Some(object) = code_at(layouts, memory, start)? {
            return Some((start, object));
        }
    }
    None
}

/// The `Code` whose instructions are at `start`, if any. None if that cannot be read.
fn code_at(
    (heap, code): (&Layout, &CodeLayout),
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
    (data, calls): (u64, u64),
    functions: &mut Functions,
) -> Option<Vec<(Position, Option<Arc<Function>>)>> {
    let literals = element(memory, data, v8.code.literals.into())?;
    let table = bytes(memory, calls)?;
    let inlining = |entry: &[u8; 16]| {
        let shared = match u64::try_from(entry.read::<i32>(8)?) {
            Ok(index) => element(memory, literals, index)? & !WEAK_TAG,
            Err(_) => compiled_function(v8, memory, data)?,
        };
        Some((Position(entry.read(0)?), functions.get(v8, memory, shared)))
    };
    table.as_chunks().0.iter().take(MAX_INLININGS).map(inlining).collect()
}

/// Every kind of array has its length after its map, and then its elements.
fn length(memory: &impl Memory, array: u64) -> Option<u64> {
    Some(Layout::member::<u64>(memory, array, 8)? >> 32)
}

fn element(memory: &impl Memory, array: u64, index: u64) -> Option<u64> {
    (index < length(memory, array)?)
        .then(|| Layout::member(memory, array.wrapping_add(8 * index), 16))?
}

fn bytes(memory: &CachedMemory, array: u64) -> Option<Vec<u8>> {
    memory.bytes(
        array.wrapping_add(15),
        length(memory, array).filter(|&it| it <= MAX_BYTES)? as usize,
    )
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use bytemuck::Zeroable;

    use super::*;

    /// Of a process that has exited.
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
        assert_eq!(code_before((&Layout::zeroed(), &code), &memory, 2 * PAGE_BYTES - 1), None);
        assert_eq!(memory.reads.get(), 1);
    }
}
