//! The JavaScript functions of each step of a stack.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use profiler_common::Memory;
use profiler_common::runtime::{self, v8};

use super::code_cache::{CodeCache, frame_of};
use super::layout::V8;
use super::optimized::Place;
use crate::address::{RuntimeAddress, StackEntry};
use crate::process::{Location, Locator, PerfMapLocation, Snapshot};
use crate::profile::{Frame, Profile};
use crate::runtime::code_objects::CodeObjects;
use crate::runtime::function::{Detail, Named, PlainFrames};
use crate::sampler::RawSample;
use crate::stack::Step;
use crate::sys::remote_memory::RecentMemory;

const REGEXP: &str = "[regular expression]";
const HIDDEN_CALLS: &str = "some small JavaScript functions are counted as their callers, because \
    V8's Maglev does not record where it inlines them; `node --no-maglev-inlining` shows them";
/// Of the copies of code and of lines, over all processes. Past it, all are read anew.
const MAX_CACHED_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct JavaScriptFrames {
    detail: Detail,
    plain: PlainFrames,
    /// By the address of the process's `PerfMapLocation`, which lasts as long as it does.
    processes: HashMap<usize, (Weak<PerfMapLocation>, CodeCache)>,
    memory: RecentMemory,
    batch: u64,
    has_hidden_calls: bool,
}

/// Whose code a step is in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Generated,
    /// V8's interpreter and built-in functions, which have no unwind data.
    BuiltIn,
    Native,
}

impl JavaScriptFrames {
    pub fn new(detail: Detail) -> Self {
        Self { detail, ..Self::default() }
    }

    /// One for each step.
    pub fn of(
        &mut self,
        (sample, process, v8): (&RawSample, &Snapshot, &V8),
        (steps, walked): (&[Step], &[Option<runtime::Frame>]),
        code_objects: &CodeObjects,
        profile: &mut Profile,
    ) -> Vec<Option<Named>> {
        let (locator, pid) = (process.locator(), sample.record.pid);
        // Only a process that generates code has one.
        let mut cache =
            process.perf_map.as_ref().filter(|_| self.detail.is_wanted()).map(|place| {
                let new = || (Arc::downgrade(place), CodeCache::new(pid, self.detail));
                &mut self.processes.entry(Arc::as_ptr(place).addr()).or_insert_with(new).1
            });
        // The walker takes the frame of a frameless leaf's caller for the leaf's own.
        let has_restored_caller =
            steps.get(1).is_some_and(|it| it.entry().is_some()) && walked[1].is_none();
        let name = |(index, step): (usize, &Step)| {
            let entry = step.entry()?;
            let frame = walked[if has_restored_caller && index == 1 { 0 } else { index }]?;
            let (owner, is_leaf) = (Owner::of(entry, &locator, v8), index == 0);
            if owner == Owner::Native || (is_leaf && has_restored_caller) {
                return None;
            }
            if frame.function == 0 {
                let is_regexp = owner == Owner::Generated && frame.detail == v8.regexp_marker;
                let frames =
                    is_regexp.then(|| [profile.intern(Frame::generated(REGEXP))].into())?;
                return Some(Named::new(frames));
            }
            let v8::Detail { own, on_top } = bytemuck::cast(frame.detail);
            let is_on_top = owner != Owner::Generated || walked[index].is_none();
            let in_code = match owner {
                Owner::Generated => Some(entry),
                _ if is_leaf => (sample.record.stack_top.read(0))
                    .map(|top| StackEntry::ReturnAddress(RuntimeAddress(top)))
                    .filter(|&top| matches!(locator.locate(top), Location::Generated)),
                _ => None,
            };
            let with_room = cache.as_mut().filter(|cache| cache.bytes <= MAX_CACHED_BYTES);
            let detailed = in_code.zip(with_room).map_or(Ok(None), |(entry, cache)| {
                let fingerprint = if is_on_top { on_top } else { own };
                let place = Place { entry, is_on_top, key: frame.function, fingerprint };
                cache.frames((v8, &mut self.memory), (place, sample.time(), self.batch), profile)
            });
            let plain = || self.plain.get((frame.function, code_objects), frame_of, profile);
            let named = Named::detailed(detailed, plain)?;
            Some(Named { keeps_native: is_leaf && owner == Owner::BuiltIn, ..named })
        };
        let named = steps.iter().enumerate().map(name).collect();
        self.has_hidden_calls |=
            cache.is_some_and(|it| std::mem::take(&mut it.has_hidden_calls)) && self.detail.inlined;
        named
    }

    /// What the user should know about the frames since the last call.
    pub fn take_note(&mut self) -> Option<String> {
        std::mem::take(&mut self.has_hidden_calls).then(|| HIDDEN_CALLS.into())
    }

    pub fn end_batch(&mut self) {
        self.batch += 1;
        self.memory.clear();
        self.processes.retain(|_, (process, _)| process.strong_count() > 0);
        if self.processes.values().map(|(_, cache)| cache.bytes).sum::<usize>() > MAX_CACHED_BYTES {
            self.processes.clear();
        }
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.detail);
    }
}

impl Owner {
    fn of(entry: StackEntry, locator: &Locator<'_>, v8: &V8) -> Self {
        match locator.locate(entry) {
            Location::Generated => Self::Generated,
            Location::Binary { file, binary, entry }
                if file.id == v8.file && binary.sites.at(entry).rule.is_none() =>
            {
                Self::BuiltIn
            }
            _ => Self::Native,
        }
    }
}
