//! The names of the JVM's own routines, such as `sha256_implCompress`, of which one blob has many.

use std::ops::Range;

use profiler_common::Memory;

use super::structs::c_string;
use crate::profile::Frame;
use crate::text::printable;

/// A JVM has a few hundred.
const MAX_STUBS: usize = 4096;

#[derive(Default)]
pub struct Stubs {
    /// The newest `StubCodeDesc` that has been read.
    newest: u64,
    /// Each routine's code, and the address of its name.
    known: Vec<(Range<u64>, u64)>,
}

impl Stubs {
    /// `list` is the address of `StubCodeDesc::_list`, to which a starting JVM still adds.
    pub fn at(&mut self, memory: &impl Memory, list: u64, address: u64) -> Option<Frame> {
        if self.name_at(address).is_none() {
            self.read(memory, list);
        }
        Some(Frame::generated(printable(c_string(memory, self.name_at(address)?)?)))
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.known)
    }

    fn name_at(&self, address: u64) -> Option<u64> {
        let around = self.known.iter().filter(|(code, _)| code.contains(&address));
        around.min_by_key(|(code, _)| code.end - code.start).map(|&(_, name)| name)
    }

    fn read(&mut self, memory: &impl Memory, list: u64) -> Option<()> {
        let newest = memory.read(list).filter(|&newest| newest != self.newest)?;
        let (mut known, mut next) = (Vec::new(), newest);
        while next != 0 && known.len() < MAX_STUBS {
            let [older, _group, name, start, end]: [u64; 5] = memory.read(next)?;
            known.push((start..end, name));
            next = older;
        }
        // A routine has no end while it is being generated.
        self.newest = if known.first()?.0.is_empty() { 0 } else { newest };
        self.known = known;
        Some(())
    }
}
