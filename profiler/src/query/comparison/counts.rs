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
        let broken = profile.select(View::ALL, |entry| lacks_frames(profile, entry));
        let unseen = broken.samples() as f64 + profile.lost as f64;
        functions.values_mut().for_each(|counts| counts.unseen[side] = unseen);
        for row in tables::functions(&broken, name) {
            functions.entry(row.key).or_default().unseen[side] -= row.total as f64;
        }
    }
    add_turnover(profiles, name, &mut functions);
    functions
}

pub fn lacks_frames(profile: &Profile, Entry { stack, .. }: Entry<'_>) -> bool {
    stack.verdict > Verdict::Unverified
        || stack
            .frames
            .iter()
            .any(|&id| [RARE_STACKS, RARE_FUNCTIONS].contains(&&*profile.frame(id).name))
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
