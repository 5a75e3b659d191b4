//! What the pipeline produces: one observation of one thread.

use super::state::State;
use crate::sys::clock::Time;

/// One observation. The ids refer to the profile that has interned the stack and the labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// When the sample was taken. For a wait, the end of the periods that it stands for.
    pub time: Time,
    /// Zero for interrupt work on an idle CPU, as is `tid`.
    pub pid: u32,
    /// Zero for a task, such as a parked goroutine, which has no thread.
    pub tid: u32,
    pub state: State,
    /// How many sampling periods the sample stands for.
    pub weight: u32,
    pub stack: StackId,
    pub labels: LabelsId,
    /// The thread that has ended this wait. Zero if none is known.
    pub waker: u32,
}

/// Identifies a stack until its profile merges or replaces stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LabelsId(pub(super) u32);

/// Samples that agree in all of this are summed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SampleKey {
    pub stack: StackId,
    pub labels: LabelsId,
    /// None if the pid is not known, or not wanted.
    pub pid: Option<u32>,
    pub state: State,
}

impl Sample {
    pub fn key(&self) -> SampleKey {
        let Self { stack, labels, pid, state, .. } = *self;
        SampleKey { stack, labels, pid: (pid != 0).then_some(pid), state }
    }
}
