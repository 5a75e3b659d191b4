//! Turns a pprof file's CPU time into whole samples.
//!
//! The file's own period cannot be trusted for that: Pyroscope exports one of a second, of a
//! nanosecond, or none, whatever the samples were taken at.

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;
/// No profiler samples more often.
const MAX_FREQUENCY_HZ: u64 = 100_000;

/// The nanoseconds of CPU time that one sample stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(pub u64);

impl Period {
    /// A period that divides all `times`, or else a round one of at most a tenth of the shortest.
    pub fn of(declared: Option<u64>, times: impl Iterator<Item = u64> + Clone) -> Self {
        let common = times.clone().fold(0, greatest_common_divisor);
        let fits = |&period: &u64| frequency_hz(period).is_some() && common.is_multiple_of(period);
        let least = times.filter(|&time| time > 0).min().unwrap_or(u64::MAX);
        let shortest = NANOSECONDS_PER_SECOND / MAX_FREQUENCY_HZ;
        let round =
            || [1_000_000, 100_000].into_iter().find(|&it| 10 * it <= least).unwrap_or(shortest);
        Self(declared.into_iter().chain([common]).find(fits).unwrap_or_else(round))
    }

    pub fn frequency_hz(self) -> u32 {
        rounded_quotient(NANOSECONDS_PER_SECOND, self.0) as u32
    }

    /// No time is rounded to nothing.
    pub fn samples(self, time: u64) -> u64 {
        rounded_quotient(time, self.0).max(time.min(1))
    }
}

/// None unless the period is that of a whole number of Hz, within 1%, that can be sampled at.
pub fn frequency_hz(period: u64) -> Option<u32> {
    let hertz = rounded_quotient(NANOSECONDS_PER_SECOND, period.max(1));
    let error = hertz.saturating_mul(period).abs_diff(NANOSECONDS_PER_SECOND);
    (hertz <= MAX_FREQUENCY_HZ && error <= NANOSECONDS_PER_SECOND / 100).then_some(hertz as u32)
}

fn rounded_quotient(dividend: u64, divisor: u64) -> u64 {
    dividend.saturating_add(divisor / 2) / divisor
}

fn greatest_common_divisor(one: u64, other: u64) -> u64 {
    if other == 0 { one } else { greatest_common_divisor(other, one % other) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT_19_HZ: u64 = 52_631_579;

    #[test]
    fn the_true_period_is_found_whatever_is_declared() {
        for declared in [None, Some(1), Some(NANOSECONDS_PER_SECOND), Some(AT_19_HZ)] {
            let period = Period::of(declared, [3 * AT_19_HZ, 0, 40 * AT_19_HZ].into_iter());
            assert_eq!((period, period.frequency_hz()), (Period(AT_19_HZ), 19));
        }
    }

    #[test]
    fn no_time_is_rounded_to_nothing() {
        for times in [[1_234_567, 7_000_001], [1_000_000_000, 1499], [5, 1_000_000_007]] {
            let period = Period::of(Some(NANOSECONDS_PER_SECOND), times.into_iter());
            assert!(times.iter().all(|&time| period.samples(time) > 0), "{times:?}");
            assert!(u64::from(period.frequency_hz()) <= MAX_FREQUENCY_HZ);
        }
    }
}
