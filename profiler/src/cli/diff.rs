//! `fp-profile diff`: a differential flame graph, and a table of the largest changes.

use std::path::Path;

use anyhow::{Result, ensure};

use super::args::DiffArguments;
use super::output::{Format, OutputFile, ProfileOutput};
use super::status::Status;
use super::style::{BAD, DOUBTFUL, FAINT, GOOD, STRONG, note, paint, print, say};
use super::unused_options;
use crate::format::{Input, flame_graph, folded, input};
use crate::profile::{Audience, Profile, State, View};
use crate::query::Names;
use crate::query::diff::{
    Change, are_comparable, changes, cpu_use, recording_difference, states, wholeness_difference,
};
use crate::text::{file_name, printable_path, shortened};

const ROWS: usize = 20;
/// Rows for functions that are gone, besides those among the largest changes.
const VANISHED_ROWS: usize = 5;
/// The smallest change that gets a row, in percentage points.
const SMALLEST_CHANGE: f64 = 0.05;
const NAME_WIDTH: usize = 64;

pub fn run(arguments: &DiffArguments) -> Result<Status> {
    let destinations = arguments.output.iter().map(|output| OutputFile::check(&output.path));
    let destinations: Vec<_> = destinations.collect::<Result<_>>()?;
    for input in [&arguments.before, &arguments.after] {
        let place = input.canonicalize().ok();
        let is_overwritten = |output: &ProfileOutput| output.path.canonicalize().ok() == place;
        ensure!(
            place.is_none() || !arguments.output.iter().any(is_overwritten),
            "{} is an input, and would be lost; give -o another file",
            printable_path(input)
        );
    }
    let mut detail = View::default();
    let mut read = |path: &Path| {
        let Input { profile, note: assumption } = input::read(path)?;
        assumption.iter().map(|it| note(it)).for_each(say);
        for text in profile.note_texts(Audience::Command) {
            say(note(&format!("in {}, {text}", printable_path(path))));
        }
        detail = detail.union(profile.detail());
        let profile = profile.view(arguments.frames.view());
        ensure!(profile.samples() > 0, "{} has no samples; record it again", printable_path(path));
        Ok(profile)
    };
    let (before, after) = (read(&arguments.before)?, read(&arguments.after)?);
    ensure!(
        are_comparable(&before, &after),
        "{} holds {} time and {} {} time, so their shares do not compare; record both in the same way",
        printable_path(&arguments.before),
        before.mode.label(),
        printable_path(&arguments.after),
        after.mode.label()
    );
    unused_options::of_input(&arguments.frames, false, detail)
        .iter()
        .map(|it| note(it))
        .for_each(say);
    let names = Names::of(&[&before, &after], arguments.display.full_names);
    let name = |path| file_name(&printable_path(path)).to_owned();
    let title = format!("From {} to {}", name(&arguments.before), name(&arguments.after));
    for (destination, output) in destinations.iter().zip(&arguments.output) {
        destination.write(|out| match output.format {
            Format::FlameGraph => flame_graph::write_diff([&before, &after], &names, &title, out),
            _ => folded::write_diff([&before, &after], out),
        })?;
    }
    let rows = table(&changes(&before, &after, &names), arguments.display.top);
    let table = Vec::from_iter(
        cpu_use(&before, &after)
            .map(|cpu| paint(STRONG, cpu) + "\n")
            .into_iter()
            .chain(state_table(&before, &after))
            .chain(rows),
    );
    if destinations.iter().any(OutputFile::is_stdout) {
        table.iter().for_each(say);
    } else {
        print(&table)?;
    }
    if let Some(difference) = recording_difference(&before, &after) {
        say(format!("\n{} {difference}.", paint(DOUBTFUL, "warning:")));
    }
    if let Some(difference) = wholeness_difference(&before, &after) {
        say(format!(
            "\n{} {difference}. A broken stack lacks callers, so only the `self` columns compare well.",
            paint(DOUBTFUL, "warning:")
        ));
    }
    for destination in destinations.iter().filter(|destination| !destination.is_stdout()) {
        say(format!("Wrote {}", destination.shown));
    }
    Ok(Status::Done)
}

fn state_table(before: &Profile, after: &Profile) -> Vec<String> {
    let row = |(state, [before, after]): (State, [f64; 2])| {
        format!("{}  {}", columns(before, after), state.label())
    };
    let rows = Vec::from_iter(states(before, after).into_iter().map(row));
    let heading = format!("{:>7} {:>7} {:>7}  state, %", "before", "after", "change");
    if rows.is_empty() {
        rows
    } else {
        [vec![paint(STRONG, heading)], rows, vec![String::new()]].concat()
    }
}

fn table(changes: &[Change], top: Option<usize>) -> Vec<String> {
    let is_visible = |change: &&Change| {
        change.difference().own.abs().max(change.difference().total.abs()) >= SMALLEST_CHANGE
    };
    let mut visible = changes.iter().filter(is_visible);
    let mut rows: Vec<_> = visible.by_ref().take(top.unwrap_or(ROWS)).map(row).collect();
    let vanished = visible.filter(|change| change.after.total == 0.0 && top.is_none());
    rows.extend(vanished.take(VANISHED_ROWS).map(row));
    if rows.is_empty() {
        return vec![format!("No function's share has changed by {SMALLEST_CHANGE}% or more.")];
    }
    let columns = format!("{:>7} {:>7} {:>7}", "before", "after", "change");
    let headings = [
        format!("{:^23}   {:^23}", "self, %", "total, %"),
        format!("{columns}   {columns}  function"),
    ];
    headings.into_iter().map(|heading| paint(STRONG, heading.trim_end())).chain(rows).collect()
}

fn row(change: &Change) -> String {
    let Change { function, before, after } = change;
    let remark = match (before.total, after.total) {
        (_, 0.0) => " (gone)",
        (0.0, _) => " (new)",
        _ => "",
    };
    let (own, total) = (columns(before.own, after.own), columns(before.total, after.total));
    format!("{own}   {total}  {}{remark}", shortened(function, NAME_WIDTH))
}

fn columns(before: f64, after: f64) -> String {
    let style = match after - before {
        SMALLEST_CHANGE.. => BAD,
        change if change <= -SMALLEST_CHANGE => GOOD,
        _ => FAINT,
    };
    format!("{before:7.1} {after:7.1} {}", paint(style, format!("{:+7.1}", after - before)))
}
