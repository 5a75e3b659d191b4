//! The clock events of all CPUs, as CPUs go and come.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::task::{Context, Poll};
use std::time::Duration;

use rustix::io::Errno;

use super::cpu::{CpuClock, Ticks};
use super::event::Changes;
use super::held_files::MappingReports;
use crate::sys::clock::Time;

/// Each look interrupts every CPU.
const HOTPLUG_INTERVAL: Duration = Duration::from_millis(900);

pub struct Clocks {
    by_cpu: BTreeMap<u32, CpuClock>,
    ticks: Ticks,
    program: OwnedFd,
    /// Once there are reports, they wake us in place of the records. None if records have been missed.
    reports: Option<MappingReports>,
    /// Records that are read but not yet taken, or are too new to be sure of their order.
    pending: Changes,
    last_check: Time,
    pub throttles: u64,
    pub cpus_added: u64,
}

impl Clocks {
    pub fn open(ticks: Ticks, program: OwnedFd, reports: MappingReports) -> io::Result<Self> {
        let mut clocks = Self {
            by_cpu: BTreeMap::new(),
            ticks,
            program,
            reports: Some(reports),
            pending: Changes::default(),
            last_check: Time::now(),
            throttles: 0,
            cpus_added: 0,
        };
        clocks.open_missing()?;
        Ok(clocks)
    }

    pub fn poll_readable(&self, context: &mut Context<'_>) -> Poll<()> {
        let ready = self.by_cpu.values().filter(|clock| clock.poll_readable(context).is_ready());
        let ready = ready.count() > 0;
        let is_urgent = self.reports.as_ref().is_some_and(|it| it.poll_urgent(context).is_ready());
        if ready || is_urgent || !self.pending.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Empties the buffers, and says whether any records are waiting.
    pub fn collect(&mut self) -> bool {
        self.collect_reports();
        self.collect_records();
        !self.pending.is_empty()
    }

    fn collect_reports(&mut self) {
        if self.reports.as_mut().is_some_and(|it| it.drain(&mut self.pending.reports)) {
            self.set_waking(false);
        }
    }

    fn collect_records(&mut self) {
        for clock in self.by_cpu.values_mut() {
            self.throttles += clock.drain(&mut self.pending);
        }
        // Records that no report counts, such as those of renamed threads, can fill a buffer.
        if self.pending.missed_since.is_some() && self.reports.take().is_some() {
            self.set_waking(true);
        }
    }

    fn set_waking(&mut self, wakes: bool) {
        if let Err(error) = self.by_cpu.values_mut().try_for_each(|it| it.set_waking(wakes)) {
            log::warn!("cannot watch for new processes, whose files may go unnamed: {error}");
        }
    }

    /// All records from before this call.
    pub fn changes(&mut self) -> Changes {
        // Each report's record is then from before the horizon.
        self.collect_reports();
        // A later record may be read ahead of its cause, which went to a buffer that was read first.
        let horizon = Time::now();
        self.collect_records();
        let mut changes = std::mem::take(&mut self.pending);
        let processes = &mut changes.processes;
        processes.sort_by_key(|change| change.time);
        self.pending.processes =
            processes.split_off(processes.partition_point(|change| change.time <= horizon));
        changes
    }

    /// Starts on CPUs that have come online. Says since when one may have run unobserved.
    pub fn follow_hotplug(&mut self) -> Option<Time> {
        if Time::now().since(self.last_check) < HOTPLUG_INTERVAL {
            return None;
        }
        let last_check = std::mem::replace(&mut self.last_check, Time::now());
        self.by_cpu.retain(|_, clock| !clock.has_stopped());
        let before: Vec<_> = self.by_cpu.keys().copied().collect();
        if let Err(error) = self.open_missing() {
            log::warn!("cannot check for CPUs that have come online: {error}");
        }
        let added = self.by_cpu.keys().filter(|cpu| before.binary_search(cpu).is_err());
        let added = added.inspect(|cpu| log::debug!("CPU {cpu} came online")).count();
        self.cpus_added += added as u64;
        (added > 0).then_some(last_check)
    }

    fn open_missing(&mut self) -> io::Result<()> {
        for cpu in aya::util::online_cpus().map_err(|(_, error)| error)? {
            if self.by_cpu.contains_key(&cpu) {
                continue;
            }
            match CpuClock::open(cpu, self.ticks, self.program.as_fd()) {
                Ok(clock) => drop(self.by_cpu.insert(cpu, clock)),
                // It went offline again just now.
                Err(error) if Errno::from_io_error(&error) == Some(Errno::NODEV) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
