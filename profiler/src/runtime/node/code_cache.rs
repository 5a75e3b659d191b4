//! The copies of one process's optimized code, and the frames that have been found in them.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::functions::{Function, Functions};
use super::layout::V8;
use super::lines::Lines;
use super::optimized::{Code, Place};
use crate::profile::{Frame, FrameKind, Profile, SourceLine};
use crate::runtime::code_objects::DecodedCode;
use crate::runtime::function::{CodeGone, Detail, Detailed, Frames};
use crate::sys::clock::Time;
use crate::sys::remote_memory::{RecentMemory, RemoteMemory};

const ANONYMOUS: &str = "(anonymous)";
/// Code without detail can give no wrong frame, so it is checked only once in this many batches.
const BATCHES_PER_CHECK: u64 = 4;
/// About what an entry of one of the maps takes.
const ENTRY_BYTES: usize = 64;

pub struct CodeCache {
    pid: u32,
    detail: Detail,
    /// In the order in which they were read. None once other code has taken its place.
    copies: Vec<Option<CodeCopy>>,
    /// Their indexes, by where they start.
    starts: BTreeMap<u64, usize>,
    /// The index of each one's code and its frames there. None if no code was found for it.
    places: HashMap<Place, Option<(usize, Option<Frames>)>>,
    functions: Functions,
    /// By the script's address and its id, which alone may be the same in two workers.
    lines: HashMap<(u64, u64), Option<Lines>>,
    pub bytes: usize,
    /// Some sampled code has had inlined calls that cannot be placed.
    pub has_hidden_calls: bool,
}

struct CodeCopy {
    code: Code,
    read_at: Time,
    /// The last batch for which it is known to be there.
    checked_for: u64,
}

impl CodeCache {
    pub fn new(pid: u32, detail: Detail) -> Self {
        let (copies, starts, places, functions, lines) = Default::default();
        let (bytes, has_hidden_calls) = (0, false);
        Self { pid, detail, copies, starts, places, functions, lines, bytes, has_hidden_calls }
    }

    pub fn frames(
        &mut self,
        (v8, memory): (&V8, &mut RecentMemory),
        (place, time, batch): (Place, Time, u64),
        profile: &mut Profile,
    ) -> Detailed {
        if let Some(known) = self.places.get(&place) {
            let (index, frames) = known.clone().ok_or(CodeGone)?;
            if self.is_there(index, batch) {
                return Ok(frames);
            }
        }
        let index = self.find((v8, memory), (place, time, batch));
        let index = index.or_else(|| self.read((v8, memory), place, batch));
        let is_exit =
            |&index: &usize| self.copies[index].as_ref().is_some_and(|it| it.code.is_exit(place));
        if let Some(index) = index.filter(is_exit) {
            let was_there = self.was_there((v8, memory), index, time);
            return was_there.then(|| self.calls_at(v8, index, place, profile)).ok_or(CodeGone);
        }
        let found = index.map(|index| (index, self.calls_at(v8, index, place, profile)));
        self.bytes += ENTRY_BYTES;
        self.places.insert(place, found.clone());
        found.map(|(_, frames)| frames).ok_or(CodeGone)
    }

    /// Whether the code was there both before `time` and now. Then no other has had its address.
    fn was_there(
        &mut self,
        (v8, memory): (&V8, &mut RecentMemory),
        index: usize,
        time: Time,
    ) -> bool {
        if self.copies[index]
            .as_ref()
            .is_some_and(|it| !it.code.has_same_id(v8, memory.of(self.pid)))
        {
            self.free(index);
        }
        self.copies[index].as_ref().is_some_and(|copy| copy.read_at <= time)
    }

    /// Among the code that has been read.
    fn find(
        &mut self,
        (v8, memory): (&V8, &mut RecentMemory),
        (place, time, batch): (Place, Time, u64),
    ) -> Option<usize> {
        let (_, &index) = self.starts.range(..=place.entry.address().0).next_back()?;
        let code = &self.copies[index].as_ref()?.code;
        if code.may_have(place) {
            return self.is_there(index, batch).then_some(index);
        }
        // The collector changes the pointers among its instructions, and so their fingerprints.
        let is_in_it = !place.is_on_top && code.range.contains(&place.entry.address().0);
        (is_in_it && self.was_there((v8, memory), index, time)).then_some(index)
    }

    fn read(
        &mut self,
        (v8, memory): (&V8, &mut RecentMemory),
        place: Place,
        batch: u64,
    ) -> Option<usize> {
        let (address, index) = (place.entry.address().0, self.copies.len());
        let code = memory.read(self.pid, |it| {
            Code::at(v8, it, address, &mut self.functions, self.detail.lines)
        })?;
        self.has_hidden_calls |= code.hides_calls;
        self.bytes += ENTRY_BYTES + size_of::<CodeCopy>() + code.detail_bytes();
        let replaced = Vec::from_iter(self.starts.range(code.range.clone()).map(|(_, &it)| it));
        replaced.into_iter().for_each(|index| self.free(index));
        self.starts.insert(code.range.start, index);
        let found = code.may_have(place).then_some(index);
        let (read_at, checked_for) = (Time::now(), last_trusted_batch(&code, batch));
        self.copies.push(Some(CodeCopy { code, read_at, checked_for }));
        found
    }

    fn is_there(&mut self, index: usize, batch: u64) -> bool {
        if let Some(copy) = self.copies[index].as_mut().filter(|it| it.checked_for < batch) {
            copy.checked_for = last_trusted_batch(&copy.code, batch);
            if copy.code.is_replaced(&RemoteMemory { tid: self.pid }) {
                self.free(index);
            }
        }
        self.copies[index].is_some()
    }

    fn free(&mut self, index: usize) {
        if let Some(CodeCopy { code, .. }) = self.copies[index].take() {
            self.bytes -= code.detail_bytes();
            self.starts.remove(&code.range.start);
        }
    }

    fn calls_at(
        &mut self,
        v8: &V8,
        index: usize,
        place: Place,
        profile: &mut Profile,
    ) -> Option<Frames> {
        let mut line_of = |function: &Function, character| {
            let lines =
                self.lines.entry((function.script, function.id >> 32)).or_insert_with(|| {
                    let lines = Lines::of(v8, RemoteMemory { tid: self.pid }, function);
                    self.bytes += ENTRY_BYTES + lines.as_ref().map_or(0, Lines::bytes);
                    lines
                });
            let number = lines.as_ref()?.at(character)?;
            Some(SourceLine { file: function.names.file.clone(), number })
        };
        let calls = self.copies[index].as_ref()?.code.calls(place)?;
        // The kernel has named the function itself.
        (calls.len() > 1 || self.detail.lines).then_some(())?;
        let calls = calls.into_iter().map(|(function, character)| {
            let line = character.filter(|_| self.detail.lines).and_then(|it| line_of(function, it));
            (frame_of(&function.names), line)
        });
        Some(self.detail.frames(calls, FrameKind::InlinedJavascript, profile))
    }
}

fn last_trusted_batch(code: &Code, batch: u64) -> u64 {
    batch + if code.has_detail() { 0 } else { BATCHES_PER_CHECK }
}

pub fn frame_of(names: &DecodedCode) -> Frame {
    // The wrapper of an export, which has only its number for a name.
    if names.file.starts_with("wasm://") {
        return Frame::generated("[WebAssembly]");
    }
    let name = if names.name.is_empty() { ANONYMOUS } else { &names.name };
    let frame = Frame::new(FrameKind::Javascript, name);
    if names.file.is_empty() { frame } else { frame.in_file(names.file.clone()) }
}
