//! What the tracker reads from the kernel, behind a trait that tests can fill.

use anyhow::Result;
use profiler_common::wait::WaitRecord;

use crate::sampler::{Changes, OpenWaits, RawBatch};
use crate::sys::clock::Time;
use crate::target::Target;

/// Whether the kernel keeps sampling after its samples have been taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Then {
    GoOn,
    Stop,
}

/// A target's samples, side-band records and waits.
pub trait EventSource {
    fn target(&self) -> &Target;
    /// The time on the clock that the events are stamped with.
    fn now(&self) -> Time;
    /// All samples from before this call.
    fn take_samples(&mut self, then: Then) -> Result<RawBatch>;
    /// All side-band records from before this call.
    fn take_changes(&mut self) -> Changes;
    /// Starts on CPUs that have come online. Returns since when one may have run unobserved.
    fn follow_hotplug(&mut self) -> Option<Time>;
    /// The waits that are open now, and the stacks of those for which `has_stack` is false.
    fn list_open_waits(&mut self, has_stack: impl Fn(&WaitRecord) -> bool) -> Result<OpenWaits>;
}
