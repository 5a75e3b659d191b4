//! What is viewed, and the answers to the page's three questions about it.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::format::page::{self, PageData, Side};
use crate::profile::{Audience, Mode, Profile, View, Window};
use crate::query::history::{self, Archive, History, HistoryChart, Reading};
use crate::query::own::OwnRule;
use crate::query::{self, Filter, Names, Query, TimeRange};
use crate::store::Store;
use crate::text::counted;

/// The page draws what there is after this long, and asks again.
const CHART_PATIENCE: Duration = Duration::from_millis(300);

pub enum ViewSource {
    Files(Vec<NamedProfile>),
    Store { store: Store, name: String, filter: Filter, history: Box<Mutex<History>> },
}

pub struct NamedProfile {
    pub name: String,
    pub title: String,
    pub profile: Profile,
    pub notes: Vec<String>,
}

/// What `view` has opened.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "kind", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum ServerOverview<'a> {
    Files {
        names: Vec<&'a str>,
        /// Whether the files can be compared.
        are_alike: bool,
        /// Whether they can be added up too, as the live bytes of two moments cannot.
        add_up: bool,
    },
    /// The extent is in milliseconds since 1970, and None while the store is empty.
    Store {
        name: &'a str,
        /// Each filter of the command line, in words.
        filters: Vec<String>,
        extent: Option<[i64; 2]>,
    },
}

/// Times are in milliseconds since 1970. The `base` is what the rest is compared with.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    #[serde(rename = "token")]
    _token: String,
    since: Option<i64>,
    until: Option<i64>,
    base_since: Option<i64>,
    base_until: Option<i64>,
    /// The index of a file. Without one, all files are added up.
    file: Option<usize>,
    base_file: Option<usize>,
    /// Whether a store's waiting time is wanted too.
    #[serde(default)]
    wall: bool,
    /// A `ChartFilter` as JSON.
    filter: Option<String>,
}

impl ViewSource {
    pub fn of_store(store: Store, name: String, filter: Filter) -> Self {
        let history = Box::new(Mutex::new(History::new(filter.clone())));
        Self::Store { store, name, filter, history }
    }

    pub(super) fn overview(&self) -> Result<ServerOverview<'_>> {
        Ok(match self {
            Self::Files(files) => {
                let first = &files[0].profile;
                let are_alike =
                    files.iter().all(|it| query::diff::are_comparable(first, &it.profile));
                ServerOverview::Files {
                    names: files.iter().map(|it| &*it.name).collect(),
                    are_alike,
                    add_up: are_alike && first.mode != Mode::Memory,
                }
            }
            Self::Store { store, name, filter, .. } => {
                let windows = store.catalog()?.windows;
                let extent =
                    <[Timestamp; 2]>::from(history::bounds(&windows)).map(|it| it.as_millisecond());
                ServerOverview::Store {
                    name,
                    filters: filter.describe_labels().collect(),
                    extent: (!windows.is_empty()).then_some(extent),
                }
            }
        })
    }

    pub(super) fn chart(&self, question: &Question) -> Result<HistoryChart> {
        let Self::Store { store, history, .. } = self else { bail!("only a store has a history") };
        let range = range(question.since, question.until)?;
        let filter = serde_json::from_str(question.filter.as_deref().unwrap_or("{}"))?;
        let mut history = history.lock().unwrap_or_else(PoisonError::into_inner);
        history.chart(store, range, &filter, CHART_PATIENCE)
    }

    /// The sums, as JSON. The rest of the work is skipped once `is_abandoned` is set.
    pub(super) fn profile(
        &self,
        question: &Question,
        own: &OwnRule,
        is_abandoned: &AtomicBool,
    ) -> Result<Vec<u8>> {
        let Question { since, until, base_since, base_until, file, base_file, wall, .. } =
            *question;
        let has_base = base_file.is_some() || base_since.is_some() || base_until.is_some();
        let (shown, base) = (range(since, until)?, range(base_since, base_until)?);
        let sum = |file, range, except| match self {
            Self::Files(files) => sum_of_files(files, file),
            Self::Store { store, name, filter, .. } => {
                let query = Query { filter: filter.clone(), ..query(range, wall) };
                sum_of_windows(store, name, query, except, is_abandoned)
            }
        };
        let mut sums = vec![sum(file, shown, None)?];
        if has_base {
            sums.push(sum(base_file, base, Some(shown))?);
        }
        if let [after, before] = &sums[..] {
            ensure!(
                query::diff::are_comparable(&before.profile, &after.profile)
                    || matches!(self, Self::Store { .. }),
                "{} holds {} and {} {}, so their shares do not compare",
                before.name,
                before.profile.mode.contents(),
                after.name,
                after.profile.mode.contents()
            );
            let difference = query::diff::recording_difference(&before.profile, &after.profile);
            let difference = difference.filter(|_| matches!(self, Self::Files(_)));
            sums[0].notes.extend(difference.map(String::from));
        }
        let unmatched = own.notes(&Vec::from_iter(sums.iter().map(|sum| &sum.profile)));
        sums[0].notes.extend(unmatched);
        let names = Names::of(&Vec::from_iter(sums.iter().map(|sum| &sum.profile)), false);
        let sides = sums.iter().map(|sum| Side {
            title: &sum.title,
            profile: &sum.profile,
            notes: &sum.notes,
        });
        Ok(page::to_json(&PageData::of(&Vec::from_iter(sides), &names, own))?)
    }
}

fn range(since: Option<i64>, until: Option<i64>) -> Result<TimeRange> {
    let time =
        |given: Option<i64>, otherwise| given.map_or(Ok(otherwise), Timestamp::from_millisecond);
    let (since, until) = (time(since, Timestamp::MIN)?, time(until, Timestamp::MAX)?);
    ensure!(since < until, "the range ends before it starts; select another");
    Ok(TimeRange { since, until })
}

fn query(range: TimeRange, wall: bool) -> Query {
    let view = View { pids: false, command_lines: false, ..View::ALL };
    Query { range, filter: Filter::default(), view, mode: wall.then_some(Mode::Wall) }
}

fn sum_of_files(files: &[NamedProfile], index: Option<usize>) -> Result<NamedProfile> {
    let chosen = index.map_or(Some(files), |index| files.get(index..=index));
    let chosen = chosen.context("there is no such file; choose one from the list")?;
    let query = Query {
        view: View { command_lines: false, ..View::ALL },
        ..query(range(None, None)?, false)
    };
    let answer = query
        .over_files(chosen.iter().map(|it| Ok((it.name.clone(), it.profile.view(View::ALL)))))?;
    let (name, title) = match chosen {
        [only] => (only.name.clone(), only.title.clone()),
        _ => ("the sum of the files".into(), format!("The sum of {} files", chosen.len())),
    };
    let notes = chosen
        .iter()
        .flat_map(|file| file.notes.clone())
        .chain(answer.note_texts(Audience::Command))
        .collect();
    Ok(NamedProfile { name, title, profile: answer.profile, notes })
}

/// A window that both sides of a comparison had would hide what has changed, so one has `except`.
fn sum_of_windows(
    store: &Store,
    name: &str,
    query: Query,
    except: Option<TimeRange>,
    is_abandoned: &AtomicBool,
) -> Result<NamedProfile> {
    let progress = &|_, _| match is_abandoned.load(Ordering::Relaxed) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    let reading =
        Reading { archive: store, sum: true, timeline: false, full_resolution: false, progress };
    let mut overlap = None;
    let (_, answer) = query.over_history(reading, |all| {
        let in_range = all.iter().filter(|it| query.range.overlaps(it.start, it.length));
        let mut windows = Vec::from_iter(in_range.copied());
        overlap = except.and_then(|selection| leave_out(&mut windows, selection));
        Ok(windows)
    })?;
    let notes = overlap.into_iter().chain(answer.note_texts(Audience::Service)).collect();
    let name =
        Vec::from_iter([name.into()].into_iter().chain(query.filter.describe_labels())).join(", ");
    Ok(NamedProfile { title: format!("History in {name}"), name, profile: answer.profile, notes })
}

/// Drops the windows that are also in `selection`, unless that is all of them. Returns a note on either.
fn leave_out(windows: &mut Vec<Window>, selection: TimeRange) -> Option<String> {
    let is_shared = |window: &Window| selection.overlaps(window.start, window.length);
    match windows.iter().filter(|window| is_shared(window)).count() {
        0 => None,
        shared if shared == windows.len() => {
            Some("it is a part of the selection, so changes look smaller than they are".into())
        }
        _ => {
            let shared: u64 = windows.extract_if(.., |it| is_shared(it)).map(|it| it.count).sum();
            Some(format!("{} of the selection left out", counted(shared, "window")))
        }
    }
}
