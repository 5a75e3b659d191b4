//! CPU use over time, for people.

use super::style::{FAINT, STRONG, paint};
use crate::profile::Mode;
use crate::query::{Timeline, TimelineStep, local};

const BAR_WIDTH: usize = 24;

pub fn lines(timeline: &Timeline, mode: Mode) -> Vec<String> {
    let unit = if mode == Mode::Cpu { "CPUs" } else { "Threads" };
    let most = timeline.steps().map(|(_, step, _)| step.cpus()).fold(1.0, f64::max);
    let heading = format!("{:19} {unit:>7}  {:>6}  {:BAR_WIDTH$}  Top process", "Time", "Peak", "");
    let mut lines = vec![paint(STRONG, heading)];
    for (start, step, follows_gap) in timeline.steps() {
        if follows_gap {
            lines.push(paint(FAINT, "(no data)"));
        }
        lines.push(format!("{}  {}", local(start), row(step, most)).trim_end().into());
    }
    lines
}

fn row(step: &TimelineStep, most: f64) -> String {
    let cpus = step.cpus();
    let bar = "█".repeat((cpus / most * BAR_WIDTH as f64).round() as usize);
    let top = step.top_process().map(|(name, share)| format!("{name} {share:.0}%"));
    format!(
        "{cpus:6.2}  {:6.2}  {bar:BAR_WIDTH$}  {}",
        step.peak_cpus.max(cpus),
        top.unwrap_or_default()
    )
}
