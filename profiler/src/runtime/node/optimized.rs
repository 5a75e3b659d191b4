//! A copy of one piece of generated code, and of what says which functions it was compiled from.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;
use foldhash::HashMap;
use profiler_common::runtime::v8::{self, CODE_ALIGNMENT, Layout};
use profiler_common::{CodeObject, Memory};

use super::layout::{CodeLayout, V8};
use super::positions::{self, Position};
use crate::runtime::code_objects::DecodedCode;
use crate::sys::remote_memory::CachedMemory;

/// Code is looked for as far back as the start of its page of the heap.
const PAGE_BYTES: u64 = 256 << 10;
const MAX_BYTES: u64 = 1 << 20;
const MAX_INLININGS: usize = 1024;
/// A fingerprint takes in this much on either side of its address.
const MARGIN: u64 = 8;
const WEAK_TAG: u64 = 2;

pub struct Code {
    pub range: Range<u64>,
    /// The words before it, which point to the objects that describe it.
    header: [u64; 4],
    /// None for baseline code, and if it has none of the detail that is wanted.
    optimized: Option<Optimized>,
    /// Maglev does not record where it has inlined calls.
    pub hides_calls: bool,
}

struct Optimized {
    /// With a margin on either side.
    instructions: Vec<u8>,
    function: Arc<Function>,
    positions: Vec<(u32, Position)>,
    /// Where each call is, and its function. That is None if it is built in, or has been freed.
    inlinings: Vec<(Position, Option<Arc<Function>>)>,
}

pub struct Function {
    pub names: DecodedCode,
    /// See [`Layout::function_id`].
    pub id: u64,
    /// Where its script was at the time.
    pub script: u64,
}

/// The functions that have been read from one process, by their address and id.
#[derive(Default)]
pub struct Functions(HashMap<(u64, u64), Arc<Function>>);

impl Code {
    pub fn at(
        v8: &V8,
        memory: &CachedMemory,
        address: u64,
        functions: &mut Functions,
        with_lines: bool,
    ) -> Option<Self> {
        let (start, object) = code_before((&v8.walker, &v8.code), memory, address)?;
        let size: u32 = Layout::member(memory, object, v8.code.size)?;
        let range = Some(start..start + u64::from(size).min(MAX_BYTES))
            .filter(|it| it.contains(&address))?;
        let mut hides_calls = false;
        let optimized = deoptimization_data(v8, memory, object).and_then(|data| {
            let calls = element(memory, data, v8.code.inlinings.into())?;
            let has_calls = length(memory, calls)? > 0;
            (has_calls || with_lines).then_some(())?;
            let table = bytes(memory, Layout::member(memory, object, v8.code.positions)?)?;
            hides_calls = has_calls && table.is_empty();
            let positions =
                positions::decode(&table, (v8.code.position_flag_bits, size), with_lines)
                    .filter(|all| !all.is_empty())?;
            Some(Optimized {
                instructions: memory
                    .bytes(start - MARGIN, (range.end - start + 2 * MARGIN) as usize)?,
                function: functions.get(v8, memory, compiled_function(v8, memory, data)?)?,
                positions,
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
            code.instructions.len()
                + size_of_val(&*code.positions)
                + 8 * size_of_val(&*code.inlinings)
        })
    }

    pub fn has_detail(&self) -> bool {
        self.optimized.is_some()
    }

    /// Whether it is the code of the function with that `key`, in which the kernel took `fingerprint`.
    pub fn has(&self, key: u64, address: u64, fingerprint: u32) -> bool {
        self.optimized.as_ref().is_some_and(|code| {
            let around = code.instructions.read(address.wrapping_sub(self.range.start));
            let own = around.map(|around| v8::fingerprint(code.function.id, around));
            code.function.names.key == key && own == Some(fingerprint)
        })
    }

    /// The function, then those inlined into it at `instruction`, each with a place in its script.
    pub fn calls(&self, instruction: u64) -> Option<Vec<(&Function, Option<u32>)>> {
        let (code, offset) = (self.optimized.as_ref()?, instruction.checked_sub(self.range.start)?);
        let after = code.positions.partition_point(|&(from, _)| u64::from(from) <= offset);
        let (mut position, mut calls) = (code.positions[..after].last()?.1, Vec::new());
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

impl Functions {
    fn get(&mut self, v8: &V8, memory: &impl Memory, shared: u64) -> Option<Arc<Function>> {
        let (script, id) = (
            v8.walker.script_of(memory, shared)?,
            v8.walker.function_id(memory, shared, &mut [0; 2])?,
        );
        if let Entry::Vacant(vacant) = self.0.entry((shared, id)) {
            let mut code = CodeObject::zeroed();
            v8.walker.describe(memory, shared, &mut code)?;
            vacant.insert(Arc::new(Function { names: DecodedCode::new(&code, &[])?, id, script }));
        }
        self.0.get(&(shared, id)).cloned()
    }
}

/// The last `Code` that starts at or before `address`, after where its instructions start.
fn code_before(
    (heap, code): (&Layout, &CodeLayout),
    memory: &impl Memory,
    address: u64,
) -> Option<(u64, u64)> {
    let starts = address - address % PAGE_BYTES..=address - address % CODE_ALIGNMENT;
    for start in starts.rev().step_by(CODE_ALIGNMENT as usize) {
        let stream = start.checked_sub(code.stream_header.into())?;
        // No code reaches across memory that has been freed, as all is when the process has exited.
        let [map, object]: [u64; 2] = memory.read(stream)?;
        // Most instructions do not even look like two pointers.
        if [map, object].iter().all(|pointer| pointer & 0xffff_0000_0000_0007 == 1)
            && heap.type_of(memory, stream + 1) == Some(code.stream_type)
            && Layout::member(memory, object, code.start) == Some(start)
        {
            return Some((start, object));
        }
    }
    None
}

/// None for baseline code, which has its bytecode in the same place.
fn deoptimization_data(v8: &V8, memory: &impl Memory, code: u64) -> Option<u64> {
    let data = Layout::member(memory, code, v8.code.deoptimization)?;
    let shared = compiled_function(v8, memory, data)?;
    (v8.walker.type_of(memory, shared)? == v8.walker.shared_type).then_some(data)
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
