//! Groups the identical stacks of a dump, and puts first what matters most. Fields of the JSON may be
//! added, never changed.

use std::cmp::Reverse;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use serde::Serialize;

use super::names::Names;
use super::own::{OwnCode, OwnRule};
use super::waits::place;
use crate::locks::{Awaited, AwaitedKind, Cycle, Holder};
use crate::pipeline::Dump;
use crate::profile::{Entry, Frame, FrameId, Marker, Reason, Role, State, Verdict, label};

#[derive(Serialize)]
pub struct DumpReport<'a> {
    pub deadlocks: Vec<Vec<CycleMember<'a>>>,
    /// The cycles that a time-out, a signal or another thread may end.
    pub other_cycles: Vec<Vec<CycleMember<'a>>>,
    pub stacks: Vec<StackGroup<'a>>,
    pub notes: Vec<String>,
}

/// The threads or tasks of one process that have the same stack, and wait for the same holders.
#[derive(Serialize)]
pub struct StackGroup<'a> {
    pub pid: u32,
    pub process: &'a str,
    pub count: u64,
    /// Empty for tasks.
    pub threads: Vec<GroupedThread<'a>>,
    pub state: State,
    /// None unless it is the same for all threads.
    pub on: Option<&'a str>,
    /// The first of `holders`.
    pub holder: Option<Party<'a>>,
    pub holders: Vec<Party<'a>>,
    pub verdict: Verdict,
    /// From the root.
    pub frames: Vec<String>,
    /// Each frame's `FILE:LINE`.
    pub lines: Vec<Option<String>>,
    /// Whether the stack has a function of the program's own.
    pub own: bool,
    #[serde(skip)]
    pub task_root: Option<&'static str>,
    #[serde(skip)]
    pub kind: Option<AwaitedKind>,
    #[serde(skip)]
    pub styles: Vec<FrameStyle>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameStyle {
    Own,
    Library,
    Kernel,
    Marker,
}

#[derive(Serialize)]
pub struct GroupedThread<'a> {
    pub tid: u32,
    pub name: Option<&'a str>,
    pub on: Option<&'a str>,
}

/// A thread, or a whole process.
#[derive(Clone, Serialize)]
pub struct Party<'a> {
    pub pid: u32,
    /// None for a process that has several threads, or is outside the target.
    pub tid: Option<u32>,
    pub name: Option<&'a str>,
    /// The thread's innermost own function. None without a `tid` in the target.
    pub function: Option<String>,
    pub line: Option<String>,
    #[serde(skip)]
    pub is_process: bool,
}

#[derive(Serialize)]
pub struct CycleMember<'a> {
    #[serde(flatten)]
    pub thread: Party<'a>,
    pub on: &'a str,
    pub holders: Vec<Party<'a>>,
    #[serde(skip)]
    pub kind: AwaitedKind,
}

/// What makes two stacks one group.
#[derive(PartialEq, Eq, Hash)]
struct GroupKey<'a> {
    pid: u32,
    state: State,
    verdict: Verdict,
    frames: Vec<&'a (String, Option<String>)>,
    /// The lock and its holders.
    held: Option<(&'a str, &'a [Holder])>,
}

struct Reporter<'a> {
    dump: &'a Dump,
    names: Names<'a>,
    own: OwnCode<'a>,
    /// Each thread's sample, by tid.
    entries: HashMap<u32, Entry<'a>>,
    /// The thread of each process that has only one.
    only_threads: HashMap<u32, Option<u32>>,
}

impl<'a> DumpReport<'a> {
    pub fn of(dump: &'a Dump, rule: &OwnRule, has_full_names: bool, notes: Vec<String>) -> Self {
        let profile = &dump.profile;
        let entries = Vec::from_iter(profile.entries());
        let mut logged = Vec::from_iter(profile.logged_entries().map(|(sample, index)| {
            let entry = Entry { samples: sample.weight.into(), ..entries[index] };
            (Holder { pid: sample.pid, tid: Some(sample.tid).filter(|&tid| tid != 0) }, entry)
        }));
        logged.sort_by_key(|(thread, _)| *thread);
        let mut only_threads = HashMap::default();
        for thread in
            logged.iter().map(|(it, _)| it).chain(&dump.missed).filter(|it| it.tid.is_some())
        {
            only_threads.entry(thread.pid).and_modify(|tid| *tid = None).or_insert(thread.tid);
        }
        let reporter = Reporter {
            dump,
            names: Names::of(&[profile], has_full_names),
            own: rule.apply(profile),
            entries: logged.iter().filter_map(|(it, entry)| Some((it.tid?, *entry))).collect(),
            only_threads,
        };
        let mut stacks = reporter.groups(&logged);
        stacks.extend(reporter.missed_groups());
        reporter.sort(&mut stacks);
        let cycles = |is_deadlock| {
            let wanted = dump.cycles.iter().filter(|it| it.is_deadlock == is_deadlock);
            wanted.map(|cycle| reporter.members(cycle)).collect()
        };
        Self { deadlocks: cycles(true), other_cycles: cycles(false), stacks, notes }
    }
}

impl<'a> Reporter<'a> {
    fn groups(&self, logged: &[(Holder, Entry<'a>)]) -> Vec<StackGroup<'a>> {
        let profile = &self.dump.profile;
        let texts = profile.by_frame(|frame| self.text_of(frame));
        let mut groups = IndexMap::<_, StackGroup<'a>, RandomState>::default();
        for &(Holder { pid, tid }, entry) in logged {
            let awaited = tid.and_then(|tid| self.dump.awaited.get(&tid));
            let shown = self.shown_frames(entry);
            let key = GroupKey {
                pid,
                state: entry.state,
                verdict: entry.stack.verdict,
                frames: shown.iter().map(|&id| &texts[id]).collect(),
                held: awaited
                    .filter(|it| !it.holders.is_empty())
                    .map(|it| (&*it.name, &*it.holders)),
            };
            let on = on_of(awaited, entry);
            let group = groups.entry(key).or_insert_with(|| {
                let holders = self.holders(awaited);
                let (frames, lines) = shown.iter().map(|&id| texts[id].clone()).unzip();
                StackGroup {
                    state: entry.state,
                    on,
                    holder: holders.first().cloned(),
                    holders,
                    verdict: entry.stack.verdict,
                    frames,
                    lines,
                    own: shown.iter().any(|&id| self.own.is_own(id)),
                    task_root: profile.task_root(entry.stack),
                    kind: awaited.map(|it| it.kind),
                    styles: shown.iter().map(|&id| self.style_of(id)).collect(),
                    ..StackGroup::without_stack(pid, profile.process_name(entry.stack))
                }
            });
            group.count += entry.samples;
            group.on = group.on.filter(|&common| Some(common) == on);
            let thread = |tid| GroupedThread { tid, name: profile.thread_name(pid, tid), on };
            group.threads.extend(tid.map(thread));
        }
        groups.into_values().collect()
    }

    fn missed_groups(&self) -> impl Iterator<Item = StackGroup<'a>> {
        let mut groups = HashMap::default();
        for &thread in &self.dump.missed {
            let process = self.name_of(Holder::process(thread.pid)).unwrap_or_default();
            let group: &mut StackGroup<'a> = groups
                .entry(thread.pid)
                .or_insert_with(|| StackGroup::without_stack(thread.pid, process));
            group.count += 1;
            let name = self.name_of(thread);
            group.threads.extend(thread.tid.map(|tid| GroupedThread { tid, name, on: None }));
        }
        groups.into_values()
    }

    /// Cycles lead, then the holders of locks and their waiters, what runs, and waits in own code.
    fn sort(&self, groups: &mut [StackGroup<'a>]) {
        let in_cycles = self.dump.cycles.iter().flat_map(|cycle| &cycle.threads);
        let in_cycles = HashSet::from_iter(in_cycles.filter_map(|thread| thread.tid));
        let wants_lock = |it: &StackGroup<'_>| it.kind == Some(AwaitedKind::Lock);
        let holders = groups.iter().filter(|it| wants_lock(it)).flat_map(|it| &it.holders);
        let holders = HashSet::from_iter(holders.filter_map(|holder| holder.tid));
        groups.sort_by_cached_key(|group| {
            let has_any =
                |tids: &HashSet<u32>| group.threads.iter().any(|it| tids.contains(&it.tid));
            let is_busy = matches!(
                group.state,
                State::Running | State::Unknown | State::Waiting(Reason::Cpu | Reason::Disk)
            );
            let weights =
                [has_any(&in_cycles), has_any(&holders), wants_lock(group), is_busy, group.own];
            let first_thread = group.threads.first().map(|it| it.tid);
            let rank = weights.iter().position(|&holds| holds).unwrap_or(weights.len());
            (rank, Reverse(group.count), group.pid, first_thread, group.frames.clone())
        });
    }

    fn members(&self, cycle: &Cycle) -> Vec<CycleMember<'a>> {
        let member = |&thread: &Holder| {
            let awaited = self.dump.awaited.get(&thread.tid?)?;
            let (holders, kind) = (self.holders(Some(awaited)), awaited.kind);
            Some(CycleMember { thread: self.party(thread), on: &awaited.name, holders, kind })
        };
        cycle.threads.iter().filter_map(member).collect()
    }

    fn holders(&self, awaited: Option<&Awaited>) -> Vec<Party<'a>> {
        awaited.iter().flat_map(|it| &it.holders).map(|&holder| self.party(holder)).collect()
    }

    fn party(&self, holder: Holder) -> Party<'a> {
        let tid = holder.tid.or_else(|| *self.only_threads.get(&holder.pid)?);
        let entry = tid.and_then(|tid| self.entries.get(&tid));
        let frame = entry.and_then(|&entry| place(&self.dump.profile, &self.own, entry).0);
        let (function, line) = frame.map(|frame| self.text_of(frame)).unzip();
        let (name, is_process) = (self.name_of(holder), holder.tid.is_none());
        Party { pid: holder.pid, tid, name, function, line: line.flatten(), is_process }
    }

    fn name_of(&self, holder: Holder) -> Option<&'a str> {
        let sampled = holder.tid.and_then(|tid| self.dump.profile.thread_name(holder.pid, tid));
        sampled.or(self.dump.names.get(&holder).map(String::as_str))
    }

    /// Kernel frames are left out where the reason says as much.
    fn shown_frames(&self, entry: Entry<'_>) -> Vec<FrameId> {
        let shows_kernel =
            matches!(entry.state, State::Running | State::Waiting(Reason::Disk | Reason::Other));
        let is_shown = |&id: &FrameId| {
            let frame = self.dump.profile.frame(id);
            match frame.role {
                Role::Process | Role::Thread | Role::Hidden => false,
                Role::State => State::of_frame(&frame.name).is_none(),
                Role::Kernel => shows_kernel,
                _ => true,
            }
        };
        entry.stack.frames.iter().copied().filter(is_shown).collect()
    }

    /// The frame's name and line. For people, a script's file is only given once.
    fn text_of(&self, frame: &Frame) -> (String, Option<String>) {
        let line = self.names.line(frame);
        match frame.is_script() && line.is_some() && !self.names.are_full() {
            true => (frame.name.to_string(), line),
            false => (self.names.function(frame), line),
        }
    }

    fn style_of(&self, id: FrameId) -> FrameStyle {
        match self.dump.profile.frame(id).role {
            Role::Kernel => FrameStyle::Kernel,
            Role::Marker => FrameStyle::Marker,
            _ if self.own.is_own(id) => FrameStyle::Own,
            _ => FrameStyle::Library,
        }
    }
}

impl<'a> StackGroup<'a> {
    fn without_stack(pid: u32, process: &'a str) -> Self {
        Self {
            pid,
            process,
            count: 0,
            threads: Vec::new(),
            state: State::Unknown,
            on: None,
            holder: None,
            holders: Vec::new(),
            verdict: Verdict::Unverified,
            frames: vec![Marker::Unverified.text().into()],
            lines: vec![None],
            own: false,
            task_root: None,
            kind: None,
            styles: vec![FrameStyle::Marker],
        }
    }
}

fn on_of<'a>(awaited: Option<&'a Awaited>, entry: Entry<'a>) -> Option<&'a str> {
    let named = awaited
        .filter(|it| !matches!(it.kind, AwaitedKind::Child | AwaitedKind::Join))
        .map(|it| &*it.name);
    named.or(entry.labels.value(label::WAITS_ON))
}
