//! `fp-profile diff`: a differential flame graph, a table of the largest changes, and a check of them.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::args::DiffArguments;
use super::output::{Format, OutputFile};
use super::status::Status;
use super::style::{DOUBTFUL, STRONG, note, paint, print, say};
use super::{diff_gate, diff_table, unused_options};
use crate::format::{Input, diff_summary, flame_graph, folded, input};
use crate::profile::{Audience, Profile, View};
use crate::query::Names;
use crate::query::comparison::{Basis, Comparison, follow_moves};
use crate::query::diff::{are_comparable, overall_use, recording_difference, wholeness_difference};
use crate::text::{file_name, printable_path};

/// Recordings whose lengths differ by more than this factor may well be of one job, done slower.
const ALIKE: f64 = 1.05;

pub fn run(arguments: &DiffArguments) -> Result<Status> {
    let (destinations, summary) = check_outputs(arguments)?;
    let mut detail = View::default();
    let mut read = |path: &Path| {
        let Input { profile, note: assumption } = input::read(path, arguments.measure.mode())?;
        assumption.iter().map(|it| note(it)).for_each(say);
        for text in profile.note_texts(Audience::Command) {
            say(note(&format!("in {}, {text}", printable_path(path))));
        }
        detail = detail.union(profile.detail());
        let profile = profile.view(arguments.frames.view());
        ensure!(profile.samples() > 0, "{} {}", printable_path(path), profile.mode.why_empty());
        Ok(profile)
    };
    let (mut before, after) = (read(&arguments.before)?, read(&arguments.after)?);
    let has_bytes = before.mode.is_memory() || after.mode.is_memory();
    let if_folded = if has_bytes { ", and pass --memory if folded stacks count bytes" } else { "" };
    ensure!(
        are_comparable(&before, &after),
        "{} holds {} and {} {}, so their shares do not compare; record both in the same way{if_folded}",
        printable_path(&arguments.before),
        before.mode.contents(),
        printable_path(&arguments.after),
        after.mode.contents()
    );
    unused_options::of_input(&arguments.frames, false, detail)
        .iter()
        .map(|it| note(it))
        .for_each(say);
    if arguments.fail_above.is_some() && before.has_failed_run != after.has_failed_run {
        let path = if before.has_failed_run { &arguments.before } else { &arguments.after };
        bail!(
            "the command has failed in {} alone, so the two did not do the same work; record it again",
            printable_path(path)
        );
    }
    follow_moves(&mut before, &after);
    let names = Names::of(&[&before, &after], arguments.display.full_names);
    let comparison = compare(arguments, [&before, &after], &names)?;
    let name = |path| file_name(&printable_path(path)).to_owned();
    let title = format!("From {} to {}", name(&arguments.before), name(&arguments.after));
    for (destination, output) in destinations.iter().zip(&arguments.output) {
        destination.write(|out| match output.format {
            Format::FlameGraph => {
                flame_graph::write_diff([&before, &after], &comparison, &names, &title, out)
            }
            _ => folded::write_diff([&before, &after], comparison.scale(), out),
        })?;
    }
    if let Some(summary) = &summary {
        summary.write(|out| diff_summary::write(&comparison, arguments.fail_above, out))?;
    }
    let destinations = Vec::from_iter(destinations.iter().chain(&summary));
    let unit = comparison.basis.unit(after.mode);
    let table = Vec::from_iter(
        overall_use(&before, &after)
            .map(|line| paint(STRONG, line) + "\n")
            .into_iter()
            .chain(diff_table::states(&before, &after))
            .chain(diff_table::functions(&comparison, unit, arguments.display.top)),
    );
    if destinations.iter().any(|destination| destination.is_stdout()) {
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
    Ok(arguments
        .fail_above
        .map_or(Status::Done, |limit| diff_gate::check(&comparison, unit, limit)))
}

/// The files of `-o`, and that of `--summary`.
fn check_outputs(arguments: &DiffArguments) -> Result<(Vec<OutputFile>, Option<OutputFile>)> {
    let outputs = arguments.output.iter().map(|output| ("-o", &output.path));
    for (flag, path) in outputs.chain(arguments.summary.iter().map(|path| ("--summary", path))) {
        let place = path.canonicalize().ok();
        for input in [&arguments.before, &arguments.after] {
            ensure!(
                place.is_none() || input.canonicalize().ok() != place,
                "{} is an input, and would be lost; give {flag} another file",
                printable_path(input)
            );
        }
    }
    let destinations = arguments.output.iter().map(|output| OutputFile::check(&output.path));
    let destinations: Vec<_> = destinations.collect::<Result<_>>()?;
    let summary = arguments.summary.as_deref().map(OutputFile::check).transpose()?;
    if let Some(summary) = &summary {
        ensure!(
            !destinations.iter().any(|destination| destination.is_same_as(summary)),
            "-o and --summary both name {}; give each its own file",
            summary.shown
        );
    }
    Ok((destinations, summary))
}

fn compare(
    arguments: &DiffArguments,
    profiles: [&Profile; 2],
    names: &Names<'_>,
) -> Result<Comparison> {
    let lack = |basis: Basis| {
        let is_first = basis.weight(profiles[0]).is_none();
        let path = printable_path(if is_first { &arguments.before } else { &arguments.after });
        let what = if profiles[usize::from(!is_first)].frequency_hz == 0 {
            "frequency"
        } else {
            "duration"
        };
        format!("{path} does not give its {what}")
    };
    let basis = arguments.by.unwrap_or_else(|| Basis::usual(profiles));
    let mode = profiles[1].mode;
    ensure!(
        basis == Basis::Share || (basis == Basis::Bytes) == mode.is_memory(),
        "cannot compare {} by {}; leave out --by",
        mode.contents(),
        basis.label()
    );
    if arguments.by.is_none() && basis == Basis::Share {
        say(note(&format!(
            "{}, so shares are compared, and one function's growth lowers the others'",
            lack(Basis::Cores)
        )));
    }
    let [before, after] = profiles.map(|profile| profile.duration.as_secs_f64());
    if arguments.by.is_none()
        && basis == Basis::Cores
        && before.max(after) > ALIKE * before.min(after)
    {
        say(note(
            "cores are compared, as these are not two launched commands that ran to their end; \
             if both did the same work, use --by time",
        ));
    }
    let depends_on_length =
        profiles.iter().all(|it| it.heap.totals.is_some() && it.command_runs == 0);
    if basis == Basis::Bytes && depends_on_length && before.max(after) > ALIKE * before.min(after) {
        say(note("the recordings differ in length, and a longer one sees more allocations"));
    }
    Comparison::new(profiles, basis, names).with_context(|| {
        let basis_name = basis.label();
        format!(
            "cannot compare by {basis_name}, as {}; record .pb.gz files, or use --by share",
            lack(basis)
        )
    })
}
