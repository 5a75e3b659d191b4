//! `diff --fail-above`: the verdict, and what it could not tell.

use super::status::Status;
use super::style::{BAD, DOUBTFUL, GOOD, note, paint, say};
use crate::profile::percent;
use crate::query::comparison::{Basis, Change, Comparison, Finding, growth_percent};
use crate::text::{counted, shortened};

const LISTED_REGRESSIONS: usize = 10;
const NAME_WIDTH: usize = 64;
/// From this percentage of broken stacks on, a pass says little about the callers that they lack.
const MANY_BROKEN: f64 = 5.0;

/// `limit` is in percent.
pub fn check(comparison: &Comparison, unit: &str, limit: f64) -> Status {
    say("");
    doubts(comparison, limit).iter().for_each(say);
    let regressions = with_finding(comparison, limit, Finding::Regression);
    if regressions.is_empty() {
        say(format!(
            "{} no function is known to have grown by more than {limit}%.",
            paint(GOOD, "passed:")
        ));
        return Status::Done;
    }
    let functions = counted(regressions.len(), "function");
    say(format!("{} {functions} grew by more than {limit}%:", paint(BAD, "failed:")));
    for change in regressions.iter().take(LISTED_REGRESSIONS) {
        let [before, after] = change.total;
        say(format!("  {}, from {before:.3} to {after:.3} {unit}", described(change)));
    }
    if let Some(rest @ [_, ..]) = regressions.get(LISTED_REGRESSIONS..) {
        say(format!("  and {} more, which --summary lists", rest.len()));
    }
    if comparison.basis != Basis::Share
        && !regressions.iter().any(|it| comparison.has_gained_share(it))
    {
        say(note(
            "their shares have not grown; if the machine or the load has changed, use --by share",
        ));
    }
    Status::CheckFailed
}

fn doubts(comparison: &Comparison, limit: f64) -> Vec<String> {
    let warning = |text: String| format!("{} {text}", paint(DOUBTFUL, "warning:"));
    let (mut lines, [samples, _]) = (Vec::new(), comparison.samples);
    let mode = comparison.mode;
    let remedy =
        if mode.is_memory() { "record for longer" } else { "record for longer, or raise -F" };
    let figure = |count: u64| if mode.is_memory() { mode.amount(count) } else { count.to_string() };
    if let Some(least) = comparison.least_function_samples(limit) {
        let needed = mode.amount(least);
        lines.push(match least > samples {
            true => warning(format!(
                "too few samples to tell a growth of {limit}%: a function needs about {needed}, and the \
                 earlier profile has {} in all; {remedy}",
 figure(samples)
            )),
            false => note(&format!(
                "a growth of {limit}% stands out in a function with about {needed} ({:.1}% of all) or more",
                percent(least, samples)
            )),
        });
    }
    if comparison.basis == Basis::Share {
        let most = 100.0 / (1.0 + limit / 100.0);
        lines.push(note(&format!(
            "a share understates growth, and one above {most:.0}% cannot fail the check"
        )));
    }
    let unclear = with_finding(comparison, limit, Finding::TooFewSamples);
    if let Some(likeliest) = unclear.iter().min_by_key(|change| comparison.samples_needed(change)) {
        lines.push(note(&format!(
            "{}{} may be noise; telling needs about {} in place of {}: {remedy}",
            described(likeliest),
            others(&unclear),
            mode.amount(comparison.samples_needed(likeliest)),
            figure(comparison.samples[1])
        )));
    }
    if let all @ [first, ..] = &with_finding(comparison, limit, Finding::Replacement)[..] {
        let (first, others) = (described(first), others(all));
        lines.push(note(&format!("{first}{others} took the place of code that is gone")));
    }
    let [before, after] = comparison.broken_percent;
    if let all @ [first, ..] = &with_finding(comparison, limit, Finding::BrokenStacks)[..] {
        lines.push(warning(format!(
            "{}{} may only seem to have grown, as more stacks were broken or lost before; record both with --repair",
            described(first),
            others(all)
        )));
    } else if before.max(after) >= MANY_BROKEN {
        lines.push(warning(format!(
            "{before:.0}% of the stacks lack frames before and {after:.0}% after, which can hide a caller's growth; \
             record both with --repair"
        )));
    }
    lines
}

fn with_finding(comparison: &Comparison, limit: f64, wanted: Finding) -> Vec<&Change> {
    comparison.changes.iter().filter(|it| comparison.finding(it, limit) == Some(wanted)).collect()
}

fn described(change: &Change) -> String {
    let growth =
        growth_percent(change.total).map_or("new".into(), |growth| format!("{growth:+.1}%"));
    format!("{} ({growth})", shortened(&change.function, NAME_WIDTH))
}

fn others(all: &[&Change]) -> String {
    if all.len() > 1 { format!(" and {} more", all.len() - 1) } else { String::new() }
}
