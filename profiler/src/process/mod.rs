//! Address spaces over time, so that a sample is resolved against the mappings of its time.

pub mod command_line;
mod file;
mod file_cache;
mod files;
mod fingerprint;
mod identity;
mod mappings;
mod moved;
mod process_cache;
mod read;
mod snapshot;
mod table;
mod thread;
mod timeline;
mod titles;
mod version;

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use profiler_common::title::RawTitle;

pub use self::file::{FileId, MappedFile, Unusable};
pub use self::file_cache::FileCache;
use self::files::{Files, open_jitdump};
use self::identity::Identity;
pub use self::identity::ProcessKey;
pub use self::process_cache::ProcessCache;
use self::read::{mapping_bytes, mapping_of, perf_map_location};
pub use self::snapshot::{CodeMapping, Location, Locator, PerfMapLocation, Snapshot};
pub use self::table::{ProcessTable, Procfs};
pub use self::thread::Thread;
use self::timeline::Timeline;
use self::titles::ReadLine;
use crate::binary::{RuntimeHooks, Trouble};
use crate::sampler::{Change, ChangeKind, RawSample};
use crate::sys::budget::Charge;
use crate::sys::clock::Time;
use crate::sys::procfs::MappingRecord;
use crate::text::printable;

const LONGEST_REREAD_WAIT: Duration = Duration::from_mins(10);

pub struct Processes {
    tracked: HashMap<u32, Timeline>,
    /// When each other process last changed: what `/proc` shows of it has held since then.
    untracked: HashMap<u32, Time>,
    /// Changes before this time may have been missed.
    missed_until: Time,
    /// The processes whose mappings are new, or that have exited.
    changed: HashSet<u32>,
    files: Files,
    table: Box<dyn ProcessTable>,
}

impl Processes {
    /// Reads this machine's `/proc`.
    pub fn new(hooks: RuntimeHooks) -> Self {
        Self::with_table(hooks, Box::new(Procfs))
    }

    pub fn with_table(hooks: RuntimeHooks, table: Box<dyn ProcessTable>) -> Self {
        let (tracked, untracked, missed_until, changed) = Default::default();
        Self { tracked, untracked, missed_until, changed, files: Files::new(hooks), table }
    }

    pub fn is_tracked(&self, pid: u32) -> bool {
        self.tracked.get(&pid).is_some_and(|timeline| !timeline.is_reused)
    }

    pub fn at(&self, pid: u32, time: Time) -> Option<&Arc<Snapshot>> {
        self.tracked.get(&pid)?.at(time)
    }

    /// The latest snapshot. None once the process has exited.
    pub fn now(&self, pid: u32) -> Option<&Arc<Snapshot>> {
        self.tracked.get(&pid).filter(|timeline| timeline.exited_at.is_none())?.at(Time(u64::MAX))
    }

    pub fn living(&self) -> impl Iterator<Item = u32> {
        let is_living = |&pid: &u32| {
            self.now(pid).is_some() && self.table.stat(pid).is_some_and(|stat| !stat.is_exiting)
        };
        self.tracked.keys().copied().filter(is_living)
    }

    /// The processes for which [`Self::now`] may have other mappings than at the last call, apart
    /// from more of a runtime's generated code.
    pub fn take_changed(&mut self) -> HashSet<u32> {
        std::mem::take(&mut self.changed)
    }

    /// Starts tracking a running process. Replay the changes up to now before asking about it.
    pub fn adopt(&mut self, pid: u32) {
        let since = self.untracked.remove(&pid).unwrap_or_default().max(self.missed_until);
        let fresh = self.read(pid);
        self.resume(pid, since, fresh);
    }

    /// Reads the command line of each of these processes that has none. Replay the changes up to now
    /// afterwards.
    pub fn read_missing_command_lines(&mut self, pids: &[u32]) {
        for &pid in pids {
            let Some(timeline) = self.tracked.get_mut(&pid) else { continue };
            if !timeline.was_sampled
                && timeline.steady_line().is_none()
                && let Some(line) = read_line(&*self.table, pid, timeline)
            {
                timeline.set_command_line(Some(line));
            }
        }
    }

    /// Reads a command line again at the program's first sample, as a server's workers change theirs,
    /// and in each batch where a sample carries no title. Replay the changes up to now afterwards.
    pub fn read_sampled_command_lines(&mut self, samples: &[RawSample]) {
        let mut read = HashSet::default();
        for sample in samples {
            let pid = sample.record.pid;
            let Some(timeline) = self.tracked.get_mut(&pid) else { continue };
            let is_wanted = !timeline.was_sampled || sample.section::<RawTitle>().is_empty();
            if !is_wanted || sample.time() < timeline.begun_at || !read.insert(pid) {
                continue;
            }
            let line = read_line(&*self.table, pid, timeline);
            timeline.fresh_line = line.as_ref().map(|line| line.text.clone());
            if !std::mem::replace(&mut timeline.was_sampled, true) && line.is_some() {
                timeline.set_command_line(line);
                self.changed.insert(pid);
            }
        }
    }

    /// Gives each sample the title of its time, if that is known.
    pub fn add_titles(&mut self, samples: &mut [RawSample]) {
        let mut fresh_lines = HashMap::default();
        for sample in samples {
            let (pid, time) = (sample.record.pid, sample.time());
            let Some(timeline) = self.tracked.get_mut(&pid) else { continue };
            let read = timeline.at(time).and_then(|process| process.read_line.as_ref());
            let carried = sample.section().first().and_then(|it| titles::of_sample(it, read));
            if time < timeline.begun_at {
                sample.title = carried;
                continue;
            }
            let steady = timeline.steady_line();
            let fresh = fresh_lines
                .entry(pid)
                .or_insert_with(|| timeline.fresh_line.take().map(|it| timeline.admit_title(it)));
            // The agent has just found a listed thread asleep, so the title of now is that of its wait.
            let is_listed = sample.wait.is_some_and(|wait| wait.is_listed);
            sample.title = (carried.map(|title| timeline.admit_title(title)))
                .or_else(|| fresh.clone().filter(|_| is_listed));
            self.changed.extend((timeline.steady_line() != steady).then_some(pid));
        }
    }

    /// Stops tracking the processes that are no longer wanted.
    pub fn retain(&mut self, is_wanted: impl Fn(u32) -> bool) {
        self.changed.extend(self.tracked.extract_if(|&pid, _| !is_wanted(pid)).map(|(pid, _)| pid));
    }

    /// Corrects mappings that the code in the samples contradicts.
    pub fn check_with_samples(&mut self, samples: &[RawSample]) {
        let mut has_unknown_leaf = HashMap::<u32, bool>::default();
        let mut checked = Default::default();
        for sample in samples {
            let (pid, Some(leaf)) = (sample.record.pid, sample.leaf_address()) else { continue };
            let Some(timeline) = self.tracked.get_mut(&pid) else { continue };
            timeline.has_runtime_frames |=
                sample.native_walker().is_some() && sample.time() >= timeline.begun_at;
            let Some(process) = timeline.at(sample.time()) else { continue };
            let found = process.mappings.at(leaf);
            *has_unknown_leaf.entry(pid).or_default() |= found.is_none();
            // Only a process that generates code has any to move, so no other's file is read.
            if let Some((range, wrong)) = found.filter(|_| process.mappings.has_generated())
                && let Some(right) = moved::correction(wrong, leaf, &sample.record.leaf_code)
            {
                timeline.correct(sample.time(), range, &wrong.clone(), right);
                self.changed.insert(pid);
            }
            if moved::check_frames(timeline, sample, &mut checked) {
                self.changed.insert(pid);
            }
        }
        has_unknown_leaf.into_iter().for_each(|(pid, has)| self.reread_if_incomplete(pid, has));
    }

    /// The failure to open a file may have passed, and `mremap` moves code without a record.
    fn reread_if_incomplete(&mut self, pid: u32, has_unknown_leaf: bool) {
        let Some(known) = self.now(pid).cloned() else { return };
        let may_open = |file: &Arc<MappedFile>| {
            use Unusable::{Overwritten, SetAside, Unreadable};
            matches!(file.why_closed(), Some(Unreadable | Overwritten | SetAside(_)))
        };
        let has_gaps =
            || has_unknown_leaf || known.trouble.is_some() || known.files().any(may_open);
        let reread = &mut self.tracked.entry(pid).or_default().reread;
        if reread.is_due() && has_gaps() {
            reread.fail(LONGEST_REREAD_WAIT);
            let since = self.table.now();
            if let Some(fresh) = self.read(pid).filter(|fresh| fresh.files().next().is_some()) {
                let perf_map = known.perf_map.clone().or(fresh.perf_map.clone());
                let identity = known.identity.clone();
                self.resume(pid, since, Some(Snapshot { identity, perf_map, ..fresh }));
            }
        }
    }

    /// `is_wanted` is asked about a process that we do not track when it starts a new program.
    pub fn apply(&mut self, change: Change, is_wanted: impl Fn(u32) -> bool) {
        let Change { time, pid, tid, kind } = change;
        match kind {
            ChangeKind::Forked { parent } => {
                if let Some(timeline) = self.tracked.get_mut(&parent) {
                    confirm_root(parent, timeline, &mut self.files);
                }
                match self.tracked.get(&parent).filter(|it| !it.is_reused).map(Timeline::latest) {
                    Some(parent) => {
                        self.begin(pid, time, Snapshot { perf_map: None, jitdump: None, ..parent })
                    }
                    None => self.leave_untracked(pid, time),
                }
            }
            ChangeKind::Executed { name } if self.is_tracked(pid) || is_wanted(pid) => {
                let inherited = self.tracked.get(&pid).and_then(|it| it.current()?.root.clone());
                let snapshot = Snapshot {
                    name: Some(printable(name).into()),
                    root: inherited.or_else(|| self.files.root_of(pid)),
                    ..Snapshot::default()
                };
                self.begin(pid, time, snapshot);
                self.tracked.entry(pid).or_default().has_inherited_root = true;
            }
            _ if !self.is_tracked(pid) => {
                if matches!(kind, ChangeKind::Executed { .. } | ChangeKind::Mapped(_)) {
                    self.untracked.insert(pid, time);
                }
            }
            ChangeKind::Mapped(record) => {
                self.revive(pid, tid, time);
                self.map(Thread { pid, tid }, time, &record);
            }
            _ => self.update(pid, tid, time, kind),
        }
    }

    /// After missed records: reads `/proc` again, and distrusts whatever has changed since.
    pub fn recover(&mut self, missed_since: Time) {
        log::debug!("side-band records were missed; reading /proc again");
        self.missed_until = self.table.now();
        let living = self
            .tracked
            .iter()
            .filter(|(_, timeline)| !timeline.is_reused)
            .filter(|(_, timeline)| timeline.exited_at.is_none_or(|exit| exit >= missed_since));
        for pid in living.map(|(&pid, _)| pid).collect::<Vec<_>>() {
            let fresh = self.read(pid);
            let timeline = self.tracked.entry(pid).or_default();
            // The process may have started another program meanwhile.
            timeline.set_command_line(None);
            timeline.was_sampled = false;
            timeline
                .keep_confirmed_since(missed_since, fresh.as_ref().unwrap_or(&Snapshot::default()));
            self.resume(pid, self.missed_until, fresh);
        }
    }

    /// Drops what only samples from before `time` could need, and confirms the root of each process.
    pub fn forget_before(&mut self, time: Time) {
        self.untracked.retain(|_, changed| *changed > time);
        self.tracked.retain(|&pid, timeline| {
            confirm_root(pid, timeline, &mut self.files);
            timeline.forget_before(time);
            timeline.exited_at.is_none_or(|exit| exit > time)
        });
        self.files.remove_closed();
    }

    fn read(&mut self, pid: u32) -> Option<Snapshot> {
        let charge = &mut self.tracked.entry(pid).or_default().charge;
        *charge = Charge::default();
        read::snapshot(&*self.table, pid, &mut self.files, charge)
    }

    fn resume(&mut self, pid: u32, since: Time, fresh: Option<Snapshot>) {
        self.changed.insert(pid);
        let timeline = self.tracked.entry(pid).or_default();
        timeline.threads = self.table.threads(pid).into_iter().collect();
        if self.table.stat(pid).is_none_or(|stat| stat.is_exiting) {
            timeline.threads.remove(&pid);
        }
        (timeline.read_at, timeline.is_reused) = (self.table.now(), false);
        timeline.exited_at = timeline.threads.is_empty().then_some(timeline.read_at);
        if let Some(fresh) = fresh {
            let Snapshot { command_line, read_line, .. } = timeline.latest();
            timeline.push(since, Snapshot { command_line, read_line, ..fresh });
        }
    }

    /// A fork or an exec: one thread, and a new address space.
    fn begin(&mut self, pid: u32, time: Time, snapshot: Snapshot) {
        self.changed.insert(pid);
        let timeline = self.tracked.entry(pid).or_default();
        if time < timeline.read_at {
            timeline.amend_latest(|too_early| *too_early = Snapshot::default());
        }
        if time < timeline.command_line_read_at {
            timeline.set_command_line(None);
        }
        (timeline.begun_at, timeline.was_sampled, timeline.has_runtime_frames) =
            (time, false, false);
        (timeline.titles, timeline.fresh_line) = Default::default();
        timeline.push(time, Snapshot { identity: Identity::new(pid), ..snapshot });
        timeline.charge = Charge::default();
        timeline.threads = [pid].into_iter().collect();
        (timeline.exited_at, timeline.is_reused) = (None, false);
    }

    /// The kernel reports an exit as a set-user-id program starts, and then the program's mappings.
    fn revive(&mut self, pid: u32, tid: u32, time: Time) {
        let timeline = self.tracked.entry(pid).or_default();
        let follows_exit = timeline.exited_at.is_some_and(|exit| exit <= time);
        if tid == pid && follows_exit && !timeline.is_reused {
            timeline.exited_at = None;
            timeline.threads.insert(tid);
            self.changed.insert(pid);
        }
    }

    /// A process that is not ours has started. If it reuses a pid, the old timeline ends here.
    fn leave_untracked(&mut self, pid: u32, time: Time) {
        self.untracked.insert(pid, time);
        if self.is_tracked(pid) {
            self.begin(pid, time, Snapshot::default());
            let timeline = self.tracked.entry(pid).or_default();
            (timeline.exited_at, timeline.is_reused) = (Some(time), true);
        }
    }

    fn map(&mut self, thread: Thread, time: Time, record: &MappingRecord) {
        let Thread { pid, tid } = thread;
        let timeline = self.tracked.entry(pid).or_default();
        let mut root = timeline.current().and_then(|snapshot| snapshot.root.clone());
        let file = self.files.open(thread, &mut root, record, time);
        let copy = timeline.current().map(|it| moved::copy_of_text(thread, record, &it.mappings));
        let Ok(copy) = copy.unwrap_or(Ok(None)) else {
            let mut snapshot = Snapshot { trouble: Some(Trouble::Slow), ..timeline.latest() };
            snapshot.mappings.set(record.range.clone(), None);
            self.changed.insert(pid);
            return timeline.push(time, snapshot);
        };
        let is_generated = file.is_none() && copy.is_none();
        let mapping = copy.unwrap_or_else(|| mapping_of(record, file));
        // JIT compilers make the same memory executable again and again.
        let is_old =
            |now: &Snapshot| now.mappings.has(&record.range, &mapping) && now.perf_map.is_some();
        if record.range.is_empty()
            || (time >= timeline.read_at && timeline.current().is_some_and(is_old))
        {
            return;
        }
        let before = timeline.current().filter(|_| is_generated);
        let copies =
            before.map(|before| moved::replacements(thread, &record.range, &before.mappings));
        // The JVM commits its code cache in hundreds of steps, none of which matters to its walker.
        let only_grows = timeline.has_runtime_frames
            && before.is_some_and(|it| it.mappings.is_growth_of_generated(&record.range));
        let count_before = timeline.current().map_or(0, |it| it.mappings.len());
        let snapshot = timeline.map(time, record.range.clone(), mapping);
        copies.into_iter().flatten().for_each(|(range, it)| snapshot.mappings.set(range, Some(it)));
        snapshot.root = root;
        if is_generated && snapshot.perf_map.is_none() {
            self.files.refresh_root(tid, &mut snapshot.root);
            snapshot.perf_map = perf_map_location(pid, snapshot);
        }
        if is_generated && snapshot.jitdump.is_none() {
            snapshot.jitdump = open_jitdump(thread, snapshot.root.as_deref(), record);
        }
        self.changed.extend((!only_grows).then_some(pid));
        // The kernel does not report `munmap`, so mappings that are gone can pile up without end.
        let added = snapshot.mappings.len().saturating_sub(count_before) as u64;
        if timeline.charge.grow(added * mapping_bytes(record)).is_err() {
            let (mappings, trouble) = (Default::default(), Some(Trouble::NoMemory));
            timeline.push(time, Snapshot { mappings, trouble, ..timeline.latest() });
            timeline.charge = Charge::default();
            self.changed.insert(pid);
        }
    }

    fn update(&mut self, pid: u32, tid: u32, time: Time, kind: ChangeKind) {
        let timeline = self.tracked.entry(pid).or_default();
        match kind {
            ChangeKind::Renamed { name } => {
                let name = Some(printable(name).into());
                timeline.push(time, Snapshot { name, ..timeline.latest() });
            }
            ChangeKind::ThreadStarted => {
                timeline.threads.insert(tid);
                confirm_root(pid, timeline, &mut self.files);
            }
            _ => drop(timeline.threads.remove(&tid)),
        }
        timeline.exited_at = timeline.threads.is_empty().then_some(time);
        self.changed.extend(timeline.exited_at.map(|_| pid));
    }
}

fn read_line(table: &dyn ProcessTable, pid: u32, timeline: &mut Timeline) -> Option<ReadLine> {
    let bytes = timeline.exited_at.is_none().then(|| table.command_line(pid).ok())??;
    let line = ReadLine::of(&bytes)?;
    // Only a line that is kept for the whole program has to be taken back after an earlier exec.
    if !timeline.was_sampled {
        timeline.command_line_read_at = table.now();
    }
    Some(line)
}

/// While the process lives: a child or a thread may be gone by the time that we hear of its files.
fn confirm_root(pid: u32, timeline: &mut Timeline, files: &mut Files) {
    if std::mem::take(&mut timeline.has_inherited_root) && timeline.exited_at.is_none() {
        timeline.amend_latest(|snapshot| files.refresh_root(pid, &mut snapshot.root));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_reuses_a_pid_is_not_tracked_and_nor_are_its_children() {
        let (ours, other, child) = (1 << 30, 1 << 29, 1 << 28);
        let mut processes = Processes::new(RuntimeHooks::NONE);
        let mut apply = |time, pid, kind, is_wanted| {
            processes.apply(Change { time: Time(time), pid, tid: pid, kind }, |_| is_wanted);
        };
        apply(1, ours, ChangeKind::Executed { name: b"ours".into() }, true);
        apply(2, ours, ChangeKind::ThreadExited, false);
        apply(3, ours, ChangeKind::Forked { parent: other }, false);
        apply(4, ours, ChangeKind::Executed { name: b"other".into() }, false);
        apply(5, child, ChangeKind::Forked { parent: ours }, false);
        assert!(!processes.is_tracked(ours) && !processes.is_tracked(child));
        let name_at = |time| processes.at(ours, Time(time)).unwrap().name.clone();
        assert_eq!([name_at(1), name_at(4)], [Some("ours".into()), None]);
    }
}
