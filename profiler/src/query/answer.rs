//! Runs a query over files, or over the windows of a history.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use rayon::prelude::*;

use super::filter::Filter;
use super::merge::Merged;
use super::range::{TimeRange, local};
use super::timeline::Timeline;
use crate::profile::{Audience, Mode, Profile, View, Window, label};
use crate::text::counted;

/// Windows are read on all CPUs, this many at a time.
const BATCH: usize = 32;
/// Roll-ups are far larger than windows, so fewer are read at a time.
const ROLLUP_BATCH: usize = 4;

pub struct Query {
    pub range: TimeRange,
    pub filter: Filter,
    pub view: View,
    /// By default, a store gives CPU time and a file gives all that it has. The sum of an off-CPU
    /// query keeps any running samples, which say who held the GIL.
    pub mode: Option<Mode>,
}

/// Which parts of an answer are worked out.
#[derive(Clone, Copy)]
pub struct AnswerParts {
    pub sum: bool,
    pub timeline: bool,
}

pub struct Answer {
    /// The sum of the matching samples.
    pub profile: Profile,
    pub timeline: Option<Timeline>,
    /// What the input had, whether or not the query kept it.
    pub detail: View,
    /// What the query has left out or changed. What the recordings lack is in the notes of `profile`.
    pub remarks: Vec<String>,
    /// The error to give if there are no samples.
    pub if_empty: String,
}

/// What some of a query's input has, before the filter.
#[derive(Default)]
struct Contents {
    detail: View,
    label_keys: BTreeSet<String>,
}

impl Contents {
    fn of(profile: &Profile) -> Self {
        let keys = BTreeSet::from_iter(profile.label_keys());
        Self { detail: profile.detail(), label_keys: keys.into_iter().map(String::from).collect() }
    }

    fn add(&mut self, other: Self) {
        self.detail = self.detail.union(other.detail);
        self.label_keys.extend(other.label_keys);
    }
}

impl Answer {
    /// All that there is to say about the sum, in words.
    pub fn note_texts(&self, audience: Audience) -> Vec<String> {
        [self.remarks.clone(), self.profile.note_texts(audience)].concat()
    }
}

impl Query {
    /// Each profile comes with the name of its file.
    pub fn over_files(
        &self,
        files: impl Iterator<Item = Result<(String, Profile)>>,
    ) -> Result<Answer> {
        let mut merged = Merged::new(self.view.command_lines);
        let (mut contents, mut first) = (Contents::default(), None);
        for file in files {
            let (name, profile) = file?;
            if let Some(wanted) = self.mode {
                ensure!(
                    has(profile.mode, wanted),
                    "{name} holds only {} time; record it with --wall",
                    profile.mode.label()
                );
                ensure!(
                    wanted == Mode::Wall || !profile.lacks_states(),
                    "{name} does not say which of its samples waited; leave out --off-cpu"
                );
            } else if profile.samples() > 0 {
                let (first_name, mode, only_waits) =
                    first.get_or_insert((name.clone(), profile.mode, profile.only_waits()));
                ensure!(
                    *mode == profile.mode || (*only_waits && profile.only_waits()),
                    "{first_name} holds {} time and {name} {} time, which do not add up; report them apart",
                    mode.label(),
                    profile.mode.label()
                );
            }
            contents.add(Contents::of(&profile));
            let start = profile.started.and_then(|started| Timestamp::try_from(started).ok());
            ensure!(
                start.is_some() || self.range.is_unbounded(),
                "{name} does not say when it was recorded; leave out --since and --until"
            );
            ensure!(
                !self.filter.needs_labels()
                    || profile.samples() == 0
                    || profile.entries().any(|it| it.pid.is_some() || !it.labels.is_empty()),
                "{name} has no pids, units, containers or pods; filter it with --comm"
            );
            if start.is_none_or(|start| self.range.overlaps(start, profile.duration)) {
                merged.add(self.filter.select(&profile, self.view, profile.mode));
            }
        }
        let if_empty = if self.filter.is_empty() && self.range.is_unbounded() {
            "no samples: the input is empty; record it again"
        } else {
            "no samples match the filters; leave them out to see what there is"
        };
        let (profile, mut remarks) = merged.finish();
        remarks.extend(self.filter.absent_keys(&contents.label_keys));
        Ok(Answer {
            profile,
            timeline: None,
            detail: contents.detail,
            remarks,
            if_empty: if_empty.into(),
        })
    }

    /// The windows in the range. Fails if there are none.
    pub fn select_windows(&self, all: &[Window]) -> Result<Vec<Window>> {
        ensure!(
            !all.is_empty(),
            "the store is empty; wait for its first window to end, 10 s by default"
        );
        let is_wanted = |window: &&Window| self.range.overlaps(window.start, window.length);
        match Vec::from_iter(all.iter().filter(is_wanted).copied()) {
            none if none.is_empty() => bail!(
                "no window is in that range; the store holds {}, and --timeline shows its gaps",
                extent(all)
            ),
            windows => Ok(windows),
        }
    }

    /// `read` gives None for a window that has expired since it was listed, and `read_rollup` for
    /// windows that have no roll-up.
    pub fn over_windows(
        &self,
        windows: &[Window],
        wanted: AnswerParts,
        read: impl Fn(&Window) -> Result<Option<Profile>> + Sync,
        read_rollup: impl Fn(&[Window]) -> Option<Profile> + Sync,
    ) -> Answer {
        let (first, last) = bounds(windows);
        let longest = windows.iter().map(|window| window.length).max().unwrap_or_default();
        let span = last.duration_since(first).unsigned_abs();
        let mut timeline = wanted.timeline.then(|| Timeline::new(span, longest));
        let (mut merged, mut unreadable) = (Merged::new(self.view.command_lines), Vec::new());
        let (mut contents, mut without_waits) = (Contents::default(), 0);
        let wanted_mode = self.mode.unwrap_or(Mode::Cpu);
        let kept = if wanted_mode == Mode::Cpu { Mode::Cpu } else { Mode::Wall };
        let select = |it: Profile| {
            has(it.mode, wanted_mode)
                .then(|| (self.filter.select(&it, self.view, kept), Contents::of(&it)))
        };
        let mut add = |selected: Option<(Profile, Contents)>, windows: usize| {
            let Some((profile, in_windows)) = selected else { return without_waits += windows };
            contents.add(in_windows);
            timeline.iter_mut().for_each(|timeline| timeline.add(&profile, wanted_mode));
            if wanted.sum {
                merged.add(profile);
            }
        };
        let blocks = Vec::from_iter(windows.chunk_by(|one, next| one.block() == next.block()));
        let mut rest = Vec::new();
        // A timeline needs the time of each window.
        let rollup = |block| (!wanted.timeline).then(|| read_rollup(block))?.map(select);
        map_in_order(
            blocks.chunks(ROLLUP_BATCH),
            |&block| Some((block, rollup(block))),
            |(block, rollup)| match rollup {
                Some(selected) => add(selected, block.len()),
                None => rest.extend(block),
            },
        );
        map_in_order(
            rest.chunks(BATCH),
            |window| Some(read(window).transpose()?.map(select)),
            |window| match window {
                Ok(selected) => add(selected, 1),
                Err(error) => unreadable.push(format!("{error:#}")),
            },
        );

        let (profile, mut remarks) = merged.finish();
        if let Some(example) = unreadable.first() {
            let count = counted(unreadable.len(), "unreadable window");
            remarks.insert(0, format!("{count} left out, starting with {example}"));
        }
        if without_waits < windows.len() {
            remarks.extend(self.filter.absent_keys(&contents.label_keys));
        }
        let range = extent(windows);
        if without_waits > 0 {
            remarks.push(format!(
                "{} without waiting time left out",
                counted(without_waits, "window")
            ));
        }
        if windows.len() > 1 && profile.entries().any(|it| it.labels.has(label::NEVER_RAN)) {
            remarks
                .push("in a store, a thread \"never ran\" if it waited for a whole window".into());
        }
        let if_empty = if without_waits == windows.len() {
            format!(
                "no window from {range} has waiting time; set `wall = true` in the service's config"
            )
        } else if self.filter.is_empty() {
            format!("no samples from {range}: nothing ran on a CPU; try a wider range")
        } else {
            format!("no samples from {range} match the filters; leave them out to see what ran")
        };
        Answer { profile, timeline, detail: contents.detail, remarks, if_empty }
    }
}

/// Whether a profile that was recorded in one mode has all the samples of another.
fn has(recorded: Mode, wanted: Mode) -> bool {
    recorded == wanted || recorded == Mode::Wall
}

/// The time that the windows cover, in words.
pub fn extent(windows: &[Window]) -> String {
    let (first, last) = bounds(windows);
    format!("{} to {}", local(first), local(last))
}

pub fn bounds(windows: &[Window]) -> (Timestamp, Timestamp) {
    let first = windows.iter().map(|window| window.start).min();
    first.zip(windows.iter().map(Window::end).max()).unwrap_or_default()
}

/// Maps one batch in parallel while `take` consumes the one before, so only two are in memory.
fn map_in_order<'a, I: Sync + 'a, T: Send>(
    batches: impl Iterator<Item = &'a [I]>,
    map: impl Fn(&'a I) -> Option<T> + Sync,
    mut take: impl FnMut(T) + Send,
) {
    let mut ready = Vec::new();
    for batch in batches {
        let earlier = ready;
        let take_earlier = || earlier.into_iter().for_each(&mut take);
        ((), ready) = rayon::join(take_earlier, || batch.par_iter().filter_map(&map).collect());
    }
    ready.into_iter().for_each(take);
}
