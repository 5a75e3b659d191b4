//! Pairs the functions that are named after their lines, when an edit has moved them.
//!
//! An edit seldom changes the order of functions. Of the pairings that keep it, the one is taken that
//! shows the least change, so a move alone never reads as a regression.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::profile::{Frame, Profile};
use crate::query::{Names, tables};

/// Only this many namesakes with the most samples are paired.
const MAX_NAMESAKES: usize = 256;
/// Chance may leave a function with a smaller share out of a profile.
const NOTABLE_SHARE: f64 = 0.01;
const STAYING_WEIGHT: f64 = 1.25;
/// Follows the place of an earlier function that is gone, if another has that place now.
const GONE: &str = " before";

/// A line and a column, as a name has them.
type Place = Vec<u32>;
/// The share of each function that has one name but for its place.
type Namesakes = BTreeMap<Place, f64>;

/// Gives the functions of `before` the places that they have in `after`.
pub fn follow_moves(before: &mut Profile, after: &Profile) {
    let names = Names::of(&[before, after], false);
    let key = |frame: &Frame| {
        let (head, place, tail) = split(frame)?;
        let name = format!("{head}{tail}").into();
        Some((names.function(&Frame { name, ..frame.clone() }), place))
    };
    let mut groups = HashMap::<String, [Namesakes; 2]>::default();
    for (side, profile) in [&*before, after].into_iter().enumerate() {
        for row in tables::functions(profile, key) {
            let share = row.total as f64 / profile.samples() as f64;
            groups.entry(row.key.0).or_default()[side].insert(row.key.1, share);
        }
    }
    groups.retain(|_, sides| have_moved(sides));
    let pairs = HashMap::from_iter(groups.iter().map(|(name, sides)| (name, paired(sides))));
    let renamed = |frame: &Frame| {
        let ((name, place), (head, _, tail)) = (key(frame)?, split(frame)?);
        let (place, remark) = match pairs.get(&name)?.get(&place) {
            Some(later) => (later, ""),
            None => (&place, groups[&name][1].contains_key(&place).then_some(GONE)?),
        };
        let place = String::from_iter(place.iter().map(|number| format!(":{number}")));
        Some(Arc::from(format!("{head}{place}{remark}{tail}")))
    };
    let new_names = before.by_frame(renamed);
    let ids = before.entries().flat_map(|entry| entry.stack.frames);
    let moved = HashMap::from_iter(ids.filter_map(|&id| Some((id, new_names[id].clone()?))));
    let replacement = |(id, name)| (id, before.intern(Frame { name, ..before.frame(id).clone() }));
    let replacements = moved.into_iter().map(replacement).collect();
    before.replace_frames(&replacements);
}

/// Cuts the place out of a name such as `(anonymous:1:40)`, `<lambda:12>`, `f::{lambda:12}::operator()` or `render:12`.
fn split(frame: &Frame) -> Option<(&str, Place, &str)> {
    let name = &*frame.name;
    // Folded stacks have a file and a line after the name.
    let own = name.split(" (").next().filter(|_| frame.is_script() || name.contains("{lambda:"))?;
    let last_digit = own.match_indices(':').rev().find_map(|(colon, _)| {
        let digits = own[colon + 1..].bytes().take_while(u8::is_ascii_digit).count();
        (digits > 0).then_some(colon + digits)
    })?;
    let (head, tail) = name.split_at(last_digit + 1);
    let numbers = head.trim_end_matches(|it: char| it.is_ascii_digit() || it == ':').len();
    let (head, place) = head.split_at(numbers + head[numbers..].find(':')?);
    Some((head, place[1..].split(':').map(|it| it.parse().ok()).collect::<Option<_>>()?, tail))
}

/// Whether either profile has a notable function at a place where the other has none.
fn have_moved([before, after]: &[Namesakes; 2]) -> bool {
    let has_more = |one: &Namesakes, other: &Namesakes| {
        one.iter().any(|(place, &share)| share >= NOTABLE_SHARE && !other.contains_key(place))
    };
    has_more(before, after) || has_more(after, before)
}

/// The later place for each earlier one, in order, such that the pairs have the most time in common.
fn paired(sides: &[Namesakes; 2]) -> BTreeMap<Place, Place> {
    let [before, after] = sides.each_ref().map(|namesakes| {
        let mut largest = Vec::from_iter(namesakes.iter().map(|(place, &share)| (place, share)));
        largest.sort_by_key(|&(_, share)| Reverse(share.to_bits()));
        largest.truncate(MAX_NAMESAKES);
        largest.sort_by_key(|&(place, _)| place);
        largest
    });
    // `best[i][j]` is for the functions from `before[i]` and `after[j]` on.
    let mut best = vec![vec![0.0_f64; after.len() + 1]; before.len() + 1];
    for (i, j) in (0..before.len()).rev().flat_map(|i| (0..after.len()).rev().map(move |j| (i, j)))
    {
        // Between pairings that are about as good, a function stays where it was.
        let weight = if before[i].0 == after[j].0 { STAYING_WEIGHT } else { 1.0 };
        let as_pair = weight * before[i].1.min(after[j].1) + best[i + 1][j + 1];
        best[i][j] = as_pair.max(best[i + 1][j]).max(best[i][j + 1]);
    }
    let (mut pairs, mut i, mut j) = (BTreeMap::new(), 0, 0);
    while i < before.len() && j < after.len() {
        if best[i + 1][j] >= best[i][j] {
            i += 1;
        } else if best[i][j + 1] >= best[i][j] {
            j += 1;
        } else {
            pairs.insert(before[i].0.clone(), after[j].0.clone());
            (i, j) = (i + 1, j + 1);
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::language::JAVASCRIPT;

    #[test]
    fn each_form_of_name_gives_up_its_place() {
        for (name, expected) in [
            ("(anonymous:1:40)", Some(("(anonymous", vec![1, 40], ")"))),
            ("sha256:12 (a.js:13)", Some(("sha256", vec![12], " (a.js:13)"))),
            ("f::{lambda:12}::operator()", Some(("f::{lambda", vec![12], "}::operator()"))),
            ("render (a.js:13)", None),
        ] {
            assert_eq!(split(&Frame::in_language(JAVASCRIPT, name)), expected);
        }
    }

    #[test]
    fn a_function_that_was_put_in_between_is_left_without_a_pair() {
        let side =
            |all: &[(u32, f64)]| all.iter().map(|&(line, share)| (vec![line], share)).collect();
        let sides = [side(&[(7, 0.6), (8, 0.3)]), side(&[(8, 0.6), (9, 0.05), (10, 0.3)])];
        assert_eq!(paired(&sides), [(vec![7], vec![8]), (vec![8], vec![10])].into());
    }
}
