//! `fp-profile dump`: prints what every thread and task is doing now.

mod text;

use anyhow::{Result, ensure};

use super::args::DumpArguments;
use super::status::Status;
use super::style::{note, print, say};
use super::targets;
use crate::host::limits;
use crate::pipeline::{Dump, DumpGap, RepairPolicy, SamplingSpec};
use crate::profile::Audience;
use crate::query::dump::DumpReport;
use crate::sys::procfs::kernel_setting;
use crate::target::set_memory_budget;

/// A running thread only gives its stack at a tick.
const FREQUENCY_HZ: u32 = 1000;

pub fn run(arguments: &DumpArguments) -> Result<Status> {
    let most_hz = kernel_setting("perf_event_max_sample_rate").unwrap_or(u32::MAX);
    let frequency_hz = most_hz.clamp(1, FREQUENCY_HZ);
    targets::check_host(frequency_hz)?;
    limits::raise();
    set_memory_budget(u64::MAX);
    let spec = SamplingSpec {
        repair: RepairPolicy::Requested,
        waits: true,
        wait_objects: true,
        tasks: !arguments.no_tasks,
        inlined: true,
        lines: true,
        keeps_log: true,
        debug_directories: targets::debug_directories(&arguments.debug_dir)?,
        debuginfod: true,
        ..SamplingSpec::at_frequency(frequency_hz)
    };
    let target = targets::open(&arguments.targets)?;
    let left_out = target.selection().left_out();
    let mut dump = Dump::take(target, spec)?;
    ensure!(
        dump.profile.samples() > 0 || !dump.missed.is_empty(),
        "the target has no threads: it has exited, or its cgroup is empty"
    );
    if let Some((note, count)) = left_out {
        dump.profile.count_note(note, count);
    }
    let rule = arguments.own.rule();
    let mut notes = dump.profile.note_texts(Audience::Command);
    notes.extend(dump.gaps.iter().map(|&gap| gap_text(gap).into()));
    notes.extend(rule.notes(&[&dump.profile]));

    let report = DumpReport::of(&dump, &rule, arguments.json, notes);
    if arguments.json {
        print(&[serde_json::to_string_pretty(&report)?])?;
    } else {
        print(&text::lines(&report))?;
    }
    report.notes.iter().map(|it| note(it)).for_each(say);
    let has_failed = arguments.fail_on_deadlock && !report.deadlocks.is_empty();
    Ok(if has_failed { Status::CheckFailed } else { Status::Done })
}

fn gap_text(gap: DumpGap) -> &'static str {
    match gap {
        DumpGap::UnsearchedFiles => {
            "not every process's open files could be searched, so a file lock or a pipe may have \
             more holders, and no deadlock on one is reported"
        }
        DumpGap::ConfusedOwners => {
            "kcmp(2) did not tell some open files apart, so a file lock may have more holders, and \
             a deadlock on one may be missed"
        }
        DumpGap::StoppedThreads => {
            "the locks that stopped or frozen threads wait for were not read, so a deadlock among \
             them is not found. Let them continue, and dump again"
        }
        DumpGap::RestlessThreads => {
            "some threads woke each time that their locks were read, so they may lack a holder, and \
             a deadlock among them is not found"
        }
        DumpGap::UnprovedDeadlock => {
            "a cycle was found twice, but its threads ran in between, as they do for a signal. It \
             is a deadlock if further dumps show it too"
        }
    }
}
