//! Profiles as the page reads them. `profiler/web/src/model/data.ts` describes each field.

use std::time::UNIX_EPOCH;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::functions::{Function, Functions};
use crate::format::style::{legend, rgb};
use crate::profile::{Entry, Frame, FrameId, Mode, Profile, Role};
use crate::query::culprits::{self, Culprit};
use crate::query::{Group, Names, threads};

/// A profile that is shown, or that it is compared with.
pub struct Side<'a> {
    pub title: &'a str,
    pub profile: &'a Profile,
    pub notes: &'a [String],
}

#[derive(Serialize)]
pub struct Data<'a> {
    legend: Vec<(&'static str, [u8; 3])>,
    functions: Vec<Function>,
    frames: Vec<PageFrame<'a>>,
    culprits: IndexSet<Culprit<'a>, RandomState>,
    stacks: Vec<Vec<u32>>,
    blames: Vec<(usize, usize, bool)>,
    groups: IndexSet<Group, RandomState>,
    sums: Vec<Sum<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageFrame<'a> {
    function: usize,
    name: &'a str,
    kind: std::borrow::Cow<'static, str>,
    color: [u8; 3],
    file: Option<&'a str>,
    build_id: Option<&'a str>,
    source: Option<&'a str>,
    line: Option<u32>,
    unnamed: Option<&'static str>,
    culprit: Option<usize>,
    is_break: bool,
}

#[derive(Serialize)]
struct Sum<'a> {
    title: &'a str,
    mode: Mode,
    frequency: u32,
    started: Option<u64>,
    seconds: f64,
    lost: u64,
    notes: &'a [String],
    repairable: bool,
    stack: Vec<usize>,
    group: Vec<usize>,
    samples: Vec<u64>,
    log: Option<Log>,
}

#[derive(Default, Serialize)]
struct Log {
    /// Since the sample before, as small numbers compress well.
    microseconds: Vec<u64>,
    row: Vec<usize>,
    weight: Vec<u32>,
}

struct Builder<'a, 'n> {
    data: Data<'a>,
    names: &'n Names<'n>,
    functions: Functions<'n>,
    /// Of the current side, and by whether it is a break.
    frames: HashMap<(FrameId, bool), u32>,
}

impl<'a> Data<'a> {
    pub fn of(sides: &[Side<'a>], names: &Names<'_>) -> Self {
        let data = Self {
            legend: legend().map(|(style, meaning)| (meaning, rgb(style.color("")))).collect(),
            functions: Vec::new(),
            frames: Vec::new(),
            culprits: IndexSet::default(),
            stacks: Vec::new(),
            blames: Vec::new(),
            groups: IndexSet::default(),
            sums: Vec::new(),
        };
        let mut builder = Builder {
            data,
            names,
            functions: Functions::new(sides.iter().map(|side| side.profile), names),
            frames: HashMap::default(),
        };
        sides.iter().for_each(|side| builder.add(side));
        Self { functions: builder.functions.into_list(), ..builder.data }
    }
}

impl<'a> Builder<'a, '_> {
    /// A row is an entry, or with a log the part of it that one thread has.
    fn add(&mut self, &Side { title, profile, notes }: &Side<'a>) {
        self.frames.clear();
        let entries = Vec::from_iter(profile.entries());
        let first_stack = self.data.stacks.len();
        entries.iter().for_each(|&entry| self.add_stack(profile, entry));

        let mut rows = IndexMap::<_, (usize, u64), RandomState>::default();
        let mut unlogged = Vec::from_iter(entries.iter().map(|entry| entry.samples));
        let (mut log, mut last) = (Log::default(), 0);
        for (sample, entry) in profile.logged_entries() {
            let row = rows.entry((entry, Some([sample.pid, sample.tid])));
            log.row.push(row.index());
            let group = || {
                let thread = Some(threads::name(profile, &sample).into());
                let (pid, tid) = (Some(sample.pid), Some(sample.tid));
                (
                    self.data
                        .groups
                        .insert_full(Group {
                            pid,
                            thread,
                            tid,
                            ..Group::of(profile, entries[entry])
                        })
                        .0,
                    0,
                )
            };
            row.or_insert_with(group).1 += u64::from(sample.weight);
            unlogged[entry] -= u64::from(sample.weight);
            let time = profile.offset_of(&sample).as_micros() as u64;
            log.microseconds.push(time - std::mem::replace(&mut last, time));
            log.weight.push(sample.weight);
        }
        for (entry, samples) in unlogged.into_iter().enumerate().filter(|&(_, samples)| samples > 0)
        {
            let group = self.data.groups.insert_full(Group::of(profile, entries[entry])).0;
            rows.insert((entry, None), (group, samples));
        }
        let since_epoch = profile.started.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        self.data.sums.push(Sum {
            title,
            mode: profile.mode,
            frequency: profile.frequency_hz,
            started: since_epoch.map(|time| time.as_millis() as u64),
            seconds: profile.duration.as_secs_f64(),
            lost: profile.lost,
            notes,
            repairable: profile.can_be_repaired(),
            stack: rows.keys().map(|(entry, _)| first_stack + entry).collect(),
            group: rows.values().map(|&(group, _)| group).collect(),
            samples: rows.values().map(|&(_, samples)| samples).collect(),
            log: profile.has_log().then_some(log),
        });
    }

    fn add_stack(&mut self, profile: &'a Profile, entry: Entry<'a>) {
        let (ids, frame) = (entry.stack.frames, |id: &FrameId| profile.frame(*id));
        if ids.iter().any(|id| frame(id).blame.is_some()) {
            for (culprit, is_broken) in culprits::in_stack(ids.iter().map(frame)) {
                let culprit = self.data.culprits.insert_full(culprit).0;
                self.data.blames.push((self.data.stacks.len(), culprit, is_broken));
            }
        }
        let (mut stack, mut above) = (Vec::with_capacity(ids.len()), None);
        for (depth, id) in ids.iter().enumerate() {
            if ids
                .get(depth + 1)
                .is_some_and(|callee| self.names.is_same_function(frame(id), frame(callee)))
            {
                continue;
            }
            let is_break = above.is_some_and(|above| culprits::is_break(above, frame(id)));
            above = if frame(id).role == Role::Hidden { above } else { Some(frame(id)) };
            let known = self.frames.get(&(*id, is_break)).copied();
            stack.push(known.unwrap_or_else(|| self.add_frame(*id, frame(id), is_break)));
        }
        self.data.stacks.push(stack);
    }

    fn add_frame(&mut self, id: FrameId, frame: &'a Frame, is_break: bool) -> u32 {
        let (function, color) = self.functions.of(frame);
        self.data.frames.push(PageFrame {
            function,
            name: &frame.name,
            kind: frame.stored_kind(),
            color,
            file: frame.file.as_deref(),
            build_id: frame.build_id.as_deref(),
            source: frame.line.as_ref().map(|line| &*line.file),
            line: frame.line.as_ref().map(|line| line.number),
            unnamed: frame.unnamed.map(Into::into),
            culprit: culprits::culprit(frame)
                .map(|culprit| self.data.culprits.insert_full(culprit).0),
            is_break,
        });
        let index = self.data.frames.len() as u32 - 1;
        self.frames.insert((id, is_break), index);
        index
    }
}
