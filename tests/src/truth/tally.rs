//! Counts the stacks that are whole, and those among them that are wrong.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use super::KnownCalls;
use crate::Stack;

const EXAMPLES: usize = 5;
const EXAMPLE_FRAMES: usize = 12;

/// All counts are of samples.
#[derive(Default)]
pub struct Tally {
    pub samples: u64,
    /// Samples without a marker.
    pub whole: u64,
    /// Whole samples that have a listed function.
    pub checked: u64,
    /// Wrong samples, by fault and stack.
    wrong: BTreeMap<String, u64>,
    /// Marked samples, by the first marker and the frame after it.
    marked: BTreeMap<String, u64>,
}

impl Tally {
    /// Without `calls`, no stack is checked.
    pub fn of_folded(folded: &str, calls: Option<&KnownCalls>) -> Self {
        let mut tally = Self::default();
        for Stack { frames, samples } in folded.lines().map(Stack::parse) {
            let user = frames.into_iter().skip(1).filter(|frame| !frame.ends_with("_[k]"));
            let frames = Vec::from_iter(user);
            tally.samples += samples;
            if let Some(marker) = frames.iter().position(|frame| is_marker(frame)) {
                let place = frames[marker..frames.len().min(marker + 2)].join(";");
                *tally.marked.entry(place).or_default() += samples;
                continue;
            }
            tally.whole += samples;
            let Some(result) = calls.and_then(|calls| calls.check(&frames)) else { continue };
            tally.checked += samples;
            if let Err(fault) = result {
                let end = frames[frames.len().saturating_sub(EXAMPLE_FRAMES)..].join(";");
                *tally.wrong.entry(format!("{fault}: {end}")).or_default() += samples;
            }
        }
        tally
    }

    pub fn add(&mut self, other: &Self) {
        self.samples += other.samples;
        self.whole += other.whole;
        self.checked += other.checked;
        for (ours, theirs) in [(&mut self.wrong, &other.wrong), (&mut self.marked, &other.marked)] {
            theirs.iter().for_each(|(key, count)| *ours.entry(key.clone()).or_default() += count);
        }
    }

    pub fn wrong(&self) -> u64 {
        self.wrong.values().sum()
    }

    /// Zero if there are no samples.
    pub fn whole_percent(&self) -> f64 {
        100.0 * self.whole as f64 / self.samples.max(1) as f64
    }

    /// The most frequent wrong stacks, a line each.
    pub fn wrong_examples(&self) -> String {
        most_frequent("wrong", &self.wrong)
    }

    /// The most frequent places of a marker, a line each.
    pub fn marked_examples(&self) -> String {
        most_frequent("marked", &self.marked)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { samples, checked, .. }, whole) = (self, self.whole_percent());
        write!(
            out,
            "{samples} stacks, {whole:.2}% whole, {checked} checked, {} wrong",
            self.wrong()
        )
    }
}

fn is_marker(frame: &str) -> bool {
    ["[unverified]", "[truncated]", "[too deep]"].contains(&frame)
        || frame.starts_with('[') && frame.ends_with(" missing]")
}

fn most_frequent(label: &str, counts: &BTreeMap<String, u64>) -> String {
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts
        .iter()
        .take(EXAMPLES)
        .map(|(text, count)| format!("  {count} {label}: {text}\n"))
        .collect()
}
