//! Names the steps of a stack that are frames of Node or of the JVM.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::unwind::ADDRESS_MASK;
use profiler_common::{SampleRecord, runtime};

use super::code_objects::CodeObjects;
use super::detection::{Managed, Runtimes};
use super::found::{FoundRuntime, SampledRuntimes};
use super::function::{Detail, Named};
use super::hotspot::JavaFrames;
use super::lost_detail::LostDetail;
use super::node::JavaScriptFrames;
use crate::process::Snapshot;
use crate::profile::Profile;
use crate::sampler::RawSample;
use crate::stack::Step;

/// Past this many, the runtimes of a long run are no longer listed.
const MAX_LISTED: usize = 64;

#[derive(Default)]
pub struct ManagedFrames {
    runtimes: Runtimes,
    detail: Detail,
    /// By the address of a snapshot, which holds for one batch.
    processes: HashMap<usize, Option<Managed>>,
    java: JavaFrames,
    javascript: JavaScriptFrames,
    sampled: BTreeSet<FoundRuntime>,
    lost_detail: LostDetail,
}

impl ManagedFrames {
    pub fn new(runtimes: Runtimes, detail: Detail) -> Self {
        let (java, javascript) = (JavaFrames::new(detail), JavaScriptFrames::new(detail));
        Self { runtimes, detail, java, javascript, ..Self::default() }
    }

    /// One for each step, or none at all.
    pub fn name(
        &mut self,
        (sample, process): (&RawSample, &Arc<Snapshot>),
        steps: &[Step],
        code_objects: &CodeObjects,
        profile: &mut Profile,
    ) -> Vec<Option<Named>> {
        let (pid, is_java) =
            (sample.record.pid, sample.record.flags & SampleRecord::FRAMELESS_JIT != 0);
        let managed = self.processes.entry(Arc::as_ptr(process).addr()).or_insert_with(|| {
            let detected = self.runtimes.in_process(pid, process);
            let room = MAX_LISTED.saturating_sub(self.sampled.len());
            self.sampled.extend(detected.found.into_iter().take(room));
            detected.managed
        });
        // Around an exec, the kernel may have walked it as the other runtime.
        let walked = || walked_frames(steps, &sample.runtime);
        let named: Vec<_> = match managed {
            // A map that it writes as it exits is to name its code.
            Some(Managed::HotSpot(jvm)) if is_java && !jvm.writes_perf_map => {
                let name = |(step, frame): (&Step, Option<_>)| {
                    self.java.of((pid, jvm), (step.entry()?, frame?), code_objects, profile)
                };
                steps.iter().zip(walked()).map(name).collect()
            }
            Some(Managed::Node(v8)) if !is_java => {
                self.javascript.of((sample, process, v8), (steps, &walked()), code_objects, profile)
            }
            _ => return Vec::new(),
        };
        if self.detail.inlined {
            self.lost_detail.count(named.iter().flatten().any(|it| it.is_code_gone));
        }
        named
    }

    /// The runtimes since the last call.
    pub fn take_sampled(&mut self) -> SampledRuntimes {
        let found = Vec::from_iter(std::mem::take(&mut self.sampled));
        let notes = found
            .iter()
            .filter_map(FoundRuntime::note)
            .chain(self.javascript.take_note())
            .chain(std::mem::take(&mut self.lost_detail).note())
            .collect();
        SampledRuntimes { found, notes }
    }

    pub fn end_batch(&mut self) {
        self.processes.clear();
        self.runtimes.remove_closed();
        self.java.end_batch();
        self.javascript.end_batch();
    }

    /// For a profile that has none of the frames handed out so far.
    pub fn clear(&mut self) {
        self.java.clear();
        self.javascript.clear();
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
