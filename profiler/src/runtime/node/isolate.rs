//! The copies of one isolate's optimized code, and the calls that have been found in them.
//!
//! V8 frees code and compiles other code to the same address, so each answer is tied to the time for
//! which its compilation is known to have been there: between two looks of ours, or from a report of
//! the kernel's until the next one.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use profiler_common::runtime::Watch;

use super::functions::{JsCall, JsFunctions};
use super::layout::V8;
use super::optimized::Code;
use super::place::V8Place;
use crate::runtime::inlining::Calls;
use crate::runtime::options::FrameOptions;
use crate::sys::clock::Time;
use crate::sys::remote_memory::RecentMemory;

/// About what an entry of one of the maps takes.
const ENTRY_BYTES: usize = 96;
/// The most answers kept for one place. An older answer is of code that has long been gone.
const MAX_ANSWERS: usize = 256;
const FOREVER: Time = Time(u64::MAX);

pub struct IsolateCode {
    options: FrameOptions,
    /// Every compilation, in the order of reading.
    compilations: Vec<Compilation>,
    /// The indexes of the compilations that are not known to be gone, by where they start.
    starts: BTreeMap<u64, usize>,
    /// An answer from each compilation that has had the place, the oldest first.
    places: HashMap<V8Place, Vec<Answer>>,
    functions: JsFunctions,
    /// About how much has been read. The figure never falls.
    pub bytes: usize,
}

struct Compilation {
    /// None once the code is gone.
    code: Option<Code>,
    /// The compilation was in the process from `read_at` to `checked_at`.
    read_at: Time,
    checked_at: Time,
}

struct Answer {
    calls: Calls<JsCall>,
    /// None for code without detail, of which the fingerprint says enough.
    compilation: Option<usize>,
    /// When the place had this compilation, going by its fingerprint and by the kernel's watch.
    held: Range<Time>,
}

impl IsolateCode {
    pub fn new(options: FrameOptions, tid: u32) -> Self {
        let (compilations, starts, places) = Default::default();
        Self { options, compilations, starts, places, functions: JsFunctions::new(tid), bytes: 0 }
    }

    /// `memory` is from after `time`, at which `place` was sampled.
    pub fn calls(
        &mut self,
        v8: &V8,
        memory: &mut RecentMemory,
        place: V8Place,
        time: Time,
    ) -> Calls<JsCall> {
        if let Some(calls) = self.known(place, time) {
            return calls;
        }
        self.read(v8, memory, place, time, false);
        self.known(place, time).unwrap_or(Calls::Unproved)
    }

    /// For a place that the kernel has just seen, for the first time or with other code than before.
    pub fn read_reported(
        &mut self,
        v8: &V8,
        memory: &mut RecentMemory,
        place: V8Place,
        time: Time,
    ) -> Option<Watch> {
        if let Some(last) = self.places.get_mut(&place).and_then(|answers| answers.last_mut()) {
            last.held.end = last.held.end.min(time);
        }
        let index = self.read(v8, memory, place, time, true)?;
        self.compilations[index].code.as_ref()?.watch(v8)
    }

    /// The calls at `place`, if they have been read.
    pub fn known(&self, place: V8Place, time: Time) -> Option<Calls<JsCall>> {
        let answers = self.places.get(&place)?;
        let was_there = |answer: &&Answer| match answer.compilation {
            Some(index) => self.compilations[index].covers(time) || answer.held.contains(&time),
            None => answers.len() == 1 || answer.held.contains(&time),
        };
        Some(answers.iter().rev().find(was_there)?.calls.clone())
    }

    /// Adds what the code that is there now says, if it can be the code that was sampled, and returns
    /// its index if that is to be watched.
    fn read(
        &mut self,
        v8: &V8,
        memory: &mut RecentMemory,
        place: V8Place,
        time: Time,
        is_reported: bool,
    ) -> Option<usize> {
        let index = self.code_at(v8, memory, place.entry.address().0, time)?;
        let compilation = &self.compilations[index];
        let code = compilation.code.as_ref()?;
        // All exits look alike, so a fingerprint proves nothing there. And the collector changes the
        // pointers among the instructions, so the process may have newer ones than the copy.
        let is_exit = code.is_exit(place);
        let is_same = compilation.covers(time)
            || (!is_exit && (code.matches(place) || place.is_in(memory.now())));
        (is_same && (!code.has_detail() || code.is_of_function(place))).then_some(())?;
        let compilation = code.has_detail().then_some(index);

        let answers = self.places.get(&place).map_or(&[][..], Vec::as_slice);
        let is_new = answers.last().is_none_or(|last| last.compilation != compilation);
        // A late match does not say which of two compilations was sampled.
        let is_trusted = !is_exit && (is_reported || answers.len() == usize::from(!is_new));
        if is_new {
            let calls = match compilation {
                Some(index) => self.calls_in(v8, index, place).unwrap_or(Calls::Unproved),
                None => Calls::Plain,
            };
            self.bytes += ENTRY_BYTES + calls.bytes();
            let answers = self.places.entry(place).or_default();
            answers.drain(..answers.len().saturating_sub(MAX_ANSWERS - 1));
            answers.push(Answer { calls, compilation, held: FOREVER..Time::default() });
        }
        let Answer { held, .. } = self.places.get_mut(&place)?.last_mut().filter(|_| is_trusted)?;
        let end = if is_reported { FOREVER } else { Time::now() };
        *held = held.start.min(time)..held.end.max(end);
        Some(index)
    }

    /// The index of the compilation that has `address`, as seen after `time`.
    fn code_at(
        &mut self,
        v8: &V8,
        memory: &mut RecentMemory,
        address: u64,
        time: Time,
    ) -> Option<usize> {
        if let Some(known) = self.last_before(address + 1, address) {
            self.check(v8, memory, known, time);
            if self.compilations[known].code.is_some() {
                return Some(known);
            }
        }
        let code =
            memory.read(|it| Code::at(v8, it, address, &mut self.functions, self.options.lines))?;
        while let Some(replaced) = self.last_before(code.range.end, code.range.start) {
            self.mark_gone(replaced);
        }
        let (index, now) = (self.compilations.len(), Time::now());
        self.bytes += ENTRY_BYTES + size_of::<Compilation>() + code.detail_bytes();
        self.starts.insert(code.range.start, index);
        let checked_at = memory.since();
        self.compilations.push(Compilation { code: Some(code), read_at: now, checked_at });
        Some(index)
    }

    /// The last compilation that starts before `end`, if it reaches past `start`.
    fn last_before(&self, end: u64, start: u64) -> Option<usize> {
        let (_, &index) = self.starts.range(..end).next_back()?;
        (self.compilations[index].code.as_ref()?.range.end > start).then_some(index)
    }

    /// Looks whether a compilation is still there, unless it has been seen since `time`.
    fn check(&mut self, v8: &V8, memory: &mut RecentMemory, index: usize, time: Time) {
        let compilation = &mut self.compilations[index];
        match compilation.code.as_ref().filter(|_| compilation.checked_at < time) {
            Some(code) if code.is_there(v8, memory.now()) => {
                compilation.checked_at = memory.since()
            }
            Some(_) => self.mark_gone(index),
            None => {}
        }
    }

    fn mark_gone(&mut self, index: usize) {
        let compilation = &mut self.compilations[index];
        if let Some(code) = compilation.code.take() {
            self.starts.remove(&code.range.start);
        }
    }

    fn calls_in(&self, v8: &V8, index: usize, place: V8Place) -> Option<Calls<JsCall>> {
        let mut calls = self.compilations[index].code.as_ref()?.calls(v8, place)?;
        if !self.options.inlined {
            calls.truncate(1);
        }
        // The kernel has named the function itself.
        Some(if calls.len() == 1 && !self.options.lines {
            Calls::Plain
        } else {
            Calls::Found(calls.into())
        })
    }
}

impl Compilation {
    fn covers(&self, time: Time) -> bool {
        (self.read_at..=self.checked_at).contains(&time)
    }
}
