//! What a window's file name says, so that a range of time is found without opening any.

use std::time::Duration;

use jiff::fmt::strtime;
use jiff::tz::Offset;

use crate::profile::{Window, WindowKind};

const TIME_FORMAT: &str = "%Y%m%dT%H%M%S%.3fZ";
const THINNED: &str = "-thinned";
/// No real window's number reaches this, so higher ones are ignored when the next is chosen.
pub const MAX_NUMBER: u64 = u64::MAX / 2;
/// The most that a name can say. No sum that the daemon makes comes near either.
pub(super) const MAX_LENGTH: Duration = Duration::from_millis(u32::MAX as u64);
const MAX_COUNT: u64 = 1 << 20;

pub fn of(window: &Window) -> String {
    let numbers = match window.kind {
        WindowKind::Recorded => format!("{:010}", window.number),
        _ => format!("{:010}..{:010}", window.number, window.last_number()),
    };
    let (start, length) = (window.start.strftime(TIME_FORMAT), window.length.as_millis());
    format!("{numbers}-{start}-{length}ms{}.pb.gz", if window.is_thinned { THINNED } else { "" })
}

/// None unless a window of that kind has the name.
pub fn parse(file_name: &str, kind: WindowKind) -> Option<Window> {
    let (numbers, rest) = file_name.strip_suffix(".pb.gz")?.split_once('-')?;
    let (start, rest) = rest.split_once('-')?;
    let (length, mark) = rest.split_once("ms")?;
    let is_sum = kind != WindowKind::Recorded;
    let (first, last) = if is_sum { numbers.split_once("..")? } else { (numbers, numbers) };
    let (number, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
    let start = strtime::parse(TIME_FORMAT, start).ok()?.to_datetime().ok()?;
    (mark.is_empty() || (is_sum && mark == THINNED)).then_some(Window {
        number,
        count: last.checked_sub(number).filter(|&more| more < MAX_COUNT)? + 1,
        start: Offset::UTC.to_timestamp(start).ok()?,
        length: Duration::from_millis(length.parse::<u32>().ok()?.into()),
        kind,
        is_thinned: mark == THINNED,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_reads_back_as_its_own_kind_alone() {
        let recorded = "0000000042-20261225T031000.120Z-10000ms.pb.gz";
        let merged = "0000000033..0000000048-20261225T030730.120Z-160000ms-thinned.pb.gz";
        for (name, kind) in [(recorded, WindowKind::Recorded), (merged, WindowKind::Merged)] {
            let window = parse(name, kind).unwrap();
            assert_eq!(window.end().to_string(), "2026-12-25T03:10:10.12Z");
            assert_eq!(of(&window), name);
        }
        assert_eq!(parse(recorded, WindowKind::RollUp), None);
        assert_eq!(parse(merged, WindowKind::Recorded), None);
        assert_eq!(parse(".partial-x1", WindowKind::Recorded), None);
    }
}
