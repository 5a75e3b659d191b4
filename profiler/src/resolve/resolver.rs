//! Builds each sample's stack from the judge's steps, the symbolizer's frames and the runtimes'.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::SampleRecord;

use super::allocation::{Site, drop_allocator, in_bytes};
use super::batch::{Batch, HeapStack};
use super::reason;
use super::route;
use super::settled_reason::ReasonRules;
use super::task_frames;
use super::user_frames::UserFrames;
use super::wait_labels::WaitLabels;
use crate::address::{RuntimeAddress, StackEntry};
use crate::process::{Location, Snapshot};
use crate::profile::{
    Frame, FrameId, Labels, LabelsId, Marker, Profile, Reason, Role, Sample, Stack, State, Verdict,
    label,
};
use crate::runtime::{FoundRuntime, RuntimeFrames, SampledStack, TaskSample, TaskStack};
use crate::sampler::{Periods, RawSample};
use crate::stack::UserStack;
use crate::symbolize::{Symbolizer, placeholder};
use crate::sys::usage::Usage;
use crate::target::CgroupLabels;
use crate::text::printable;

#[derive(Clone, Copy, Default)]
pub struct ResolveOptions {
    /// Gives a running native leaf the address of its instruction.
    pub instructions: bool,
    /// Adds the thread's name as a second frame.
    pub thread_names: bool,
    /// Adds each native frame's address as a frame of its own, with a `!` if it is blamed.
    pub addresses: bool,
    /// Labels a sample with the route of its request.
    pub routes: bool,
    /// A memory profile shows the allocated bytes, in place of the live ones.
    pub shows_allocated: bool,
}

/// Caches frame ids, so it must be given the same profile until [`Self::clear_frames`].
#[derive(Default)]
pub struct Resolver {
    options: ResolveOptions,
    symbolizer: Symbolizer,
    runtimes: RuntimeFrames,
    labels: CgroupLabels,
    wait_labels: WaitLabels,
    reasons: ReasonRules,
}

impl Resolver {
    pub fn new(symbolizer: Symbolizer, runtimes: RuntimeFrames, options: ResolveOptions) -> Self {
        let (labels, wait_labels, reasons) = Default::default();
        Self { options, symbolizer, runtimes, labels, wait_labels, reasons }
    }

    /// Interns the samples' stacks and labels in `profile`, and leaves it to the caller to record them.
    pub fn resolve(&mut self, mut batch: Batch, profile: &mut Profile) -> Vec<Sample> {
        self.symbolizer.begin_batch(std::mem::take(&mut batch.kernel_code));
        self.labels.begin_batch(std::mem::take(&mut batch.new_cgroups));
        self.runtimes.begin_batch(batch.epoch, &batch.code_objects, &batch.waiting_code);
        let files = batch.files();
        // A file that has been overwritten must be used neither to judge nor to name.
        files.iter().for_each(|file| file.check_for_overwrite());
        let set_aside = || files.iter().filter_map(|file| Some((file, file.trouble()?)));
        // What was worked out from a file before its failure was noticed may be wrong.
        let samples = loop {
            let before = set_aside().count();
            let samples = self.samples_of(&batch, profile);
            if set_aside().count() == before {
                break samples;
            }
        };
        let notes =
            set_aside().map(|(file, why)| placeholder::note_on(file.shown_path.clone(), why));
        notes.chain(batch.notes()).for_each(|note| profile.add_note(note));
        samples
    }

    fn samples_of(&mut self, batch: &Batch, profile: &mut Profile) -> Vec<Sample> {
        let stacks = batch.samples.iter().map(|(sample, process)| UserStack::of(sample, process));
        let stacks = Vec::from_iter(stacks);
        let judged = || batch.samples.iter().zip(&stacks);

        // Most stacks of tasks are in each round of the batch.
        let distinct_tasks = HashMap::from_iter(batch.tasks.iter().map(|it| (task_key(it), it)));

        let of_threads = judged().map(|((_, process), user)| (process, user.steps()));
        let of_tasks = distinct_tasks.values().map(|task| (&task.process, &*task.stack.native));
        let of_heaps = batch.heap_stacks.iter().map(|stack| (&stack.process, &*stack.steps));
        let in_files = of_threads.chain(of_tasks).chain(of_heaps).flat_map(|(process, steps)| {
            let locator = process.locator();
            steps.iter().filter_map(move |step| match locator.locate(step.entry()?) {
                Location::Binary { file, binary, entry } => Some((file, binary, entry)),
                _ => None,
            })
        });
        self.symbolizer.look_up_native(in_files, profile);
        let in_kernel = batch.samples.iter().flat_map(|(sample, _)| instructions(sample));
        self.symbolizer.look_up_kernel(in_kernel, profile);

        self.wait_labels.begin_batch();
        let mut samples = Vec::with_capacity(batch.samples.len());
        for ((raw, process), user) in judged() {
            self.add_samples(&mut samples, SampledStack { raw, process, user }, profile);
        }
        let mut resolved = HashMap::default();
        for task in &batch.tasks {
            let first =
                resolved.entry(task_key(task)).or_insert_with(|| self.task_sample(task, profile));
            samples.push(Sample { time: task.time, weight: task.weight, ..*first });
        }
        for stack in &batch.heap_stacks {
            samples.extend(in_bytes(self.heap_site(stack, profile), self.options.shows_allocated));
        }
        samples
    }

    /// Comes once the batch's samples are recorded, as it may change their stacks.
    pub fn end_batch(&mut self, profile: &mut Profile) {
        self.runtimes.end_batch(profile);
        self.symbolizer.end_batch(profile);
    }

    /// Gives every frame its final name, and returns the runtimes since the last call.
    pub fn end_window(&mut self, profile: &mut Profile) -> Vec<FoundRuntime> {
        self.wait_labels = WaitLabels::default();
        self.runtimes.end_window(profile)
    }

    pub fn cached_addresses(&self) -> usize {
        self.symbolizer.cached_addresses() + self.runtimes.cached_frames()
    }

    /// Forgets every frame id, once the profile has dropped its frames.
    pub fn clear_frames(&mut self) {
        self.symbolizer.clear_frames();
        self.runtimes.clear();
        self.reasons = ReasonRules::default();
    }

    pub fn symbolizer_usage(&self) -> Usage {
        self.symbolizer.usage()
    }

    /// A running thread has one sample. A wait has one for the time blocked, and one for the time runnable.
    fn add_samples(
        &mut self,
        samples: &mut Vec<Sample>,
        stack: SampledStack<'_>,
        profile: &mut Profile,
    ) {
        let SampledStack { raw, process, .. } = stack;
        let (verdict, mut frames) = self.frames(stack, profile);
        if raw.woken_thread().is_some() {
            return self.wait_labels.add_waker(raw, Stack { verdict, frames: &frames }, profile);
        }
        let SampleRecord { pid, tid, .. } = raw.record;
        // A walker finds the process's request, which only a thread that runs its script is serving.
        let runs_script = || frames.iter().any(|&id| profile.frame(id).is_script());
        let target = raw.section().first().filter(|_| self.options.routes && runs_script());
        let of_request = Labels::from_iter(target.and_then(route::of).map(|it| (label::ROUTE, it)));
        if let Some(bytes) = raw.site_bytes {
            drop_allocator(&mut frames, profile);
            let stack = profile.intern_stack(Stack { verdict, frames: &frames });
            let labels = self.labels(raw, process, of_request, profile);
            return samples.extend(in_bytes(
                Site { pid, stack, labels, bytes },
                self.options.shows_allocated,
            ));
        }
        profile.name_thread(pid, tid, raw.thread_name());
        let Some(wait) = raw.wait else {
            let stack = profile.intern_stack(Stack { verdict, frames: &frames });
            return samples.push(Sample {
                time: raw.time(),
                pid,
                tid,
                state: State::Running,
                weight: 1,
                stack,
                labels: self.labels(raw, process, of_request, profile),
                waker: 0,
            });
        };
        let kernel = frames.iter().rev().map(|&id| profile.frame(id));
        let kernel =
            kernel.filter(|it| it.role == Role::Kernel && it.unnamed.is_none()).map(|it| &*it.name);
        let blocked = reason::of_blocked(
            &raw.record,
            &wait.cause,
            wait.time.state,
            process.is_kernel_thread,
            kernel,
        );
        let blocked = self.reasons.settle(blocked, &frames, profile);
        for (reason, Periods { count: weight, end: time }) in
            [(blocked, wait.time.blocked), (Reason::Cpu, wait.time.runnable)]
        {
            if weight > 0 {
                let (mut of_wait, waker) = match reason {
                    Reason::Cpu => (Labels::new(), None),
                    _ => (self.wait_labels.of_blocked(raw, reason), raw.waker.as_ref()),
                };
                of_wait.extend(of_request.clone());
                frames.push(profile.intern(reason.frame()));
                let stack = profile.intern_stack(Stack { verdict, frames: &frames });
                samples.push(Sample {
                    time,
                    pid,
                    tid,
                    state: State::Waiting(reason),
                    weight,
                    stack,
                    labels: self.labels(raw, process, of_wait, profile),
                    waker: waker.map_or(0, |waker| waker.tid),
                });
                frames.pop();
            }
        }
    }

    fn task_sample(&mut self, task: &TaskSample, profile: &mut Profile) -> Sample {
        let TaskSample { time, pid, weight, ref process, .. } = *task;
        let (verdict, frames) =
            task_frames::of(task, &mut self.symbolizer, &mut self.runtimes, profile);
        let mut labels = self.labels.of_process(pid);
        labels.extend(process.command_line.clone().map(|line| (label::COMMAND_LINE, line)));
        let (stack, labels) = (
            profile.intern_stack(Stack { verdict, frames: &frames }),
            profile.intern_labels(&labels),
        );
        Sample {
            time,
            pid,
            tid: 0,
            state: State::Waiting(task.stack.reason),
            weight,
            stack,
            labels,
            waker: 0,
        }
    }

    fn heap_site(
        &mut self,
        HeapStack { process, steps, bytes }: &HeapStack,
        profile: &mut Profile,
    ) -> Site {
        let (verdict, mut frames) =
            task_frames::native(process, steps, &mut self.symbolizer, &mut self.runtimes, profile);
        frames.insert(
            0,
            profile.intern(Frame::new(Role::Process, process.name.clone().unwrap_or_default())),
        );
        let (pid, stack) =
            (process.key().pid, profile.intern_stack(Stack { verdict, frames: &frames }));
        let labels = profile.intern_labels(&self.labels.of_process(pid));
        Site { pid, stack, labels, bytes: *bytes }
    }

    fn labels(
        &mut self,
        raw: &RawSample,
        process: &Snapshot,
        of_sample: Labels,
        profile: &mut Profile,
    ) -> LabelsId {
        const GIL_HOLDER: u32 = SampleRecord::HOLDS_GIL | SampleRecord::GIL_IS_WANTED;
        let mut labels = Cow::Borrowed(self.labels.get(raw.record.cgroup_id, raw.record.pid));
        let more = [
            (label::COMMAND_LINE, raw.title.as_ref().or(process.command_line.as_ref()).cloned()),
            (
                label::GIL_HOLDER,
                (raw.record.flags & GIL_HOLDER == GIL_HOLDER).then(|| label::TRUE.into()),
            ),
            (
                label::NEVER_RAN,
                raw.wait.filter(|wait| wait.time.never_ran).map(|_| label::TRUE.into()),
            ),
        ];
        let more = more.into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
        for (key, value) in more.chain(of_sample) {
            labels.to_mut().insert(key, value);
        }
        profile.intern_labels(&labels)
    }

    /// The frames are from the process's name to the leaf.
    fn frames(
        &mut self,
        stack: SampledStack<'_>,
        profile: &mut Profile,
    ) -> (Verdict, Vec<FrameId>) {
        let SampledStack { raw, process, user } = stack;
        let thread_name = || printable(raw.thread_name());
        let process_name = process.name.clone().unwrap_or_else(|| thread_name().into());
        let mut frames = Vec::with_capacity(2 * (user.steps().len() + raw.kernel.entries.len()));
        frames.push(profile.intern(Frame::new(Role::Process, process_name)));
        if self.options.thread_names {
            frames.push(profile.intern(Frame::new(Role::Thread, thread_name())));
        }
        let (symbolizer, runtimes) = (&mut self.symbolizer, &mut self.runtimes);
        let shows_addresses = self.options.addresses;
        let keeps_instruction =
            self.options.instructions && raw.wait.is_none() && raw.kernel.entries.is_empty();
        let mut verdict =
            UserFrames { stack, symbolizer, runtimes, profile, shows_addresses, keeps_instruction }
                .push_to(&mut frames);
        if raw.kernel.hit_limit {
            frames.push(profile.intern(Marker::TooDeep.into()));
            verdict = verdict.max(Verdict::TooDeep);
        }
        for address in instructions(raw).rev() {
            let id = self.symbolizer.kernel_frame(address);
            let frame = profile.frame(id);
            if raw.wait.is_some() && reason::is_scheduler_or_tracing(&frame.name) {
                break;
            }
            // Consecutive kernel frames without a name are shown as one.
            if frames.last() != Some(&id) || frame.unnamed.is_none() {
                frames.push(id);
            }
        }
        (verdict, frames)
    }
}

/// Two task samples of a batch have the same key if they differ only in time and weight.
fn task_key(task: &TaskSample) -> (*const Snapshot, &TaskStack) {
    (Arc::as_ptr(&task.process), &task.stack)
}

/// The addresses to look up in a kernel walk, which is trusted as it stands.
fn instructions(sample: &RawSample) -> impl DoubleEndedIterator<Item = u64> {
    sample.kernel.entries.iter().enumerate().map(|(depth, &address)| {
        let is_interrupted = depth == 0 && sample.wait.is_none();
        let entry =
            if is_interrupted { StackEntry::InstructionPointer } else { StackEntry::ReturnAddress };
        entry(RuntimeAddress(address)).instruction().0
    })
}
