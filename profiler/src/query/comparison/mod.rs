//! How each function has changed between two profiles, and whether chance or broken stacks explain it.
//!
//! Every pair in this module is before and after.

mod basis;
mod counts;
mod moved;
mod noise;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use self::basis::Basis;
use self::counts::{PairedCounts, is_broken, paired_counts};
pub use self::moved::follow_moves;
use self::noise::{Noise, SINGLE_TEST_SCORE, critical_score};
use super::Names;
use crate::profile::{Mode, Profile, percent};

/// A function with less of the later profile fails no check. Interrupts and page faults differ by more
/// than chance between any two real runs.
const LEAST_SHARE: f64 = 0.01;
/// A change that is expected to pass the critical score by this much is found nine times in ten.
const POWER_MARGIN: f64 = 1.28;

pub struct Comparison {
    pub basis: Basis,
    pub mode: Mode,
    /// Every function of either profile: the significant changes first, and then by size.
    pub changes: Vec<Change>,
    /// How many functions had enough samples to be tested.
    pub tested: usize,
    pub samples: [u64; 2],
    /// The percentages of the stacks that lack frames.
    pub broken_percent: [f64; 2],
    weights: [f64; 2],
    lost: [f64; 2],
    noise: Noise,
    /// What one sample adds to a count.
    step: f64,
    critical_score: f64,
}

/// Values are in the unit of the [`Basis`].
pub struct Change {
    pub function: String,
    /// In the function itself.
    pub own: [f64; 2],
    /// In the function or in what it called.
    pub total: [f64; 2],
    /// Neither chance nor broken stacks explain the change in `total`.
    pub is_significant: bool,
    counts: PairedCounts,
}

/// What a check says of a function that seems to have grown by more than its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Regression,
    TooFewSamples,
    /// The earlier profile's broken stacks or lost samples may hide as much of the function.
    BrokenStacks,
    /// The function is new, and as much has vanished below its callers, as after a renaming.
    Replacement,
}

/// By how many percent of itself a value has grown. None if it was zero.
pub fn growth_percent([before, after]: [f64; 2]) -> Option<f64> {
    (before > 0.0).then(|| 100.0 * (after - before) / before)
}

impl Comparison {
    /// None if a profile lacks what `basis` needs.
    pub fn new(profiles: [&Profile; 2], basis: Basis, names: &Names<'_>) -> Option<Self> {
        let weights = [basis.weight(profiles[0])?, basis.weight(profiles[1])?];
        let samples = profiles.map(Profile::samples);
        let noise = match basis {
            Basis::Share => Noise::of_shares(samples.map(|it| it as f64)),
            _ => Noise::of_time(weights),
        };
        let step = profiles[0].heap.step().max(profiles[1].heap.step());
        let noise = noise.in_steps_of(step);
        let functions = paired_counts(profiles, names);
        let tested = noise.functions_to_allow_for(functions.values().map(|it| it.total));
        let broken_percent = profiles.map(|profile| {
            let broken = profile.entries().filter(|&entry| is_broken(entry));
            percent(broken.map(|entry| entry.samples).sum(), profile.samples())
        });
        let comparison = Self {
            basis,
            mode: profiles[1].mode,
            changes: Vec::new(),
            tested,
            samples,
            broken_percent,
            weights,
            lost: profiles.map(|profile| profile.lost as f64),
            noise,
            step,
            critical_score: critical_score(tested),
        };
        let mut changes = Vec::from_iter(functions.into_iter().map(|(function, counts)| Change {
            function,
            own: comparison.values(counts.own),
            total: comparison.values(counts.total),
            is_significant: comparison.certain_change(&counts).is_some(),
            counts,
        }));
        // A change in a leaf shows in all its callers too, so it counts for more where it happened.
        let size =
            |it: &Change| (it.own[1] - it.own[0]).abs() + (it.total[1] - it.total[0]).abs() / 2.0;
        changes.sort_by(|one, other| {
            other.is_significant.cmp(&one.is_significant).then(size(other).total_cmp(&size(one)))
        });
        Some(Self { changes, ..comparison })
    }

    /// What these counts of samples stand for.
    pub fn values(&self, counts: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|side| counts[side] * self.weights[side])
    }

    /// What all samples of each profile stand for.
    pub fn whole(&self) -> [f64; 2] {
        self.values(self.samples.map(|it| it as f64))
    }

    /// How many samples of the later profile stand for as much as one of the earlier.
    pub fn scale(&self) -> f64 {
        self.weights[0] / self.weights[1]
    }

    /// Whether the counts differ by more than chance explains.
    pub fn stands_out(&self, counts: [f64; 2]) -> bool {
        self.noise.score(counts).abs() >= self.critical_score
    }

    /// None unless the function seems to have grown by more than `limit` percent.
    pub fn finding(&self, change: &Change, limit: f64) -> Option<Finding> {
        let (counts, [before, after]) = (&change.counts, change.total);
        // Rounding must not carry a growth of exactly the limit over it.
        let exceeds = |growth: f64, before: f64| growth > before * (limit / 100.0 + 1e-9);
        if counts.total[1] < LEAST_SHARE * self.samples[1] as f64
            || !exceeds(after - before, before)
        {
            return None;
        }
        let has_grown = |turnover| {
            let [vanished, new] = self.values(turnover);
            self.stands_out(turnover) && exceeds(new - vanished, vanished)
        };
        Some(if !self.stands_out(counts.total) {
            Finding::TooFewSamples
        } else if !self.certain_change(counts).is_some_and(|growth| exceeds(growth, before)) {
            Finding::BrokenStacks
        } else if counts.turnover.is_some_and(|turnover| !has_grown(turnover)) {
            Finding::Replacement
        } else {
            Finding::Regression
        })
    }

    /// About how many samples the later profile needs for this change to stand out, if the earlier one
    /// grows alike.
    pub fn samples_needed(&self, change: &Change) -> u64 {
        let factor =
            (self.critical_score + POWER_MARGIN) / self.noise.raw_score(change.counts.total);
        (self.samples[1] as f64 * factor * factor).ceil() as u64
    }

    /// How many of the earlier samples a function needs for a growth of `limit` percent to stand out.
    /// None for a limit of zero.
    pub fn least_function_samples(&self, limit: f64) -> Option<u64> {
        let one_sample = [1.0, (1.0 + limit / 100.0) * self.scale()];
        let factor = self.critical_score
            / Noise::of_time(self.weights).in_steps_of(self.step).raw_score(one_sample);
        (limit > 0.0).then(|| (factor * factor).ceil() as u64)
    }

    /// Whether the function's share has grown too, which a slower machine would not bring about.
    pub fn has_gained_share(&self, change: &Change) -> bool {
        let shares = Noise::of_shares(self.samples.map(|it| it as f64)).in_steps_of(self.step);
        shares.score(change.counts.total) >= SINGLE_TEST_SCORE
    }

    /// The part of a total's change that remains if unseen samples are taken to explain all that they
    /// can. None if that part may be chance.
    fn certain_change(&self, counts: &PairedCounts) -> Option<f64> {
        let change = |counts| {
            let [before, after] = self.values(counts);
            self.stands_out(counts).then_some(after - before)
        };
        let seen = change(counts.total)?;
        // No broken stack hides the function that was running.
        let [total, own] =
            [self.evened(counts.total, counts.unseen), self.evened(counts.own, self.lost)];
        // Two profiles need not have merged the same stacks, so all of those may be the smaller side's.
        let with_merged = |[before, after]: [f64; 2], merged: [f64; 2]| match seen > 0.0 {
            true => [before + merged[0], after],
            false => [before, after + merged[1]],
        };
        let bounds = [with_merged(total, counts.merged_total), with_merged(own, counts.merged_own)];
        let sizes = bounds.into_iter().filter_map(change).map(|it| it * seen.signum());
        let size = sizes.filter(|&size| size > 0.0).reduce(f64::max)?;
        Some(size.min(seen.abs()).copysign(seen))
    }

    /// Gives a function the unseen samples that one profile has more of than the other.
    fn evened(&self, [before, after]: [f64; 2], unseen: [f64; 2]) -> [f64; 2] {
        let surplus = unseen[1] - unseen[0] * self.scale();
        match self.noise.score(unseen) {
            SINGLE_TEST_SCORE.. => [before, after + surplus],
            score if score <= -SINGLE_TEST_SCORE => [before - surplus / self.scale(), after],
            _ => [before, after],
        }
    }
}
