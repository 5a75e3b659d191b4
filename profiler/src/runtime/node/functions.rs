//! The functions that one isolate's optimized code was compiled from.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use bytemuck::Zeroable;
use foldhash::HashMap;
use profiler_common::{CodeObject, Memory};

use super::layout::V8;
use crate::profile::{Frame, language};
use crate::runtime::code_objects::DecodedCode;

pub const ANONYMOUS: &str = "(anonymous)";

pub struct JsFunction {
    /// The key of the function's names, as the kernel's walker computes it.
    pub key: u64,
    pub names: DecodedCode,
    /// See [`profiler_common::runtime::v8::Layout::function_id`].
    pub id: u64,
}

/// A function, and the character of its script that runs.
pub type JsCall = (Arc<JsFunction>, Option<u32>);

pub struct JsFunctions {
    /// The thread that runs the isolate.
    tid: u32,
    /// The functions that have been read, by their address and id.
    known: HashMap<(u64, u64), Arc<JsFunction>>,
}

impl JsFunctions {
    pub fn new(tid: u32) -> Self {
        Self { tid, known: HashMap::default() }
    }

    /// None if `shared` is no `SharedFunctionInfo`, or is built in.
    pub fn get(&mut self, v8: &V8, memory: &impl Memory, shared: u64) -> Option<Arc<JsFunction>> {
        let id = v8.walker.function_id(memory, shared, &mut [0; 2])?;
        // Only a `SharedFunctionInfo` can have the id of one, so a known one needs no checks.
        Some(match self.known.entry((shared, id)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let mut code = CodeObject::zeroed();
                v8.walker.describe(memory, shared, self.tid, &mut code, &mut Zeroable::zeroed())?;
                let names = DecodedCode::new(&code, &[])?;
                new.insert(Arc::new(JsFunction { key: code.key, names, id })).clone()
            }
        })
    }
}

/// The frame of a function as V8 names it.
pub fn frame_of(names: &DecodedCode) -> Frame {
    // The wrapper of an export, which has only its number for a name.
    if names.file.starts_with("wasm://") {
        return Frame::generated("[WebAssembly]");
    }
    let name = if names.name.is_empty() { ANONYMOUS } else { &names.name };
    let frame = Frame::in_language(language::JAVASCRIPT, name);
    if names.file.is_empty() { frame } else { frame.in_file(names.file.clone()) }
}
