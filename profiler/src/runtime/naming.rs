//! What a runtime is given to name a stack's frames, and what it gives back.

use foldhash::HashMap;
use profiler_common::unwind::ADDRESS_MASK;
use profiler_common::{Arch, SampleRecord, Walker, runtime};
use smallvec::{SmallVec, smallvec};

use super::code_objects::{CodeOfProcess, DecodedCode};
use super::compiled_code::{CompiledCode, SampledFrame};
use super::inlining::Calls;
use super::options::FrameOptions;
use crate::address::StackEntry;
use crate::process::Snapshot;
use crate::profile::{Frame, FrameId, Marker, Profile, Verdict};
use crate::sampler::RawSample;
use crate::stack::{Step, UserStack};

/// One sample, with its process and its judged user stack.
#[derive(Clone, Copy)]
pub struct SampledStack<'a> {
    pub raw: &'a RawSample,
    pub process: &'a Snapshot,
    pub user: &'a UserStack,
}

impl<'a> SampledStack<'a> {
    /// The walker's frame for each step. A marker has none, and nor has a caller that the judge has restored.
    pub(super) fn walked_frames(self) -> Vec<Option<runtime::Frame>> {
        let mut walk = self.raw.section::<runtime::Frame>();
        let frame_of = |step: &Step| {
            let is_next = step.entry()?.address().0 == walk.first()?.entry & ADDRESS_MASK;
            is_next.then(|| walk.split_off_first().copied())?
        };
        self.user.steps().iter().map(frame_of).collect()
    }

    /// Where a leaf that has not touched the stack returns to. Zero on arm64, where x30 holds a
    /// return address in any case, so that only the judge can tell.
    pub(super) fn caller_on_entry(self) -> u64 {
        let has_word = Arch::HOST == Arch::X86_64 && self.raw.record.stack_top_len >= 8;
        if has_word { self.raw.record.caller_on_entry(Arch::HOST) } else { 0 }
    }

    pub(super) fn frame(self, entry: StackEntry, frame: runtime::Frame) -> SampledFrame<'a> {
        let (SampleRecord { pid, tid, .. }, time) = (self.raw.record, self.raw.time());
        let (process, caller_on_entry) = (self.process, self.caller_on_entry());
        SampledFrame { process, pid, tid, time, entry, frame, caller_on_entry }
    }
}

/// What a runtime makes of one native step.
#[derive(Default)]
pub struct Replacement {
    /// A function, then those inlined into it.
    pub frames: SmallVec<[FrameId; 4]>,
    /// What follows the frames, if some may be missing there.
    pub marker: Option<Marker>,
    /// The frames are the callers of the step's own code, and do not stand for it.
    pub keeps_native: bool,
    /// The walk has gone on from this step by a guess, so the steps above it are dropped.
    pub has_unproved_caller: bool,
}

impl From<FrameId> for Replacement {
    fn from(frame: FrameId) -> Self {
        Self { frames: smallvec![frame], ..Self::default() }
    }
}

/// A user stack with an interpreter's frames among the native ones.
pub struct Interleaved {
    /// The frames from the root to the leaf.
    pub frames: Vec<FrameId>,
    /// What the interpreter's frames allow. The native stack's verdict may be worse.
    pub verdict: Verdict,
    /// The interpreter's frames stand for the outer native steps, so `verdict` is that of the whole stack.
    pub drops_outer_steps: bool,
}

/// Frames that are already in the profile, and what has been worked out about them.
#[derive(Default)]
pub struct FrameCache {
    /// Each function's frame, by its runtime, its code object's digest, and the instruction.
    functions: HashMap<(Option<Walker>, u64, u32), FrameId>,
    is_forwarding: HashMap<FrameId, bool>,
}

impl FrameCache {
    pub fn len(&self) -> usize {
        self.functions.len()
    }
}

/// Turns one runtime's functions into frames of the profile.
pub struct Namer<'a> {
    pub options: FrameOptions,
    pub walker: Option<Walker>,
    pub code_objects: CodeOfProcess<'a>,
    pub compiled: &'a CompiledCode,
    pub cache: &'a mut FrameCache,
    pub profile: &'a mut Profile,
}

impl Namer<'_> {
    /// `describe` is only called the first time for each code and instruction.
    pub fn function(
        &mut self,
        code: &DecodedCode,
        instruction: u32,
        describe: impl FnOnce(&DecodedCode) -> Frame,
    ) -> FrameId {
        self.cached(code.digest, instruction, || describe(code))
    }

    /// As [`Self::function`], for a frame that depends on more than its code. `digest` is a hash of all that.
    pub fn cached(
        &mut self,
        digest: u64,
        instruction: u32,
        describe: impl FnOnce() -> Frame,
    ) -> FrameId {
        let known = self.cache.functions.entry((self.walker, digest, instruction));
        *known.or_insert_with(|| self.profile.intern(describe()))
    }

    /// The frames at a place in compiled code. None if its function has no name.
    pub fn compiled_frames(
        &mut self,
        frame: runtime::Frame,
        calls: Calls,
        has_callee: bool,
        describe: fn(&DecodedCode) -> Frame,
    ) -> Option<Replacement> {
        let frames = match &calls {
            Calls::Found(frames) => {
                frames.iter().map(|it| self.profile.intern(it.clone())).collect()
            }
            Calls::Plain | Calls::Unproved => {
                let code = self.code_objects.get(frame.function)?;
                smallvec![self.function(&code, 0, describe)]
            }
        };
        Some(Replacement { frames, marker: self.gap(&calls, has_callee), ..Replacement::default() })
    }

    /// A frame that `has_callee` gets a marker for unproved calls, while a leaf is still a true caller
    /// of whatever it has inlined.
    pub fn gap<Call>(&self, calls: &Calls<Call>, has_callee: bool) -> Option<Marker> {
        let has_gap = self.options.inlined && has_callee && matches!(calls, Calls::Unproved);
        has_gap.then_some(Marker::InlinedCallsMissing)
    }

    /// Whether a native function of the interpreter only passes calls on. `decide` is given its name, once.
    pub fn is_forwarding(&mut self, frame: FrameId, decide: fn(&str) -> bool) -> bool {
        let known = self.cache.is_forwarding.entry(frame);
        *known.or_insert_with(|| decide(&self.profile.frame(frame).name))
    }
}
