//! Where the samples are: by verdict, process and function. Each table has its largest row first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::Serialize;

use crate::profile::{
    Entry, Frame, FrameId, Language, Profile, RARE_FUNCTIONS, Role, Verdict, label, percent,
};
use crate::text::counted;

/// With fewer samples than this, chance alone moves a share by 10 points.
pub const FEW_SAMPLES: u64 = 100;

pub struct FunctionCounts<'a, K> {
    pub key: K,
    /// Samples taken in the function itself.
    pub own: u64,
    /// Samples with the function anywhere in their stack.
    pub total: u64,
    /// The frames that the function's own samples were taken in, which differ in their lines.
    pub leaves: Vec<(&'a Frame, u64)>,
}

#[derive(Serialize)]
pub struct HotFunction<'a> {
    pub function: &'a str,
    pub file: Option<&'a str>,
    pub samples: u64,
    pub total_samples: u64,
}

/// The key is a function's name and its file.
impl<'a> From<FunctionCounts<'a, (&'a str, Option<&'a str>)>> for HotFunction<'a> {
    fn from(counts: FunctionCounts<'a, (&'a str, Option<&'a str>)>) -> Self {
        let (function, file) = counts.key;
        Self { function, file, samples: counts.own, total_samples: counts.total }
    }
}

#[derive(Serialize)]
pub struct ProcessRow<'a> {
    pub name: &'a str,
    /// The pid and the command line are None for a row that sums all processes of one name.
    pub pid: Option<u32>,
    pub command_line: Option<&'a str>,
    pub samples: u64,
    /// How many processes the row is known to have.
    #[serde(skip)]
    pub count: usize,
}

/// The percentage of whole stacks, rounded down so that 100 means all. None if the input does not say.
pub fn whole_share(profile: &Profile, entries: &[Entry<'_>]) -> Option<f64> {
    let whole = entries.iter().filter(|entry| entry.stack.verdict.is_whole());
    let whole: u128 = whole.map(|entry| u128::from(entry.samples)).sum();
    let all: u64 = entries.iter().map(|entry| entry.samples).sum();
    let tenths = 1000 * whole / u128::from(all.max(1));
    let is_unknown = tenths == 0 && entries.iter().any(|&entry| is_unjudged(profile, entry));
    (!is_unknown).then_some(tenths as f64 / 10.0)
}

/// We mark every stack that we cannot verify, so one without a marker is from another tool's file.
pub(super) fn is_unjudged(profile: &Profile, Entry { stack, .. }: Entry<'_>) -> bool {
    let is_marker = |&id| profile.frame(id).role == Role::Marker;
    stack.verdict == Verdict::Unverified && !stack.frames.iter().any(is_marker)
}

/// The share of whole stacks and the verdicts of the rest, in words. Threads and tasks are counted
/// apart, as either can outnumber the other by far.
pub fn wholeness(profile: &Profile) -> String {
    let (tasks, threads): (Vec<_>, Vec<_>) =
        profile.entries().partition(|entry| profile.task_root(entry.stack).is_some());
    match [&threads, &tasks].map(|entries| whole_share(profile, entries)) {
        [Some(of_threads), Some(of_tasks)] if !threads.is_empty() && !tasks.is_empty() => {
            let threads = with_verdicts(
                format!("{of_threads}% of the stacks are whole in threads"),
                &threads,
                Verdict::Complete,
            );
            with_verdicts(format!("{threads}, and {of_tasks}% in tasks"), &tasks, Verdict::Complete)
        }
        _ => {
            let all = [threads, tasks].concat();
            let (headline, usual) = match whole_share(profile, &all) {
                None => {
                    ("The input does not say which stacks are whole".into(), Verdict::Unverified)
                }
                Some(whole) => (format!("{whole}% of the stacks are whole"), Verdict::Complete),
            };
            with_verdicts(headline, &all, usual)
        }
    }
}

/// Appends the shares of the verdicts that are worse than `usual`.
fn with_verdicts(headline: String, entries: &[Entry<'_>], usual: Verdict) -> String {
    let all = entries.iter().map(|entry| entry.samples).sum();
    let share = |verdict| {
        let judged = entries.iter().filter(|entry| entry.stack.verdict == verdict);
        percent(judged.map(|entry| entry.samples).sum(), all)
    };
    let others = Verdict::ALL.into_iter().filter(|&it| it > usual && share(it) >= 0.05);
    let (repaired, broken): (Vec<_>, Vec<_>) = others.partition(|verdict| verdict.is_whole());
    let shown = if broken.is_empty() { repaired } else { broken };
    match Vec::from_iter(shown.iter().rev().map(|&it| format!("{:.1}% {}", share(it), it.label())))
    {
        none if none.is_empty() => headline,
        shares => format!("{headline} ({})", shares.join(", ")),
    }
}

/// Says how far off a share may be, 19 times in 20, if there are only [`FEW_SAMPLES`].
pub fn uncertainty(samples: u64) -> Option<String> {
    let points = 98.0 / (samples as f64).sqrt();
    (1..FEW_SAMPLES).contains(&samples).then(|| {
        format!(
            "With only {}, a share may be off by {points:.0} points",
            counted(samples, "sample")
        )
    })
}

/// A row for each name, or with `each` for each process.
pub fn processes(profile: &Profile, each: bool) -> Vec<ProcessRow<'_>> {
    let mut rows = BTreeMap::<_, (u64, BTreeSet<u32>)>::new();
    for entry in profile.entries() {
        let line = entry.labels.value(label::COMMAND_LINE);
        let key =
            (profile.process_name(entry.stack), entry.pid.filter(|_| each), line.filter(|_| each));
        let (samples, pids) = rows.entry(key).or_default();
        *samples += entry.samples;
        pids.extend(entry.pid);
    }
    let row = |((name, pid, command_line), (samples, pids)): (_, (_, BTreeSet<_>))| ProcessRow {
        name,
        pid,
        command_line,
        samples,
        count: pids.len(),
    };
    let mut rows = Vec::from_iter(rows.into_iter().map(row));
    rows.sort_by_key(|row| Reverse(row.samples));
    rows
}

pub fn hottest(profile: &Profile) -> Vec<HotFunction<'_>> {
    by_full_name(profile, Frame::is_code)
}

/// The functions of one language, each with the native code that it called.
pub fn hottest_in(profile: &Profile, language: Language) -> Vec<HotFunction<'_>> {
    by_full_name(profile, |frame| frame.source_language() == Some(language))
}

fn by_full_name(profile: &Profile, is_wanted: impl Fn(&Frame) -> bool) -> Vec<HotFunction<'_>> {
    let rows = functions(profile, |it| is_wanted(it).then_some((&*it.name, it.file.as_deref())));
    rows.into_iter().filter(|function| function.own > 0).map(Into::into).collect()
}

/// Frames with the same key are one function, and those without one are left out. A sample is the
/// innermost function's own.
pub fn functions<'a, K: Hash + Ord>(
    profile: &'a Profile,
    key: impl Fn(&'a Frame) -> Option<K>,
) -> Vec<FunctionCounts<'a, K>> {
    functions_by_id(profile, |id| key(profile.frame(id)))
}

/// Like [`functions`], for a key that depends on more than the frame.
pub fn functions_by_id<K: Hash + Ord>(
    profile: &Profile,
    key: impl Fn(FrameId) -> Option<K>,
) -> Vec<FunctionCounts<'_, K>> {
    #[derive(Default)]
    struct Counts {
        total: u64,
        /// The last entry that was added to the total, which recursion must not add again.
        entry: Option<usize>,
    }
    let mut functions = IndexMap::<K, Counts, RandomState>::default();
    let (mut indexes, mut leaves) = (profile.by_frame(|_| None), HashMap::default());
    let mut stand_ins = BTreeSet::new();
    for (number, entry) in profile.entries().enumerate() {
        let mut is_innermost = true;
        for &id in entry.stack.frames.iter().rev() {
            let index = indexes[id].get_or_insert_with(|| {
                let function = functions.entry(key(id)?);
                stand_ins
                    .extend((*profile.frame(id).name == *RARE_FUNCTIONS).then(|| function.index()));
                let index = function.index();
                function.or_default();
                Some(index)
            });
            let Some(index) = *index else { continue };
            if std::mem::take(&mut is_innermost) {
                *leaves.entry((index, id)).or_insert(0) += entry.samples;
            }
            if functions[index].entry.replace(number) != Some(number) {
                functions[index].total += entry.samples;
            }
        }
    }
    let row =
        |(key, Counts { total, .. })| FunctionCounts { key, own: 0, total, leaves: Vec::new() };
    let mut rows = Vec::from_iter(functions.into_iter().map(row));
    for ((index, id), samples) in leaves {
        rows[index].own += samples;
        rows[index].leaves.push((profile.frame(id), samples));
    }
    // The stand-in for rare functions is no function, and would head the table of a flat profile.
    stand_ins.into_iter().rev().for_each(|index| drop(rows.swap_remove(index)));
    rows.sort_by(|one, other| other.own.cmp(&one.own).then_with(|| one.key.cmp(&other.key)));
    rows
}

#[derive(Serialize)]
pub struct RouteRow<'a> {
    pub route: &'a str,
    pub samples: u64,
}

pub fn routes(profile: &Profile) -> Vec<RouteRow<'_>> {
    let routes =
        profile.entries().filter_map(|it| Some((it.labels.value(label::ROUTE)?, it.samples)));
    ranked(routes).into_iter().map(|(route, samples)| RouteRow { route, samples }).collect()
}

/// Adds up equal keys. Ties stay in the order of their keys, so output is the same on every run.
pub fn ranked<K: Ord>(counts: impl IntoIterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut totals = BTreeMap::<K, u64>::new();
    for (key, count) in counts {
        *totals.entry(key).or_default() += count;
    }
    let mut rows = Vec::from_iter(totals);
    rows.sort_by_key(|&(_, total)| Reverse(total));
    rows
}
