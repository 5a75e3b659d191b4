//! The functions that are inlined at each call of code that has no positions.

use std::sync::Arc;

use foldhash::HashMap;

use super::arrays;
use super::functions::{JsFunction, JsFunctions};
use super::layout::V8;
use crate::sys::remote_memory::CachedMemory;

/// The indexes of the first two elements of the deoptimization data.
const TRANSLATIONS: usize = 0;
const INLINED_COUNT: usize = 1;
/// The exits come this many elements after the inlinings.
const EXITS_AFTER_INLININGS: usize = 4;
/// About what a function's names take.
const FUNCTION_BYTES: usize = 192;

pub struct FrameTable {
    translations: Vec<u8>,
    /// Where the translation of each exit starts, by the exit's offset.
    starts: HashMap<u32, u32>,
    /// The functions, by their index among the literals.
    functions: HashMap<u32, Arc<JsFunction>>,
}

impl FrameTable {
    /// `data` is the deoptimization data of the `SharedFunctionInfo` at `compiled`.
    pub fn read(
        v8: &V8,
        memory: &CachedMemory,
        data: u64,
        compiled: u64,
        functions: &mut JsFunctions,
    ) -> Option<Self> {
        let data = arrays::elements(memory, data)?;
        let integer = |element: u64| (element >> 32) as u32;
        let exits = data.get(usize::from(v8.code.inlinings) + EXITS_AFTER_INLININGS..)?;
        let start = |&[_bytecode, start, exit]: &[u64; 3]| (integer(exit), integer(start));
        // The inlined functions are the first literals.
        let literals = arrays::elements(memory, *data.get(usize::from(v8.code.literals))?)?;
        let inlined = integer(data[INLINED_COUNT]);
        let with_frames =
            (0..).zip(literals).filter(|&(index, it)| index < inlined || it == compiled);
        Some(Self {
            translations: arrays::bytes(memory, data[TRANSLATIONS])?,
            starts: exits.as_chunks().0.iter().map(start).collect(),
            functions: with_frames
                .filter_map(|(index, shared)| Some((index, functions.get(v8, memory, shared)?)))
                .collect(),
        })
    }

    /// The functions at the call that has this exit, the outermost first.
    pub fn functions(&self, v8: &V8, exit: u32) -> Option<Vec<Arc<JsFunction>>> {
        let start = *self.starts.get(&exit)? as usize;
        let literals = v8.code.opcodes?.functions(&self.translations, start)?;
        literals.iter().map(|literal| self.functions.get(literal).cloned()).collect()
    }

    pub fn bytes(&self) -> usize {
        self.translations.len() + 16 * self.starts.len() + FUNCTION_BYTES * self.functions.len()
    }
}
