//! A query, its answer, and running it over files.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::filter::Filter;
use super::merge::Merged;
use super::range::TimeRange;
use super::timeline::Timeline;
use super::totals::Totals;
use crate::profile::{Audience, Mode, Profile, StackLimit, View};

pub struct Query {
    pub range: TimeRange,
    pub filter: Filter,
    pub view: View,
    /// By default, a store gives CPU time and a file gives all that it has. The sum of an off-CPU
    /// query keeps any running samples, which say who held the GIL.
    pub mode: Option<Mode>,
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
pub(super) struct Contents {
    pub detail: View,
    pub label_keys: BTreeSet<String>,
}

impl Contents {
    pub fn of(profile: &Profile) -> Self {
        let keys = BTreeSet::from_iter(profile.label_keys());
        Self { detail: profile.detail(), label_keys: keys.into_iter().map(String::from).collect() }
    }

    pub fn of_totals(totals: &Totals) -> Self {
        let labels = totals.groups.iter().flat_map(|group| group.labels.iter());
        Self { label_keys: labels.map(|label| label.key.into()).collect(), ..Self::default() }
    }

    pub fn add(&mut self, other: Self) {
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
        let mut merged = Merged::new(StackLimit::of_recording(self.view.command_lines));
        let (mut contents, mut first) = (Contents::default(), None);
        for file in files {
            let (name, profile) = file?;
            if let Some(wanted) = self.mode {
                ensure!(
                    !profile.mode.is_memory(),
                    "{name} holds {}, and no time; leave out --wall and --off-cpu",
                    profile.mode.contents()
                );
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
                let is_first = first.is_none();
                let (first_name, mode, only_waits) =
                    first.get_or_insert((name.clone(), profile.mode, profile.only_waits()));
                ensure!(
                    *mode == profile.mode || (*only_waits && profile.only_waits()),
                    "{first_name} holds {} and {name} {}, which do not add up; report them apart",
                    mode.contents(),
                    profile.mode.contents()
                );
                ensure!(
                    is_first || profile.mode != Mode::Memory,
                    "{first_name} and {name} hold the live bytes of two moments, which do not add up; \
                     compare them with `diff`, or add up what was allocated with --allocated"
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
                "{name} has no pids or labels; filter it with --comm, or record to a .pb.gz"
            );
            if start.is_none_or(|start| self.range.overlaps(start, profile.duration)) {
                // The summary of memory always has lines.
                let view = View { lines: self.view.lines || profile.mode.is_memory(), ..self.view };
                merged.add(self.filter.select(&profile, view, profile.mode));
            }
        }
        let (profile, mut remarks) = merged.finish();
        let if_empty = match (self.filter.is_empty() && self.range.is_unbounded(), profile.mode) {
            (true, mode @ Mode::Memory) => format!("the input {}", mode.why_empty()),
            (true, _) => "no samples: the input is empty; record it again".into(),
            _ => "no samples match the filters; leave them out to see what there is".into(),
        };
        remarks.extend(self.filter.absent_keys(&contents.label_keys));
        Ok(Answer { profile, timeline: None, detail: contents.detail, remarks, if_empty })
    }
}

/// Whether a profile that was recorded in one mode has all the samples of another.
pub(super) fn has(recorded: Mode, wanted: Mode) -> bool {
    recorded == wanted || recorded == Mode::Wall
}
