//! Where the lines of a script start.

use profiler_common::runtime::v8::Layout;

use super::functions::JsFunction;
use super::layout::V8;
use crate::sys::remote_memory::RemoteMemory;

const MAX_SOURCE_BYTES: usize = 32 << 20;

pub struct Lines {
    /// The number of the first line, for a script that is a part of a file.
    first: i32,
    ends: Vec<u32>,
}

impl Lines {
    /// None if the script or its source has moved meanwhile.
    pub fn of(v8: &V8, memory: RemoteMemory, function: &JsFunction) -> Option<Self> {
        let member = |offset| Layout::member::<u64>(&memory, function.script, offset);
        let source = || {
            let is_script = v8.walker.type_of(&memory, function.script)? == v8.walker.script_type;
            (is_script && member(v8.walker.script_id)? >> 32 == function.id >> 32).then_some(())?;
            v8.walker.characters(&memory, member(v8.script_source)?)
        };
        let characters = source()?;
        let width = usize::from(characters.width);
        let size =
            Some(characters.length as usize * width).filter(|&size| size <= MAX_SOURCE_BYTES)?;
        let (text, first) =
            (memory.bytes(characters.address, size)?, member(v8.script_first_line)?);
        let ends = memchr::memchr_iter(b'\n', &text)
            .filter(|&at| width == 1 || (at % 2 == 0 && text[at + 1] == 0))
            .map(|at| (at / width) as u32);
        (source()?.address == characters.address)
            .then(|| Self { first: (first >> 32) as i32, ends: ends.collect() })
    }

    pub fn at(&self, character: u32) -> Option<u32> {
        (self.ends.partition_point(|&end| end < character) as u32 + 1)
            .checked_add_signed(self.first)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.ends)
    }
}
