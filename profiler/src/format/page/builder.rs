//! Turns profiles into the page's data.

use std::time::UNIX_EPOCH;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};

use super::data::{PageData, PageFrame, PageLanguage, PageLog, PageMemory, PageSum};
use super::functions::{FunctionIndex, known_file};
use super::policies::{Policies, Rgb};
use crate::format::style::{Style, rgb};
use crate::profile::{Entry, Frame, FrameId, Language, Profile, Role, Sample, language};
use crate::query::culprits::{self, Culprit};
use crate::query::own::{OwnCode, OwnRule};
use crate::query::standing::Standings;
use crate::query::{Group, Names, threads};

/// A profile that is shown, or that it is compared with.
pub struct Side<'a> {
    pub title: &'a str,
    pub profile: &'a Profile,
    pub notes: &'a [String],
}

struct PageBuilder<'a, 'n> {
    names: &'n Names<'n>,
    functions: FunctionIndex<'n>,
    frames: Vec<PageFrame<'a>>,
    /// The index of each frame of the current side, by its id and by whether it is a break.
    frame_indexes: HashMap<(FrameId, bool), u32>,
    styles: HashSet<Style>,
    languages: HashSet<Language>,
    culprits: IndexSet<Culprit<'a>, RandomState>,
    stacks: Vec<Vec<u32>>,
    blames: Vec<(usize, usize, bool)>,
    groups: IndexSet<Group, RandomState>,
}

impl<'a> PageData<'a> {
    pub fn of(sides: &[Side<'a>], names: &Names<'_>, rule: &OwnRule) -> Self {
        let mut builder = PageBuilder {
            names,
            functions: FunctionIndex::new(sides.iter().map(|side| side.profile), names),
            frames: Vec::new(),
            frame_indexes: HashMap::default(),
            styles: HashSet::default(),
            languages: HashSet::default(),
            culprits: IndexSet::default(),
            stacks: Vec::new(),
            blames: Vec::new(),
            groups: IndexSet::default(),
        };
        let sums = sides.iter().map(|side| builder.add_side(side, rule)).collect();
        let languages = language::ALL.iter().filter_map(|&it| builder.add_language(it)).collect();
        let no_own_code = builder.frames.iter().any(|frame| frame.is_own).then(|| {
            builder.add_stand_in("[no own code]".into(), "Libraries are left out here.".into())
        });
        let groups = Vec::from_iter(builder.groups);
        Self {
            policies: Policies::new(&builder.styles, &builder.languages, &groups),
            languages,
            no_own_code,
            functions: builder.functions.into_list(),
            frames: builder.frames,
            culprits: Vec::from_iter(builder.culprits),
            stacks: builder.stacks,
            blames: builder.blames,
            groups,
            sums,
        }
    }
}

impl<'a> PageBuilder<'a, '_> {
    /// A row is an entry, or with a log the part of an entry that one thread has.
    fn add_side(
        &mut self,
        &Side { title, profile, notes }: &Side<'a>,
        rule: &OwnRule,
    ) -> PageSum<'a> {
        self.frame_indexes.clear();
        let entries = Vec::from_iter(profile.entries());
        let first_stack = self.stacks.len();
        let own = rule.apply(profile);
        entries.iter().for_each(|&entry| self.add_stack(profile, &own, entry));
        let standings = Standings::of(profile, &own);
        let group_of = |entry: usize| Group::of(profile, entries[entry], &standings);

        let mut rows = IndexMap::<_, (usize, u64), RandomState>::default();
        let mut unlogged = Vec::from_iter(entries.iter().map(|entry| entry.samples));
        let (mut log, mut last) = (PageLog::default(), 0);
        for (sample, entry) in profile.logged_entries() {
            let row = rows.entry((entry, Some([sample.pid, sample.tid])));
            log.row.push(row.index());
            let group = || group_of_thread(profile, group_of(entry), &sample);
            let (_, samples) = row.or_insert_with(|| (self.groups.insert_full(group()).0, 0));
            *samples += u64::from(sample.weight);
            unlogged[entry] -= u64::from(sample.weight);
            let time = profile.offset_of(&sample).as_micros() as u64;
            log.microseconds.push(time - std::mem::replace(&mut last, time));
            log.weight.push(sample.weight);
            log.waker.push(sample.waker);
        }
        for (entry, samples) in unlogged.into_iter().enumerate().filter(|it| it.1 > 0) {
            let group = self.groups.insert_full(group_of(entry)).0;
            rows.insert((entry, None), (group, samples));
        }
        let since_epoch = profile.started.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        PageSum {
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
            // A block's stack has no time of its own.
            log: (profile.has_log() && !profile.mode.is_memory()).then_some(log),
            memory: profile.mode.is_memory().then(|| PageMemory {
                bytes_per_sample: profile.heap.bytes_per_sample,
                live_over_time: &profile.heap.live_over_time,
                growth: profile.heap.totals.map(|totals| totals.growth()),
            }),
        }
    }

    fn add_stack(&mut self, profile: &'a Profile, own: &OwnCode<'_>, entry: Entry<'a>) {
        let (ids, frame) = (entry.stack.frames, |id: &FrameId| profile.frame(*id));
        if ids.iter().any(|id| frame(id).blame.is_some()) {
            for (culprit, is_broken) in culprits::in_stack(ids.iter().map(frame)) {
                let culprit = self.culprits.insert_full(culprit).0;
                self.blames.push((self.stacks.len(), culprit, is_broken));
            }
        }
        let (mut stack, mut above) = (Vec::with_capacity(ids.len()), None);
        for (depth, id) in ids.iter().enumerate() {
            let callee = ids.get(depth + 1).map(frame);
            if callee.is_some_and(|callee| self.names.is_same_function(frame(id), callee)) {
                continue;
            }
            let is_break = above.is_some_and(|above| culprits::is_break(above, frame(id)));
            above = if frame(id).role == Role::Hidden { above } else { Some(frame(id)) };
            let known = self.frame_indexes.get(&(*id, is_break)).copied();
            stack.push(known.unwrap_or_else(|| self.add_frame(*id, frame(id), own, is_break)));
        }
        self.stacks.push(stack);
    }

    fn add_frame(
        &mut self,
        id: FrameId,
        frame: &'a Frame,
        own: &OwnCode<'_>,
        is_break: bool,
    ) -> u32 {
        let style = Style::of(frame);
        let color = rgb(style.color(&self.names.function(frame)));
        if frame.role != Role::Hidden {
            self.styles.insert(if is_break { Style::Culprit } else { style });
        }
        self.languages.extend(frame.language);
        let file = known_file(frame);
        let culprit = culprits::culprit(frame);
        let index = self.frames.len() as u32;
        self.frames.push(PageFrame {
            function: self.functions.add(frame, color),
            name: (*frame.name).into(),
            role: frame.role,
            language: frame.language.map(|language| language.stored_name),
            is_code: frame.is_code(),
            is_inlined: frame.is_inlined,
            is_own: own.is_own(id),
            origin: frame.origin.map(Into::into),
            stored_kind: frame.stored_kind(),
            color,
            file,
            build_id: frame.build_id.as_deref(),
            dependency: frame.language.zip(file).and_then(|(it, file)| it.dependency(file)),
            source: frame.source_file(),
            line: frame.line.as_ref().map(|line| line.number),
            unnamed: frame.unnamed.map(Into::into),
            culprit: culprit.map(|culprit| self.culprits.insert_full(culprit).0),
            explanation: culprit.map(|culprit| culprit.effect.explanation(is_break)),
            is_break,
        });
        self.frame_indexes.insert((id, is_break), index);
        index
    }

    /// Returns the index of a new frame that stands for frames which are left out.
    fn add_stand_in(&mut self, name: String, meaning: String) -> u32 {
        let (function, color) = self.functions.add_stand_in(name.clone(), meaning);
        self.frames.push(stand_in(function, name, color));
        self.frames.len() as u32 - 1
    }

    /// None unless some frame has the language.
    fn add_language(&mut self, language: Language) -> Option<PageLanguage> {
        let label = self.languages.get(&language)?.label;
        let mut add = |name, meaning| self.add_stand_in(name, meaning);
        Some(PageLanguage {
            name: language.stored_name,
            label,
            missing_lines: language.missing_lines,
            stand_in: add(format!("[{label}]"), format!("{label} frames are left out here.")),
            absent: add(format!("[no {label} frames]"), "Other code is left out here.".into()),
        })
    }
}

fn group_of_thread(profile: &Profile, group: Group, sample: &Sample) -> Group {
    Group {
        pid: Some(sample.pid),
        tid: Some(sample.tid),
        thread: Some(threads::name(profile, sample).into()),
        ..group
    }
}

fn stand_in<'a>(function: usize, name: String, color: Rgb) -> PageFrame<'a> {
    PageFrame {
        function,
        name: name.into(),
        role: Role::Marker,
        language: None,
        is_code: false,
        is_inlined: false,
        is_own: false,
        origin: None,
        stored_kind: <&str>::from(Role::Marker).into(),
        color,
        file: None,
        build_id: None,
        dependency: None,
        source: None,
        line: None,
        unnamed: None,
        culprit: None,
        explanation: None,
        is_break: false,
    }
}
