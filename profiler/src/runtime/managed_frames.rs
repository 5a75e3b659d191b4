//! Names the steps of a stack that are frames of Node or of the JVM.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::unwind::ADDRESS_MASK;
use profiler_common::{Memory, SampleRecord, runtime};

use super::code_objects::CodeOfProcess;
use super::compiled_code::{CompiledCode, SampledFrame};
use super::detection::{Managed, Runtimes};
use super::found::FoundRuntime;
use super::function::{Named, PlainFrames};
use super::hotspot;
use super::node::{self, Role};
use crate::address::StackEntry;
use crate::process::Snapshot;
use crate::profile::Profile;
use crate::sampler::RawSample;
use crate::stack::Step;

/// Past this many, the runtimes of a long run are no longer listed.
const MAX_LISTED: usize = 64;

#[derive(Default)]
pub struct ManagedFrames {
    runtimes: Runtimes,
    code: CompiledCode,
    /// By the address of a snapshot, which holds for one batch.
    processes: HashMap<usize, Option<Managed>>,
    java: PlainFrames,
    javascript: PlainFrames,
    sampled: BTreeSet<FoundRuntime>,
}

impl ManagedFrames {
    pub fn new(runtimes: Runtimes, code: CompiledCode) -> Self {
        Self { runtimes, code, ..Self::default() }
    }

    /// One for each step, or none at all.
    pub fn name(
        &mut self,
        (sample, process): (&RawSample, &Arc<Snapshot>),
        steps: &[Step],
        code_objects: CodeOfProcess<'_>,
        profile: &mut Profile,
    ) -> Vec<Option<Named>> {
        let SampleRecord { pid, tid, .. } = sample.record;
        let managed = self.processes.entry(Arc::as_ptr(process).addr()).or_insert_with(|| {
            let detected = self.runtimes.in_process(pid, process);
            let room = MAX_LISTED.saturating_sub(self.sampled.len());
            self.sampled.extend(detected.found.into_iter().take(room));
            detected.managed
        });
        // Around an exec, the kernel may have walked it as the other runtime.
        let Some(runtime) =
            managed.as_ref().filter(|it| Some(it.walker()) == sample.native_walker())
        else {
            return Vec::new();
        };
        let (walked, detail) = (walked_frames(steps, sample.section()), self.code.detail);
        let (time, stack_top) = (sample.time(), sample.record.stack_top.read(0).unwrap_or(0));
        let sampled = |entry, frame, stack_top| SampledFrame {
            runtime,
            process,
            pid,
            tid,
            time,
            entry,
            frame,
            stack_top,
        };
        let is_caller = |entry| matches!(entry, StackEntry::ReturnAddress(_));
        match runtime {
            Managed::HotSpot(_) => {
                let name = |(step, frame): (&Step, Option<runtime::Frame>)| {
                    let (entry, frame) = (step.entry()?, frame.filter(|it| it.function != 0)?);
                    if let Some(stub) = hotspot::shared_stub(frame) {
                        return Some(Named::new([profile.intern(stub)].into()));
                    }
                    let plain = |profile: &mut _| {
                        let code = code_objects.get(frame.function)?;
                        Some(self.java.get(&code, hotspot::frame_of, profile))
                    };
                    let at = sampled(entry, frame, stack_top);
                    let has_unproved_caller = hotspot::assumed_words(frame)
                        .is_some_and(|assumed| self.code.frame_words(at) != Some(assumed));
                    let unnamed = || Named { keeps_native: true, ..Named::new([].into()) };
                    let named = detail.name(self.code.calls(at), is_caller(entry), plain, profile);
                    Some(Named { has_unproved_caller, ..named.unwrap_or_else(unnamed) })
                };
                steps.iter().zip(walked).map(name).collect()
            }
            Managed::Node(v8) => {
                let name = |role: Option<Role>| match role? {
                    Role::Generated(frame) => Some(Named::new([profile.intern(frame)].into())),
                    Role::Function { entry, frame, stack_top, has_callee, keeps_native } => {
                        let calls = self.code.calls(sampled(entry, frame, stack_top));
                        let plain = |profile: &mut _| {
                            let code = code_objects.get(frame.function)?;
                            Some(self.javascript.get(&code, node::frame_of, profile))
                        };
                        Some(Named {
                            keeps_native,
                            ..detail.name(calls, has_callee, plain, profile)?
                        })
                    }
                };
                node::roles(v8, process, steps, &walked, stack_top).map(name).collect()
            }
        }
    }

    /// The runtimes since the last call. Their walkers' failures go to `profile`.
    pub fn take_sampled(&mut self, profile: &mut Profile) -> Vec<FoundRuntime> {
        self.runtimes.note_postponed(profile);
        Vec::from_iter(std::mem::take(&mut self.sampled))
    }

    pub fn end_batch(&mut self) {
        self.processes.clear();
        self.runtimes.remove_closed();
        self.code.end_batch();
    }

    /// For a profile that has none of the frames handed out so far.
    pub fn clear(&mut self) {
        (self.java, self.javascript) = Default::default();
        self.code.retire();
    }
}

/// The walk's frame for each step. A marker has none, and nor has a caller that the judge has restored.
fn walked_frames(steps: &[Step], mut walk: &[runtime::Frame]) -> Vec<Option<runtime::Frame>> {
    let frame_of = |step: &Step| {
        let is_next = step.entry()?.address().0 == walk.first()?.entry & ADDRESS_MASK;
        is_next.then(|| walk.split_off_first().copied())?
    };
    steps.iter().map(frame_of).collect()
}
