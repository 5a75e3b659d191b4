//! Each function's samples in two profiles. Every pair is before and after.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::profile::{Entry, Frame, Profile, RARE_FUNCTIONS, RARE_STACKS, Verdict, View};
use crate::query::{Names, tables};

#[derive(Clone, Copy, Default)]
pub struct PairedCounts {
    /// Samples taken in the function itself.
    pub own: [f64; 2],
    /// Samples taken in the function or in what it called.
    pub total: [f64; 2],
    /// Samples that may belong to `total` unseen: lost ones, and broken stacks without the function.
    pub unseen: [f64; 2],
    /// Samples that may belong to `own`, and to `total`, but whose frames were taken out for being rare.
    pub merged_own: [f64; 2],
    pub merged_total: [f64; 2],
    /// For a new function, the samples of all that has vanished below its callers, and of all that is
    /// new there.
    pub turnover: Option<[f64; 2]>,
}

/// Every function of either profile, by its name.
pub fn paired_counts(profiles: [&Profile; 2], names: &Names<'_>) -> BTreeMap<String, PairedCounts> {
    let name = |frame: &Frame| frame.is_code().then(|| names.function(frame));
    let mut functions = BTreeMap::<_, PairedCounts>::new();
    for (side, profile) in profiles.into_iter().enumerate() {
        for row in tables::functions(profile, name) {
            let counts = functions.entry(row.key).or_default();
            (counts.own[side], counts.total[side]) = (row.own as f64, row.total as f64);
        }
    }
    for (side, profile) in profiles.into_iter().enumerate() {
        let is_named = |wanted: &str| profile.by_frame(|frame| *frame.name == *wanted);
        let (is_gap, is_stand_in) = (is_named(RARE_STACKS), is_named(RARE_FUNCTIONS));
        let is_merged =
            |it: Entry<'_>| it.stack.frames.iter().any(|&id| is_gap[id] || is_stand_in[id]);
        let ends_in_stand_in = |it: &Entry<'_>| {
            let leaf = it.stack.frames.iter().rfind(|&&id| profile.frame(id).is_code());
            leaf.is_some_and(|&id| is_stand_in[id])
        };
        let merged_own: u64 = profile.entries().filter(ends_in_stand_in).map(|it| it.samples).sum();
        let [broken, merged] =
            [profile.select(View::ALL, is_broken), profile.select(View::ALL, is_merged)];
        let (unseen, merged_total) =
            (broken.samples() as f64 + profile.lost as f64, merged.samples() as f64);
        for counts in functions.values_mut() {
            counts.unseen[side] = unseen;
            (counts.merged_own[side], counts.merged_total[side]) =
                (merged_own as f64, merged_total);
        }
        for row in tables::functions(&broken, name) {
            functions.entry(row.key).or_default().unseen[side] -= row.total as f64;
        }
        for row in tables::functions(&merged, name) {
            functions.entry(row.key).or_default().merged_total[side] -= row.total as f64;
        }
    }
    add_turnover(profiles, name, &mut functions);
    functions
}

pub fn is_broken(entry: Entry<'_>) -> bool {
    entry.stack.verdict > Verdict::Unverified
}

/// A function that only one profile has is charged to its nearest caller that both have.
fn add_turnover(
    profiles: [&Profile; 2],
    name: impl Fn(&Frame) -> Option<String>,
    functions: &mut BTreeMap<String, PairedCounts>,
) {
    let is_shared = Vec::from_iter(functions.values().map(|it| !it.total.contains(&0.0)));
    let indexes = HashMap::from_iter(functions.keys().map(String::as_str).zip(0_usize..));
    let mut below_caller = HashMap::<Option<usize>, [f64; 2]>::default();
    let mut callers_of_new = HashMap::<usize, BTreeSet<Option<usize>>>::default();
    for (side, profile) in profiles.into_iter().enumerate() {
        let index_of = profile.by_frame(|frame| indexes.get(&*name(frame)?).copied());
        for entry in profile.entries() {
            let (mut caller, mut charged) = (None, BTreeSet::new());
            for index in entry.stack.frames.iter().filter_map(|&id| index_of[id]) {
                if is_shared[index] {
                    caller = Some(index);
                    continue;
                }
                if charged.insert(caller) {
                    below_caller.entry(caller).or_default()[side] += entry.samples as f64;
                }
                if side == 1 {
                    callers_of_new.entry(index).or_default().insert(caller);
                }
            }
        }
    }
    for (index, counts) in functions.values_mut().enumerate() {
        counts.turnover = callers_of_new.get(&index).map(|callers| {
            [0, 1].map(|side| callers.iter().map(|caller| below_caller[caller][side]).sum())
        });
    }
}
