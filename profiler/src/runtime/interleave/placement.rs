//! Decides where each group of an interpreter's frames stands in the native stack.
//!
//! Each evaluation runs one group. Both stacks are in the same order, so the two are paired by
//! counting from an end that both have.

use std::ops::Range;

/// One step of the native stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Native {
    Evaluation,
    Marker,
    Other,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Piece {
    Native(usize),
    /// A native step that is left out, because interpreted frames stand for it or may belong around it.
    Hidden(usize),
    Groups(Range<usize>),
}

impl Piece {
    /// The index of its native step.
    pub fn step(&self) -> Option<usize> {
        match *self {
            Self::Native(at) | Self::Hidden(at) => Some(at),
            Self::Groups(_) => None,
        }
    }
}

/// All is leaf first. None if the two stacks contradict each other.
pub fn place_groups(native: &[Native], groups: usize, has_all_groups: bool) -> Option<Vec<Piece>> {
    let evaluations =
        |steps: &[Native]| steps.iter().filter(|&&it| it == Native::Evaluation).count();
    let is_marker = |step: &Native| *step == Native::Marker;
    let all = native.len();
    let first_gap = native.iter().position(is_marker).unwrap_or(all);
    let below = evaluations(&native[..first_gap]);
    let mut pieces = Vec::with_capacity(all + groups);
    if below >= groups || (has_all_groups && evaluations(native) >= groups) {
        pair(native, 0..all, 0..groups, &mut pieces);
        return Some(pieces);
    }

    // Some evaluations were lost. Only the steps that lead on to the leaf or the root can be paired.
    let after_last_gap = native.iter().rposition(is_marker)? + 1;
    let unsure = first_gap..if has_all_groups { after_last_gap } else { all };
    let lost = below..groups - evaluations(&native[unsure.end..]);
    pair(native, 0..unsure.start, 0..below, &mut pieces);
    let keep_marker =
        |at| if is_marker(&native[at]) { Piece::Native(at) } else { Piece::Hidden(at) };
    pieces.extend(unsure.clone().map(keep_marker));
    pieces.push(Piece::Groups(lost.clone()));
    pair(native, unsure.end..all, lost.end..groups, &mut pieces);
    Some(pieces)
}

/// An evaluation that finds no group, such as that of another interpreter, stays as it is.
fn pair(native: &[Native], steps: Range<usize>, mut groups: Range<usize>, pieces: &mut Vec<Piece>) {
    for at in steps {
        match (native[at] == Native::Evaluation).then(|| groups.next()).flatten() {
            Some(group) => pieces.extend([Piece::Groups(group..group + 1), Piece::Hidden(at)]),
            None => pieces.push(Piece::Native(at)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Leaf first: `E` is an evaluation, `|` a marker, a digit a group.
    fn merged(native: &str, groups: usize, has_all_groups: bool) -> Option<String> {
        let kind = |letter| match letter {
            'E' => Native::Evaluation,
            '|' => Native::Marker,
            _ => Native::Other,
        };
        let pieces =
            place_groups(&Vec::from_iter(native.chars().map(kind)), groups, has_all_groups)?;
        let shown = pieces.into_iter().map(|piece| match piece {
            Piece::Native(at) => native[at..=at].into(),
            Piece::Hidden(_) => String::new(),
            Piece::Groups(groups) => groups.map(|group| group.to_string()).collect(),
        });
        Some(shown.collect())
    }

    #[test]
    fn each_evaluation_gives_way_to_its_group() {
        assert_eq!(merged("aEbEc", 2, true).unwrap(), "a0b1c");
        assert_eq!(merged("aEb|Ec", 2, true).unwrap(), "a0b|1c");
    }

    #[test]
    fn groups_whose_evaluation_was_lost_stand_above_the_marker() {
        assert_eq!(merged("aEb|", 3, true).unwrap(), "a0b|12");
        assert_eq!(merged("aEb|cEd", 3, true).unwrap(), "a0b|1c2d");
    }

    #[test]
    fn what_cannot_be_placed_is_left_out() {
        assert_eq!(merged("a|bEc|d", 2, true).unwrap(), "a||01d");
        assert_eq!(merged("a|bEcEd", 2, false).unwrap(), "a|01");
    }

    #[test]
    fn a_whole_stack_cannot_lack_an_evaluation() {
        assert_eq!(merged("aEb", 2, true), None);
    }
}
