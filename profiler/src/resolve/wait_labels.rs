//! Labels a wait with what it was on, and with who ended it.
//!
//! Which of a waker's functions is the program's own is only known once the recording is over. Until
//! then the waker's stack is an entry without samples, and shares a [`label::WAKER_STACK`] with its waits.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use profiler_common::wait_detail::ObjectKind;

use crate::profile::{FrameId, Labels, Profile, Reason, SampleKey, Stack, State, label};
use crate::sampler::{RawSample, WaitObject};
use crate::sys::clock::Time;

/// The most distinct objects of one kind in a window. Waits on further ones name none.
const MAX_OBJECTS: usize = 1000;
/// The most distinct stacks of wakers in a window. Further wakers have no function.
const MAX_STACKS: usize = 8000;

#[derive(Default)]
pub struct WaitLabels {
    /// The names so far, by their [`ObjectKind`].
    objects: HashMap<u32, HashSet<Arc<str>>>,
    /// The label's value for each stack of a waker.
    stacks: HashMap<Vec<FrameId>, Arc<str>>,
    /// The label's value for each waker's sample of this batch, by thread and time.
    sampled: HashMap<(u32, u64), Arc<str>>,
}

impl WaitLabels {
    pub fn begin_batch(&mut self) {
        self.sampled.clear();
    }

    /// Must come before the wait that the waker has ended.
    pub fn add_waker(&mut self, waker: &RawSample, stack: Stack<'_>, profile: &mut Profile) {
        let count = self.stacks.len();
        if count >= MAX_STACKS && !self.stacks.contains_key(stack.frames) {
            return;
        }
        let value =
            self.stacks.entry(stack.frames.into()).or_insert_with(|| count.to_string().into());
        let labels =
            profile.intern_labels(&Labels::from_iter([(label::WAKER_STACK, value.clone())]));
        let stack = profile.intern_stack(stack);
        profile.add(SampleKey { stack, labels, pid: None, state: State::Running }, 0);
        self.sampled.insert((waker.record.tid, waker.record.time_ns), value.clone());
    }

    /// The labels of the time in which the thread was blocked for that reason.
    pub fn of_blocked(&mut self, wait: &RawSample, reason: Reason) -> Labels {
        let object =
            wait.waits_on.as_ref().filter(|it| is_telling(it, wait, reason) && self.admit(it));
        let waker = wait.waker.as_ref();
        let stack = waker.and_then(|waker| {
            let Time(sampled) = waker.sampled?;
            self.sampled.get(&(waker.tid, sampled))
        });
        let labels = [
            (label::WAITS_ON, object.map(|object| &object.name)),
            (label::ENDED_BY_PROCESS, waker.map(|waker| &waker.process)),
            (label::WAKER_STACK, stack),
        ];
        labels.into_iter().filter_map(|(key, value)| Some((key, value?.clone()))).collect()
    }

    fn admit(&mut self, object: &WaitObject) -> bool {
        let names = self.objects.entry(object.kind as u32).or_default();
        names.contains(&object.name)
            || (names.len() < MAX_OBJECTS && names.insert(object.name.clone()))
    }
}

/// A futex says little unless it is a lock. A runtime with its own walker may park each thread on a futex
/// of that thread's, whatever the lock. A frozen thread waits on nothing.
fn is_telling(object: &WaitObject, wait: &RawSample, reason: Reason) -> bool {
    match object.kind {
        ObjectKind::Futex => reason == Reason::Lock && wait.native_walker().is_none(),
        _ => reason != Reason::Stopped,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_objects_of_one_kind_leave_room_for_the_others() {
        let mut labels = WaitLabels::default();
        let mut admit =
            |kind, number: u64| labels.admit(&WaitObject { kind, name: number.to_string().into() });
        assert_eq!((0..5000).filter(|&it| admit(ObjectKind::Futex, it)).count(), MAX_OBJECTS);
        assert!(admit(ObjectKind::Futex, 0) && admit(ObjectKind::Pipe, 5000));
    }
}
