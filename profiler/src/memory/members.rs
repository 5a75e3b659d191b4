//! The processes of a memory recording: their resident sets, their CPU time, and their own heap profiles.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::own_profile::OwnProfile;
use super::probes::may_be_probed;
use crate::process::{ProcessKey, Snapshot};
use crate::runtime::Runtimes;
use crate::sys::clock::Time;
use crate::sys::procfs::{self, Stat, Status};

/// A process's blocks are kept for this long after its exit, which may be what ends the recording.
pub const LAST_MOMENTS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Members {
    by_pid: HashMap<u32, Member>,
    /// The CPU time of the processes that are gone.
    past_cpu: Duration,
    has_begun: bool,
    /// The kernel's table has blocks that no longer count.
    pub has_stale_blocks: bool,
}

pub struct Member {
    pub process: Arc<Snapshot>,
    exited: Option<Time>,
    /// The thread to which the probes are tied.
    tid: Option<u32>,
    /// Older blocks may have been freed while no probe was there to see it.
    probed_since: Time,
    pub rss: Rss,
    first_cpu: Option<Duration>,
    /// The CPU time since the first look.
    cpu: Duration,
    pub own_profile: Option<OwnProfile>,
}

/// A resident set, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Rss {
    pub start: u64,
    pub end: u64,
    /// What a child has from its fork. Those are its parent's pages, so `end` leaves them out.
    inherited: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BlockState {
    Live,
    /// The block's process has exited, or has started another program.
    Gone,
    /// The block's process has been without probes since.
    Unknown,
}

impl Members {
    /// `process` is None once it has exited.
    pub fn update(&mut self, pid: u32, process: Option<&Arc<Snapshot>>, runtimes: &Runtimes) {
        let Some(process) = process else {
            self.by_pid.entry(pid).and_modify(|it| it.exited = it.exited.or(Some(Time::now())));
            return;
        };
        if self.by_pid.get(&pid).is_none_or(|it| it.exited.is_some()) {
            // Blocks are only added up if their processes have lived at the same time.
            self.forget(|it| it.exited.is_some());
            let is_child = self.has_begun && !self.by_pid.is_empty();
            self.by_pid.insert(pid, Member::new(process.clone(), is_child));
        }
        let Some(member) = self.by_pid.get_mut(&pid) else { return };
        if member.process.key() != process.key() {
            (member.rss.inherited, member.own_profile) = (0, None);
            (member.tid, member.probed_since) = (procfs::living_thread(pid), Time::default());
            self.has_stale_blocks = true;
        }
        member.process = process.clone();
        if member.own_profile.is_none() {
            member.own_profile = runtimes.heap_reader(process).map(OwnProfile::new);
        }
        if !may_be_probed(process) {
            (member.probed_since, self.has_stale_blocks) = (Time(u64::MAX), true);
        }
    }

    /// Looks at each process. Returns those that need new probes.
    pub fn read(&mut self, now: Time, reads_own_profiles: bool) -> Vec<Arc<Snapshot>> {
        let mut unprobed = Vec::new();
        for (&pid, member) in self.by_pid.iter_mut().filter(|(_, it)| it.exited.is_none()) {
            let Some(tid) = procfs::living_thread(pid) else { continue };
            if member.tid.replace(tid) != Some(tid) {
                (member.probed_since, self.has_stale_blocks) = (member.probed_since.max(now), true);
                log::debug!("the probes of pid {pid} move to thread {tid}");
                unprobed.push(member.process.clone());
            }
            member.read_usage();
            if !self.has_begun {
                member.rss.start = member.rss.end;
            }
            let own_profile = member.own_profile.as_mut().filter(|_| reads_own_profiles);
            own_profile.into_iter().for_each(|own| own.read(!self.has_begun));
        }
        self.has_begun = true;
        // Once all have exited, time stands still, however long the agent takes to notice.
        let end = self.iter().map(|it| it.exited.unwrap_or(now)).max().unwrap_or(now);
        self.forget(|it| it.exited.is_some_and(|exited| end.since(exited) > LAST_MOMENTS));
        unprobed
    }

    /// What has exited holds nothing, unless the recording has ended because all has.
    pub fn end(&mut self) {
        if !self.have_exited() {
            self.forget(|it| it.exited.is_some());
        }
    }

    pub fn have_exited(&self) -> bool {
        self.by_pid
            .iter()
            .all(|(&pid, it)| it.exited.is_some() || procfs::living_thread(pid).is_none())
    }

    /// `process` is None if the block's sample is not at hand.
    pub fn state_of(&self, pid: u32, process: Option<ProcessKey>, allocated: Time) -> BlockState {
        match self.by_pid.get(&pid) {
            Some(it) if process.is_some_and(|key| key != it.process.key()) => BlockState::Gone,
            Some(it) if allocated < it.probed_since => BlockState::Unknown,
            Some(_) => BlockState::Live,
            None => BlockState::Gone,
        }
    }

    pub fn has(&self, pid: u32) -> bool {
        self.by_pid.contains_key(&pid)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member> {
        self.by_pid.values()
    }

    pub fn own_profiles(&self) -> impl Iterator<Item = &OwnProfile> {
        self.iter().filter_map(|it| it.own_profile.as_ref())
    }

    pub fn cpu(&self) -> Duration {
        self.past_cpu + self.iter().map(|it| it.cpu).sum::<Duration>()
    }

    fn forget(&mut self, is_past: impl Fn(&Member) -> bool) {
        for (_, member) in self.by_pid.extract_if(|_, it| is_past(it)) {
            self.past_cpu += member.cpu;
            self.has_stale_blocks = true;
        }
    }
}

impl Member {
    fn new(process: Arc<Snapshot>, is_child: bool) -> Self {
        let mut member = Self {
            tid: procfs::living_thread(process.key().pid),
            process,
            exited: None,
            probed_since: Time::default(),
            rss: Rss::default(),
            first_cpu: None,
            cpu: Duration::ZERO,
            own_profile: None,
        };
        member.read_usage();
        member.rss = match is_child {
            true => Rss { inherited: member.rss.end, ..Rss::default() },
            false => Rss { start: member.rss.end, ..member.rss },
        };
        member
    }

    fn read_usage(&mut self) {
        if let Some((bytes, _)) = self.tid.and_then(Status::of).and_then(|it| it.rss_and_its_peak())
        {
            self.rss.end = bytes.saturating_sub(self.rss.inherited);
        }
        if let Some(Stat { cpu, .. }) = Stat::of(self.process.key().pid) {
            self.cpu = cpu.saturating_sub(*self.first_cpu.get_or_insert(cpu));
        }
    }
}
