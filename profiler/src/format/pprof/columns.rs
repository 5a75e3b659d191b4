//! What a pprof file's columns measure. A column that is not known is never taken for CPU time.

use anyhow::{Result, bail};

use super::COUNT;

/// The names that profilers give to each clock, in lower case and with `_` for `-`.
const CPU_KINDS: [&str; 4] = ["cpu", "cpu_time", "cpu_clock_event", "task_clock_event"];
const WALL_KINDS: [&str; 5] = ["wall", "wall_time", "wall_clock", "wallclock", "walltime"];
/// The time of whichever clock the period names, as fgprof writes it.
const ANY_TIME: &str = "time";
/// The perf events that count while a thread runs, whatever it does.
const CPU_EVENTS: [&str; 5] = ["cycles", "cpu_cycles", "ref_cycles", "cpu_clock", "task_clock"];

/// The heading of a column, or the type of the period.
#[derive(Clone, Copy)]
pub struct Heading<'a> {
    pub kind: &'a str,
    pub unit: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampledClock {
    Cpu,
    Wall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeColumn {
    pub index: usize,
    pub nanoseconds_per_unit: u64,
}

/// The columns to read. At least one of `counts` and `times` is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Columns {
    /// None for bare counts, which say as little as folded stacks do.
    pub clock: Option<SampledClock>,
    pub counts: Option<usize>,
    pub times: Option<TimeColumn>,
    /// Whether the file also has the other clock's time, which is not read.
    pub has_other_clock: bool,
}

impl Heading<'_> {
    fn plain_kind(self) -> String {
        self.kind.to_lowercase().replace('-', "_")
    }

    pub fn nanoseconds_per_unit(self) -> Option<u64> {
        match self.unit {
            "nanoseconds" | "ns" => Some(1),
            "microseconds" | "us" => Some(1_000),
            "milliseconds" | "ms" => Some(1_000_000),
            "seconds" | "s" => Some(1_000_000_000),
            _ => None,
        }
    }

    pub fn clock(self) -> Option<SampledClock> {
        match self.plain_kind().as_str() {
            kind if CPU_KINDS.contains(&kind) => Some(SampledClock::Cpu),
            kind if WALL_KINDS.contains(&kind) => Some(SampledClock::Wall),
            _ => None,
        }
    }

    fn is_count(self) -> bool {
        matches!(self.kind, "samples" | "sample") && self.unit == COUNT.unit
    }

    /// `perf_to_profile` names its counts after the event, such as `cycles:u_sample`.
    fn counts_cpu_event(self) -> bool {
        let kind = self.plain_kind();
        let event = kind.strip_suffix("_sample").and_then(|it| it.split(':').next());
        event.is_some_and(|event| CPU_EVENTS.contains(&event))
    }
}

impl Columns {
    /// `has_states` says that each sample tells whether it ran, so that its count suits both clocks.
    pub fn choose(
        headings: &[Heading<'_>],
        period: Option<Heading<'_>>,
        has_states: bool,
    ) -> Result<Self> {
        use SampledClock::{Cpu, Wall};
        let period = period.filter(|it| !it.kind.is_empty() && !it.is_count());
        let period_clock = period.and_then(Heading::clock);
        let time_of = |clock| {
            headings.iter().enumerate().find_map(|(index, it)| {
                let found = it.clock().or(period_clock.filter(|_| it.kind == ANY_TIME))?;
                let nanoseconds_per_unit = it.nanoseconds_per_unit().filter(|_| found == clock)?;
                Some(TimeColumn { index, nanoseconds_per_unit })
            })
        };
        let counts = headings.iter().position(|it| it.is_count());
        let events = headings.iter().position(|it| it.counts_cpu_event());
        let of = |clock, counts, times| Self { clock, counts, times, has_other_clock: false };
        Ok(match (time_of(Cpu), time_of(Wall)) {
            (Some(_), wall @ Some(_)) if has_states => of(Some(Wall), counts, wall),
            // The counts may be of either clock.
            (cpu @ Some(_), wall @ Some(_)) => {
                let clock = period_clock.unwrap_or(Cpu);
                let times = if clock == Cpu { cpu } else { wall };
                Self { has_other_clock: true, ..of(Some(clock), None, times) }
            }
            (cpu @ Some(_), None) => {
                of(Some(Cpu), counts.or(events).filter(|_| period_clock != Some(Wall)), cpu)
            }
            (None, wall @ Some(_)) => of(Some(Wall), counts, wall),
            _ if events.is_some() => of(Some(Cpu), events, None),
            _ if counts.is_some() && period_clock.is_some() => of(period_clock, counts, None),
            _ if counts.is_some() && period.is_none() && headings.len() == 1 => {
                of(None, counts, None)
            }
            _ => {
                let unknown = headings.iter().chain(&period).filter(|it| !it.is_count());
                let mut unknown =
                    Vec::from_iter(unknown.take(4).map(|it| format!("{} in {}", it.kind, it.unit)));
                unknown.truncate(headings.len());
                bail!(
                    "it has neither CPU nor wall-clock time, but {}; give a CPU, wall-clock or heap \
                     profile, or open this one with `go tool pprof`",
                    unknown.join(", ")
                )
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::SampledClock::{Cpu, Wall};
    use super::*;

    fn heading(text: &str) -> Option<Heading<'_>> {
        text.split_once('/').map(|(kind, unit)| Heading { kind, unit })
    }

    fn choose(headings: &str, period: &str) -> Result<Columns> {
        let headings = Vec::from_iter(headings.split(' ').filter_map(heading));
        Columns::choose(&headings, heading(period), false)
    }

    #[test]
    fn each_tools_columns_have_their_clock() {
        for (headings, period, clock, counts, times) in [
            ("samples/count cpu/nanoseconds", "cpu/nanoseconds", Some(Cpu), Some(0), Some(1)),
            (
                "samples/count time/nanoseconds",
                "wallclock/nanoseconds",
                Some(Wall),
                Some(0),
                Some(1),
            ),
            ("sample/count wall/microseconds", "wall/microseconds", Some(Wall), Some(0), Some(1)),
            ("wall/nanoseconds", "", Some(Wall), None, Some(0)),
            ("samples/count", "wall/nanoseconds", Some(Wall), Some(0), None),
            ("samples/count", "cpu/nanoseconds", Some(Cpu), Some(0), None),
            ("samples/count", "", None, Some(0), None),
            ("cycles:u_sample/count cycles:u_event/count", "", Some(Cpu), Some(0), None),
            (
                "samples/count cpu-time/nanoseconds wall-time/nanoseconds",
                "",
                Some(Cpu),
                None,
                Some(1),
            ),
            ("sample/count wall/ns cpu/ns", "wall/ns", Some(Wall), None, Some(1)),
        ] {
            let found = choose(headings, period).unwrap();
            let found = (found.clock, found.counts, found.times.map(|it| it.index));
            assert_eq!(found, (clock, counts, times), "{headings}");
        }
    }

    #[test]
    fn any_other_measure_is_refused_by_its_name() {
        for (headings, period, named) in [
            ("contentions/count delay/nanoseconds", "contentions/count", "delay in nanoseconds"),
            ("goroutine/count", "goroutine/count", "but goroutine in count;"),
            ("samples/count space/bytes", "", "space in bytes"),
            ("samples/count", "space/bytes", "space in bytes"),
            ("samples/count time/nanoseconds", "", "time in nanoseconds"),
            ("page-faults_sample/count page-faults_event/count", "", "page-faults_sample"),
        ] {
            let error = choose(headings, period).unwrap_err().to_string();
            assert!(error.contains(named), "{error}");
        }
    }
}
