//! The functions that broke stacks, each table with its largest row first.

use std::collections::BTreeMap;

use serde::Serialize;

use super::tables::ranked;
use crate::profile::{Effect, Entry, Frame, Marker, Profile, RARE_FUNCTIONS, Role};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Culprit<'a> {
    pub function: &'a str,
    pub file: &'a str,
    pub package: Option<&'a str>,
    pub effect: Effect,
    pub samples: u64,
    /// The samples in which repair got past the culprit.
    pub repaired_samples: u64,
    pub fix: &'a str,
}

/// The culprits in one file.
pub struct CulpritFile<'a> {
    /// The samples with any of the culprits, each counted once.
    pub samples: u64,
    /// The samples that one of the culprits has left broken.
    pub broken_samples: u64,
    /// The culprits, of which there is at least one.
    pub culprits: Vec<Culprit<'a>>,
}

pub fn all(profile: &Profile) -> Vec<Culprit<'_>> {
    let row = |(culprit, samples, broken): (_, u64, u64)| Culprit {
        samples,
        repaired_samples: samples - broken,
        ..culprit
    };
    count(profile, |culprit| culprit).map(row).collect()
}

pub fn by_file(profile: &Profile) -> Vec<CulpritFile<'_>> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for culprit in all(profile) {
        members.entry(culprit.file).or_default().push(culprit);
    }
    // The stand-in for many rare functions would head its file's list, and names none.
    members.values_mut().for_each(|it| it.sort_by_key(|it| it.function == RARE_FUNCTIONS));
    let file = |(path, samples, broken_samples)| {
        Some(CulpritFile { samples, broken_samples, culprits: members.remove(path)? })
    };
    count(profile, |culprit| culprit.file).filter_map(file).collect()
}

/// Whether the frames that `frame` has cost are still missing above it.
pub fn is_break(above: &Frame, frame: &Frame) -> bool {
    frame.blame.as_ref().is_some_and(|blame| is_marker_of(above, blame.effect))
}

fn is_marker_of(frame: &Frame, effect: Effect) -> bool {
    let marker =
        if effect == Effect::Truncates { Marker::Truncated } else { Marker::CallerMissing };
    frame.role == Role::Marker && *frame.name == *marker.text()
}

/// Each culprit in a stack, and whether it has left the stack broken.
pub fn in_stack<'a>(frames: impl Iterator<Item = &'a Frame>) -> Vec<(Culprit<'a>, bool)> {
    let (hidden, shown): (Vec<_>, Vec<_>) = frames.partition(|it| it.role == Role::Hidden);
    let breaks = |at: usize| {
        at.checked_sub(1).zip(shown.get(at)).is_some_and(|(above, it)| is_break(shown[above], it))
    };
    // A hidden frame has no place in the stack, so it answers for a marker that no other does.
    let has_spare_marker =
        |effect| (0..shown.len()).any(|at| is_marker_of(shown[at], effect) && !breaks(at + 1));
    let hidden =
        hidden.iter().filter_map(|it| culprit(it)).map(|it| (it, has_spare_marker(it.effect)));
    let shown = (0..shown.len()).filter_map(|at| Some((culprit(shown[at])?, breaks(at))));
    hidden.chain(shown).collect()
}

/// Each key with its samples, and those that it has left broken. A stack counts once for a key.
fn count<'a, K: Ord + Copy>(
    profile: &'a Profile,
    key: impl Fn(Culprit<'a>) -> K,
) -> impl Iterator<Item = (K, u64, u64)> {
    let (mut blamed, mut broken) = (BTreeMap::<K, u64>::new(), BTreeMap::<K, u64>::new());
    let is_culprit = profile.by_frame(|frame| frame.blame.is_some());
    let has_culprit = |entry: &Entry<'_>| entry.stack.frames.iter().any(|&id| is_culprit[id]);
    for Entry { stack, samples, .. } in profile.entries().filter(has_culprit) {
        let frames = stack.frames.iter().map(|&id| profile.frame(id));
        let mut keys = BTreeMap::<K, bool>::new();
        for (culprit, is_broken) in in_stack(frames) {
            *keys.entry(key(culprit)).or_default() |= is_broken;
        }
        for (key, is_broken) in keys {
            *blamed.entry(key).or_default() += samples;
            *broken.entry(key).or_default() += if is_broken { samples } else { 0 };
        }
    }
    let row = move |(key, samples)| (key, samples, broken.get(&key).copied().unwrap_or(0));
    ranked(blamed).into_iter().map(row)
}

/// The culprit that a frame is, with counts of zero.
pub fn culprit(frame: &Frame) -> Option<Culprit<'_>> {
    let blame = frame.blame.as_ref()?;
    Some(Culprit {
        function: &frame.name,
        file: frame.file.as_deref()?,
        package: blame.package.as_deref(),
        effect: blame.effect,
        samples: 0,
        repaired_samples: 0,
        fix: &blame.fix,
    })
}
