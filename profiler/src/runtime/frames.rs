//! Puts each runtime's frames into the stacks of its processes, and lists the runtimes that were sampled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use profiler_common::Placement;

use super::code_objects::CodeObjects;
use super::detection::{Detected, Runtimes};
use super::found::FoundRuntime;
use super::jit::JitFrames;
use super::naming::{FrameCache, Interleaved, Namer, Replacement, SampledStack};
use super::tasks::TaskSample;
use crate::process::Snapshot;
use crate::profile::{Frame, FrameId, Note, Profile, Role};
use crate::sampler::CodeKey;

/// Past this many, the runtimes of a long run are no longer listed.
const MAX_LISTED: usize = 64;
/// An interpreter that cannot be read is named if it has one in this many of a window's stacks.
const STACKS_PER_NOTICEABLE: u64 = 100;

/// Caches frame ids, so it must be given the same profile until [`Self::clear`].
#[derive(Default)]
pub struct RuntimeFrames {
    runtimes: Runtimes,
    code_objects: CodeObjects,
    cache: FrameCache,
    /// Names the generated code that no runtime has replaced.
    pub jit: JitFrames,
    /// Emptied after each batch, which keeps its snapshots alive, so an address stands for one snapshot.
    by_snapshot: HashMap<usize, InBatch>,
    sampled: BTreeSet<FoundRuntime>,
    unread_tasks: BTreeSet<Note>,
    /// How many of the window's stacks were in each interpreter that cannot be read.
    in_unread: BTreeMap<FoundRuntime, u64>,
    stacks: u64,
}

/// What one batch has worked out about one snapshot.
struct InBatch {
    supported: Arc<[Detected]>,
    unread_interpreters: Arc<[(Detected, FoundRuntime)]>,
    /// Each frame's copy that has its origin.
    with_origin: HashMap<FrameId, FrameId>,
}

impl RuntimeFrames {
    pub fn new(runtimes: Runtimes) -> Self {
        Self { runtimes, ..Self::default() }
    }

    /// `records` are the code objects that came with the batch. Open waits still need those in `waiting`.
    pub fn begin_batch(&mut self, epoch: u32, records: &[Box<[u8]>], waiting: &HashSet<CodeKey>) {
        self.code_objects.begin_epoch(epoch, waiting);
        for record in records {
            self.code_objects.insert(record);
        }
    }

    /// One answer for each step, or none at all if no runtime's walker took the stack.
    pub fn replace(
        &mut self,
        stack: SampledStack<'_>,
        profile: &mut Profile,
    ) -> Vec<Option<Replacement>> {
        // Around an exec, the sample may be from the walker of a runtime that the process no longer has.
        let runtimes = self.in_batch(stack.process).supported.clone();
        let walker = stack.raw.native_walker();
        let runtime = runtimes.iter().find(|it| walker.is_some() && it.walker == walker);
        runtime.map_or_else(Vec::new, |runtime| {
            runtime.instance.replace(stack, &mut self.namer(runtime, stack.raw.record.pid, profile))
        })
    }

    /// None if the native stack stands as it is. `native` has the frames of each step, leaf first.
    pub fn interleave(
        &mut self,
        stack: SampledStack<'_>,
        native: &[&[FrameId]],
        profile: &mut Profile,
    ) -> Option<Interleaved> {
        let runtimes = self.in_batch(stack.process).supported.clone();
        let runtime = runtimes.iter().find(|it| it.placement() == Some(Placement::Interleaved))?;
        let mut namer = self.namer(runtime, stack.raw.record.pid, profile);
        runtime.instance.interleave(stack, native, &mut namer)
    }

    /// Counts the stack towards each interpreter in it that cannot be read.
    pub fn count_unread(&mut self, stack: SampledStack<'_>) {
        self.stacks += 1;
        for (runtime, found) in self.in_batch(stack.process).unread_interpreters.clone().iter() {
            let has_room = self.in_unread.len() < MAX_LISTED || self.in_unread.contains_key(found);
            if has_room && runtime.instance.is_running(stack, runtime.file.id) {
                *self.in_unread.entry(found.clone()).or_default() += 1;
            }
        }
    }

    /// Adds what the process's runtimes know about whose code each frame is.
    pub fn add_origins(
        &mut self,
        process: &Snapshot,
        frames: &mut [FrameId],
        profile: &mut Profile,
    ) {
        let InBatch { supported: runtimes, with_origin, .. } = self.in_batch(process);
        if runtimes.is_empty() {
            return;
        }
        let mut add_origin = |id| {
            let frame = profile.frame(id);
            let is_asked = |runtime: &&Detected| match frame.role {
                Role::Native => frame.file.as_ref() == Some(&runtime.file.shown_path),
                role => role == Role::Managed,
            };
            match runtimes.iter().filter(is_asked).find_map(|it| it.instance.origin(frame)) {
                None => id,
                origin => profile.intern(Frame { origin, ..frame.clone() }),
            }
        };
        for id in frames {
            *id = *with_origin.entry(*id).or_insert_with(|| add_origin(*id));
        }
    }

    /// The task's frames, from its outermost function. None if any frame has no name.
    pub fn of_task(&mut self, task: &TaskSample, profile: &mut Profile) -> Option<Vec<FrameId>> {
        let mut namer = self.namer(&task.runtime, task.pid, profile);
        let frames = task.stack.frames.iter().rev();
        frames.map(|&frame| task.runtime.instance.task_frame(frame, &mut namer)).collect()
    }

    /// Comes once the batch's samples are recorded, as it may change their stacks.
    pub fn end_batch(&mut self, profile: &mut Profile) {
        self.jit.finalize_names(false, profile);
        self.by_snapshot.clear();
        self.runtimes.remove_unused();
        self.runtimes.compiled.end_batch();
    }

    /// Gives every frame its final name, and returns the runtimes since the last call. Those that
    /// could not be read get a note.
    pub fn end_window(&mut self, profile: &mut Profile) -> Vec<FoundRuntime> {
        self.jit.finalize_names(true, profile);
        let fewest = std::mem::take(&mut self.stacks).div_ceil(STACKS_PER_NOTICEABLE);
        let unread = std::mem::take(&mut self.in_unread).into_iter();
        self.sampled.extend(unread.filter(|&(_, stacks)| stacks >= fewest).map(|(found, _)| found));
        let sampled = Vec::from_iter(std::mem::take(&mut self.sampled));
        let unsupported = sampled.iter().filter_map(FoundRuntime::note);
        let notes = unsupported.chain(std::mem::take(&mut self.unread_tasks));
        notes.chain(self.runtimes.take_postponed()).for_each(|note| profile.add_note(note));
        sampled
    }

    pub fn cached_frames(&self) -> usize {
        self.cache.len()
    }

    /// Forgets every frame id, once the profile has dropped its frames.
    pub fn clear(&mut self) {
        self.cache = FrameCache::default();
        self.jit.clear();
        self.runtimes.compiled.retire();
    }

    fn in_batch(&mut self, process: &Snapshot) -> &mut InBatch {
        let detect = || {
            let mut unread = Vec::new();
            let is_supported = |runtime: &Detected| {
                let Some(found) = runtime.describe() else { return false };
                let is_supported = found.is_supported();
                if self.runtimes.options.waits && self.unread_tasks.len() < MAX_LISTED {
                    self.unread_tasks.extend(runtime.unread_tasks(&found));
                }
                if found.is_unread_interpreter() {
                    unread.push((runtime.clone(), found));
                } else if self.sampled.len() < MAX_LISTED {
                    self.sampled.insert(found);
                }
                is_supported
            };
            let supported = self.runtimes.in_process(process).into_iter().filter(is_supported);
            InBatch {
                supported: supported.collect(),
                unread_interpreters: unread.into(),
                with_origin: HashMap::default(),
            }
        };
        self.by_snapshot.entry(std::ptr::from_ref(process).addr()).or_insert_with(detect)
    }

    fn namer<'a>(
        &'a mut self,
        runtime: &Detected,
        pid: u32,
        profile: &'a mut Profile,
    ) -> Namer<'a> {
        Namer {
            options: self.runtimes.options,
            walker: runtime.walker,
            code_objects: self.code_objects.of(pid),
            compiled: &self.runtimes.compiled,
            cache: &mut self.cache,
            profile,
        }
    }
}
