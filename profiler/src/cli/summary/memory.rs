//! The totals of a memory profile, and how much of the growth they explain.

use crate::cli::style::{STRONG, paint};
use crate::profile::{HeapTotals, Mode, Profile};
use crate::text::bytes;

pub fn totals(profile: &Profile) -> Vec<String> {
    let (mode, seconds) = (profile.mode, profile.duration.as_secs_f64());
    let shown = paint(STRONG, format!("{} {}", bytes(profile.samples()), mode.label()));
    let Some(totals) = profile.heap.totals else { return vec![shown] };
    let other = match mode {
        Mode::Memory => {
            format!("after {seconds:.1} s, and {} allocated", bytes(totals.allocated_bytes))
        }
        _ => format!("in {seconds:.1} s, and {} live", bytes(totals.live_bytes)),
    };
    let cost = match totals.slowdown_percent {
        0.0 => String::new(),
        ..0.1 => " Probes slowed the target by less than 0.1%.".into(),
        HeapTotals::MAX_SLOWDOWN.. => " Probes slowed the target by 500% or more.".into(),
        percent => format!(" Probes slowed the target by about {percent:.1}%."),
    };
    vec![format!("{shown} {other}.{cost}"), totals.growth()]
}
