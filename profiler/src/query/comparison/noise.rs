//! Tells a change in a count of samples from chance.
//!
//! If a function's time has not changed, each of its samples falls in the later profile with a chance
//! that the two profiles' weights give. The test is the likelihood ratio of that binomial, with a
//! continuity correction. It takes counts to vary as Poisson counts do, which is on the safe side
//! for a timer: a stretch of 2.3 periods gets 2 or 3 samples, and only far shorter ones are hit at random.

use std::f64::consts::SQRT_2;

/// The chance that any function of two profiles of the same run is called changed.
const FALSE_ALARM_RATE: f64 = 0.05;
/// The score that chance passes in one test of twenty.
pub const SINGLE_TEST_SCORE: f64 = 1.96;

/// Counts are pairs of before and after.
#[derive(Clone, Copy)]
pub struct Noise {
    /// The chance that an unchanged function's sample is in the later profile.
    later_chance: f64,
    /// Set if shares are compared. What a function gains, the others then lose.
    totals: Option<[f64; 2]>,
    /// What one sample adds to a count. In a memory profile, that is many bytes.
    step: f64,
}

impl Noise {
    /// `weights` are what one sample stands for.
    pub fn of_time([before, after]: [f64; 2]) -> Self {
        Self { later_chance: before / (before + after), totals: None, step: 1.0 }
    }

    pub fn of_shares(totals: [f64; 2]) -> Self {
        Self { totals: Some(totals), ..Self::of_time(totals.map(f64::recip)) }
    }

    pub fn in_steps_of(self, step: f64) -> Self {
        Self { step, ..self }
    }

    /// How far the counts are from no change, in standard deviations. Positive for growth.
    pub fn score(self, [before, after]: [f64; 2]) -> f64 {
        let correction = self.excess([before, after]).clamp(-0.5 * self.step, 0.5 * self.step);
        self.raw_score([before + correction, after - correction])
    }

    /// The score without the continuity correction, which grows with the root of the counts.
    pub fn raw_score(self, counts: [f64; 2]) -> f64 {
        let rest = self.totals.map(|totals| [0, 1].map(|at| (totals[at] - counts[at]).max(0.0)));
        let deviance = self.deviance(counts) + rest.map_or(0.0, |rest| self.deviance(rest));
        (deviance / self.step).max(0.0).sqrt().copysign(self.excess(counts))
    }

    /// How many functions the false alarms are shared among. By Tarone's rule, a function does not
    /// count if it could not stand out even with all its samples in one profile.
    pub fn functions_to_allow_for(self, counts: impl Iterator<Item = [f64; 2]>) -> usize {
        let best_chance = |[before, after]: [f64; 2]| {
            let all = before + after;
            chance_of(self.score([0.0, all]).max(-self.score([all, 0.0])))
        };
        let mut chances = Vec::from_iter(counts.map(best_chance));
        chances.sort_by(f64::total_cmp);
        let is_enough = |&count: &usize| chances[count] > FALSE_ALARM_RATE / count as f64;
        (1..chances.len()).find(is_enough).unwrap_or(chances.len().max(1))
    }

    fn excess(self, [before, after]: [f64; 2]) -> f64 {
        after - (before + after) * self.later_chance
    }

    fn deviance(self, [before, after]: [f64; 2]) -> f64 {
        let term = |count: f64, chance: f64| {
            if count > 0.0 { count * (count / ((before + after) * chance)).ln() } else { 0.0 }
        };
        2.0 * (term(before, 1.0 - self.later_chance) + term(after, self.later_chance))
    }
}

/// The score from which a change in one of that many functions is significant, by Bonferroni's rule.
pub fn critical_score(functions: usize) -> f64 {
    let (mut low, mut high) = (0.0, 10.0);
    for _ in 0..40 {
        let middle = f64::midpoint(low, high);
        if chance_of(middle) > FALSE_ALARM_RATE / functions as f64 {
            low = middle;
        } else {
            high = middle;
        }
    }
    high
}

/// The chance of a score at least this far from zero.
fn chance_of(score: f64) -> f64 {
    libm::erfc(score.abs() / SQRT_2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figures_are_those_of_the_tables() {
        assert!((critical_score(1) - 1.960).abs() < 1e-3);
        assert!((critical_score(100) - 3.481).abs() < 1e-3);
        // The exact binomial test of 60 heads in 100 gives 0.0569.
        let even = Noise::of_time([1.0, 1.0]);
        assert!((chance_of(even.score([40.0, 60.0])) - 0.0569).abs() < 1e-3);
        assert_eq!(even.score([60.0, 40.0]), -even.score([40.0, 60.0]));
    }

    #[test]
    fn functions_with_a_sample_or_two_do_not_raise_the_bar() {
        let counts = [[500.0, 500.0]; 7].into_iter().chain([[1.0, 1.0]; 5000]);
        assert_eq!(Noise::of_time([1.0, 1.0]).functions_to_allow_for(counts), 7);
    }
}
