//! `fp-profile report`: merges a store's windows, or files.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use jiff::ZonedDateTime;

use super::args::{DEFAULT_GRAPH, ReportArguments, waiting_mode};
use super::results::Outputs;
use super::status::Status;
use super::style::{live_line, print, say};
use super::{summary, timeline, title, unused_options};
use crate::format::summary::Run;
use crate::format::{Input, input};
use crate::profile::{Audience, Mode, Verdict, View};
use crate::query::history::{self, Reading};
use crate::query::{Answer, Filter, Query, TimeRange};
use crate::store::{self, Store};
use crate::text::{file_name, printable_path};

pub fn run(arguments: &ReportArguments) -> Result<Status> {
    let default_graph = Some(DEFAULT_GRAPH).filter(|_| !arguments.timeline);
    let outputs = Outputs::check(
        &arguments.results,
        default_graph,
        arguments.frames.lines,
        arguments.verbose,
    )?;
    outputs.check_without_log()?;
    ensure!(
        !(arguments.timeline && outputs.use_stdout()),
        "the timeline goes to stdout; give the other outputs a file"
    );
    let (view, by_process) = (arguments.frames.view(), arguments.results.processes);
    let query = Query {
        range: TimeRange::new(arguments.since, arguments.until, &ZonedDateTime::now())?,
        filter: Filter {
            pids: arguments.pid.clone(),
            names: arguments.comm.clone(),
            ..arguments.labels.filter()
        },
        view: View {
            lines: view.lines || outputs.keep_detail(),
            pids: outputs.keep_detail() || by_process,
            command_lines: by_process,
            ..view
        },
        mode: waiting_mode(arguments.wall, arguments.off_cpu),
    };
    let (source, answer) = if arguments.files.is_empty() {
        let path = arguments.store.as_deref().unwrap_or(Path::new(store::DEFAULT_PATH));
        from_store(&Store::open(path)?, &query, arguments, &outputs)?
    } else {
        from_files(&arguments.files, arguments.measure.mode(), &query)?
    };
    let audience = if arguments.files.is_empty() { Audience::Service } else { Audience::Command };
    let mut notes = answer.note_texts(audience);
    let Answer { profile, timeline, detail, if_empty, .. } = answer;
    if let Some(timeline) = timeline {
        print(&timeline::lines(&timeline, query.mode.unwrap_or_default()))?;
    }
    let gil_holders = outputs.gil_holders(&profile);
    let profile = if arguments.off_cpu { profile.in_mode(Mode::OffCpu) } else { profile };
    let title = match arguments.files[..] {
        [] => title::of_store(&source, &profile),
        _ => title::of_files(&source, &profile),
    };

    notes.extend(unused_options::of_input(&arguments.frames, by_process, detail));
    let own = arguments.results.own.rule();
    notes.extend(own.notes(&[&profile]));
    let may_gain = profile.can_be_repaired() && profile.samples_with(Verdict::Repaired) == 0;
    let how_to_repair = may_gain.then(|| match audience {
        Audience::Service => {
            "For whole stacks, set `repair = true` in the service's config.".into()
        }
        Audience::Command => "For whole stacks, record with --repair.".into(),
    });
    let mut run =
        Run { how_to_repair, by_process, gil_holders, own, ..Run::without_sampling(notes) };
    if outputs.are_none() || profile.samples() == 0 {
        summary::remarks(&run).iter().for_each(say);
        if outputs.are_none() {
            return Ok(Status::Done);
        }
        run.notes.push(if_empty.clone());
        outputs.write_summary(&profile, &run);
        bail!(if_empty);
    }
    let written = outputs.write_profile(&profile, &title, &run.notes);
    Ok(outputs.summarize_and_check(written, &profile, &run))
}

/// Like [`from_store`], also returns what was read, for the graph's title.
pub(super) fn from_files(
    paths: &[PathBuf],
    measure: Option<Mode>,
    query: &Query,
) -> Result<(String, Answer)> {
    let progress = live_line("Reading {pos} of {len} files");
    progress.set_length(paths.len() as u64);
    let mut notes = Vec::new();
    let mut answer = query.over_files(progress.wrap_iter(paths.iter()).map(|path| {
        let Input { profile, note } = input::read(path, measure)?;
        notes.extend(note);
        Ok((printable_path(path), profile))
    }))?;
    answer.remarks.splice(..0, notes);
    let source = match paths {
        [only] => file_name(&printable_path(only)).into(),
        _ => format!("{} files", paths.len()),
    };
    Ok((source, answer))
}

fn from_store(
    store: &Store,
    query: &Query,
    arguments: &ReportArguments,
    outputs: &Outputs,
) -> Result<(String, Answer)> {
    let line = live_line("Reading {pos} of {len} windows {wide_bar} {eta}");
    let reading = Reading {
        archive: store,
        sum: !outputs.are_none(),
        timeline: arguments.timeline,
        full_resolution: arguments.full_resolution,
        progress: &|read, all| {
            line.set_length(all);
            line.set_position(read);
            ControlFlow::Continue(())
        },
    };
    let (windows, answer) = query.over_history(reading, |all| query.select_windows(all))?;
    Ok((history::extent(&windows), answer))
}
