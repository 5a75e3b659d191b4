//! Divides the waits of one function by its callers, and finds the callers that tell the parts apart.
//!
//! A path is a list of callers, the nearest first.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};

/// A caller with less than one in this many of a function's samples may share a row with others.
const MINOR: u64 = 10;

pub struct Weighted<C, T> {
    pub path: Vec<C>,
    pub samples: u64,
    pub item: T,
}

/// The items that share a row, with the start of the path that they all have.
pub struct Part<C, T> {
    pub path: Vec<C>,
    pub items: Vec<T>,
}

/// Gives each path a part. Small ones stay together, or a wait with many callers would vanish.
pub fn divide<C: Ord + Copy, T>(
    waits: Vec<Weighted<C, T>>,
    is_brief: impl Fn(u64) -> bool,
) -> Vec<Part<C, T>> {
    let total = |waits: &[Weighted<C, T>]| waits.iter().map(|it| it.samples).sum::<u64>();
    let all = total(&waits);
    let (mut undivided, mut parts) = (vec![(Vec::new(), waits)], Vec::new());
    while let Some((path, waits)) = undivided.pop() {
        let mut branches = BTreeMap::<_, Vec<_>>::new();
        for wait in waits {
            branches.entry(wait.path.get(path.len()).copied()).or_default().push(wait);
        }
        let is_small = |samples| is_brief(samples) && samples < all.div_ceil(MINOR);
        let stays = |caller: Option<C>, waits: &[_]| caller.is_none() || is_small(total(waits));
        let staying = branches.iter().filter(|(caller, waits)| stays(**caller, waits)).count();
        let mut items = Vec::new();
        for (caller, waits) in branches {
            match caller.filter(|_| staying == 1 || !stays(caller, &waits)) {
                Some(caller) => undivided.push(([&path[..], &[caller]].concat(), waits)),
                None => items.extend(waits.into_iter().map(|it| it.item)),
            }
        }
        parts.extend((!items.is_empty()).then_some(Part { path, items }));
    }
    parts
}

/// Where the paths of one function's rows part.
pub struct Forks<'a, C>(HashMap<&'a [C], HashSet<Option<C>>>);

impl<'a, C: Hash + Eq + Copy> Forks<'a, C> {
    pub fn of(paths: impl Iterator<Item = &'a [C]>) -> Self {
        let mut next = HashMap::<_, HashSet<_>>::default();
        for path in paths {
            for depth in 0..=path.len() {
                next.entry(&path[..depth]).or_default().insert(path.get(depth).copied());
            }
        }
        Self(next)
    }

    /// The callers in `path` at which another path goes elsewhere.
    pub fn taken_by(&self, path: &[C]) -> Vec<C> {
        let is_fork = |&depth: &usize| self.0.get(&path[..depth]).is_some_and(|it| it.len() > 1);
        (0..path.len()).filter(is_fork).map(|depth| path[depth]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter of a path is a caller. Returns each row's telling callers and samples.
    fn rows(waits: &[(&str, u64)]) -> Vec<(String, u64)> {
        let weighted = |&(path, samples): &(&str, u64)| Weighted {
            path: path.chars().collect(),
            samples,
            item: samples,
        };
        let parts = divide(waits.iter().map(weighted).collect(), |samples| samples < 5);
        let forks = Forks::of(parts.iter().map(|part| &part.path[..]));
        let row = |part: &Part<char, u64>| {
            (String::from_iter(forks.taken_by(&part.path)), part.items.iter().sum())
        };
        let mut rows = Vec::from_iter(parts.iter().map(row));
        rows.sort();
        rows
    }

    #[test]
    fn a_row_shows_only_the_callers_that_tell_it_apart() {
        assert_eq!(rows(&[("abm", 9), ("abm", 1)]), [(String::new(), 10)]);
        let expected = [("bx", 7), ("by", 8), ("c", 9)].map(|(it, count)| (it.to_owned(), count));
        assert_eq!(rows(&[("abwxm", 7), ("abwym", 8), ("acwxm", 9)]), expected);
    }

    #[test]
    fn many_small_callers_share_a_row() {
        let waits = [("a", 40), ("b", 2), ("c", 2), ("dx", 2), ("dy", 2)];
        assert_eq!(rows(&waits), [(String::new(), 8), ("a".to_owned(), 40)]);
    }
}
