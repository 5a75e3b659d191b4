//! A target and the loaded program that samples it, kept in step as processes come and go.

use std::future::poll_fn;
use std::task::Poll;

use anyhow::Result;
use profiler_common::wait::WaitRecord;

use super::events::{EventSource, Then};
use crate::sampler::{Changes, OpenWaits, RawBatch, Sampler};
use crate::sys::clock::Time;
use crate::target::Target;

/// A server that forks all the time has new descendants at each listing.
const MAX_LISTINGS: usize = 3;

pub struct Attachment {
    target: Target,
    pub sampler: Sampler,
}

impl Attachment {
    /// `sampler` must have been loaded for `target`.
    pub fn new(target: Target, sampler: Sampler) -> Result<Self> {
        let mut attachment = Self { target, sampler };
        attachment.follow_late_descendants()?;
        Ok(attachment)
    }

    pub fn retarget(&mut self, target: Target) -> Result<()> {
        self.sampler.retarget(&target)?;
        self.target = target;
        self.follow_late_descendants()
    }

    /// Waits until one of the target's listed processes exits, and returns its pid.
    pub async fn next_exit(&self) -> u32 {
        let first_to_exit = poll_fn(|context| {
            let mut running = self.target.selection().processes.iter();
            let exited = running.find(|process| process.poll_exit(context).is_ready());
            exited.map_or(Poll::Pending, |process| Poll::Ready(process.pid))
        });
        first_to_exit.await
    }

    /// Takes an exited process out of the target, before its pid can be reused.
    pub fn remove_exited(&mut self, pid: u32) -> Result<()> {
        log::debug!("pid {pid} has exited");
        if let Target::Selected(selection) = &mut self.target {
            selection.processes.retain(|process| process.pid != pid);
            selection.exited.push(pid);
        }
        self.sampler.retarget(&self.target)
    }

    /// Adds the processes that were forked after their parent was listed, but before the kernel followed it.
    fn follow_late_descendants(&mut self) -> Result<()> {
        for _ in 0..MAX_LISTINGS {
            let Target::Selected(selection) = &mut self.target else { return Ok(()) };
            let (before, named) = (selection.pid_count(), selection.to_list_again.clone());
            selection.add_descendants(named, self.sampler.max_pids());
            if selection.pid_count() == before {
                break;
            }
            self.sampler.retarget(&self.target)?;
        }
        if let Target::Selected(selection) = &mut self.target {
            selection.to_list_again.clear();
        }
        Ok(())
    }
}

impl EventSource for Attachment {
    fn target(&self) -> &Target {
        &self.target
    }

    fn now(&self) -> Time {
        Time::now()
    }

    fn take_samples(&mut self, then: Then) -> Result<RawBatch> {
        self.sampler.take_samples(then == Then::GoOn)
    }

    fn take_changes(&mut self) -> Changes {
        self.sampler.take_changes()
    }

    fn follow_hotplug(&mut self) -> Option<Time> {
        self.sampler.follow_hotplug()
    }

    fn list_open_waits(&mut self, has_stack: impl Fn(&WaitRecord) -> bool) -> Result<OpenWaits> {
        self.sampler.list_open_waits(&self.target, has_stack)
    }
}
