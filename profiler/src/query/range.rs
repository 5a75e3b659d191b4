//! Times as people write them, in the local time zone.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime, civil};

/// A window ends a little after the round time that it aims for, and must not count for the next.
const SLACK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub enum TimeSpec {
    Ago(Duration),
    TimeOfDay(civil::Time),
    Local(civil::DateTime),
    Exact(Timestamp),
}

impl FromStr for TimeSpec {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let ago = if text == "now" { "0s" } else { text.trim_end_matches(" ago") };
        // A bare number could be an hour, a count of seconds or a date.
        let time = text.contains(':').then(|| {
            let padding = if text.find(':') == Some(1) { "0" } else { "" };
            format!("{padding}{text}").parse().ok()
        });
        (humantime::parse_duration(ago).ok().map(Self::Ago))
            .or_else(|| text.parse().ok().map(Self::Exact))
            .or_else(|| text.parse().ok().filter(|_| text.contains('-')).map(Self::Local))
            .or_else(|| time.flatten().map(Self::TimeOfDay))
            .ok_or("give a time such as 10m, 03:10, \"2026-12-25 03:10\" or 2026-12-25T03:10:00Z")
    }
}

impl TimeSpec {
    /// A time of day means its most recent occurrence, or today's if that one is not later than `after`.
    fn resolve(self, now: &ZonedDateTime, after: Timestamp) -> Result<Timestamp> {
        let zone = now.time_zone();
        Ok(match self {
            Self::Ago(age) => now.timestamp().saturating_sub(age)?,
            Self::Exact(time) => time,
            Self::Local(time) => zone.to_timestamp(time)?,
            Self::TimeOfDay(time) => {
                let today = zone.to_timestamp(now.date().to_datetime(time))?;
                let yesterday = zone.to_timestamp((now.date() - 1.day()).to_datetime(time))?;
                if today > now.timestamp() && yesterday > after { yesterday } else { today }
            }
        })
    }
}

#[derive(Clone, Copy)]
pub struct TimeRange {
    pub since: Timestamp,
    pub until: Timestamp,
}

impl TimeRange {
    pub fn new(
        since: Option<TimeSpec>,
        until: Option<TimeSpec>,
        now: &ZonedDateTime,
    ) -> Result<Self> {
        let since = since.map_or(Ok(Timestamp::MIN), |since| since.resolve(now, Timestamp::MIN))?;
        let until = until.map_or(Ok(Timestamp::MAX), |until| until.resolve(now, since))?;
        ensure!(
            since < until,
            "--since ({}) is not before --until ({}); swap them, or give their dates",
            local(since),
            local(until)
        );
        Ok(Self { since, until })
    }

    pub fn is_unbounded(&self) -> bool {
        (self.since, self.until) == (Timestamp::MIN, Timestamp::MAX)
    }

    pub fn overlaps(&self, start: Timestamp, length: Duration) -> bool {
        let slack = SLACK.min(length / 10);
        let after = |offset| start.saturating_add(offset).unwrap_or(Timestamp::MAX);
        after(slack) < self.until && after(length - slack) > self.since
    }
}

/// The local time, in a form that `--since` accepts.
pub fn local(time: Timestamp) -> impl Display {
    TimeZone::system().to_datetime(time).strftime("%F %T")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(since: &str, until: &str) -> String {
        let zone = TimeZone::fixed(jiff::tz::offset(1));
        let now = civil::date(2026, 12, 25).at(3, 5, 0, 0).to_zoned_datetime(zone).unwrap();
        let spec = |text: &str| Some(text.parse().unwrap());
        let range = TimeRange::new(spec(since), spec(until), &now).unwrap();
        format!("{} {}", range.since.strftime("%d %R"), range.until.strftime("%d %R"))
    }

    #[test]
    fn times_read_as_people_write_them() {
        assert_eq!(range("10m", "now"), "25 01:55 25 02:05");
        assert_eq!(range("23:00", "3:00"), "24 22:00 25 02:00");
        assert_eq!(range("03:10", "03:20"), "24 02:10 24 02:20");
        assert_eq!(range("03:00", "03:10"), "25 02:00 25 02:10");
        assert_eq!(range("2026-12-20", "2026-12-21 03:10"), "19 23:00 21 02:10");
        assert_eq!(range("2026-12-20T10:00:00+02:00", "1h ago"), "20 08:00 25 01:05");
        for text in ["10", "25:00", "soon", "2026-13-01", ""] {
            assert!(text.parse::<TimeSpec>().is_err(), "{text}");
        }
    }
}
