//! The title of a flame graph.

use std::time::Duration;

use jiff::Timestamp;

use super::args::{RecordArguments, Targets};
use crate::profile::{Mode, Profile};
use crate::query::{local, tables};
use crate::text::{file_name, printable, printable_path, shortened};

const COMMAND_WIDTH: usize = 60;

/// Graphs get passed around, so a command's arguments, which may be secret, need `--processes`.
pub fn of_recording(arguments: &RecordArguments, profile: &Profile) -> String {
    let mut words = arguments.command.iter().map(|word| printable(word.as_encoded_bytes()));
    let command = words.next().map(|program| {
        let rest = words.filter(|_| arguments.results.processes);
        Vec::from_iter([file_name(&program).into()].into_iter().chain(rest)).join(" ")
    });
    match command {
        Some(command) => with_time(&shortened(&command, COMMAND_WIDTH), profile),
        None => of_targets(&arguments.targets, profile),
    }
}

pub fn of_targets(targets: &Targets, profile: &Profile) -> String {
    with_time(&subject(targets, profile), profile)
}

/// What has been sampled.
pub fn subject(targets: &Targets, profile: &Profile) -> String {
    let subject = (targets.cgroup.as_deref().map(printable_path))
        .or_else(|| targets.unit.as_ref().or(targets.name.as_ref()).map(printable))
        .or_else(|| targets.pid.is_empty().then(|| "the whole host".into()))
        .unwrap_or_else(|| {
            let pids = Vec::from_iter(targets.pid.iter().map(u32::to_string)).join(", ");
            format!("{} (pid {pids})", busiest_process(profile))
        });
    shortened(subject.trim_start(), COMMAND_WIDTH)
}

/// `source` names the file that the profile was read from, or says how many there were.
pub fn of_files(source: &str, profile: &Profile) -> String {
    with_time(&format!("{} ({source})", busiest_process(profile)), profile)
}

/// `extent` is the time that the profile's windows cover.
pub fn of_store(extent: &str, profile: &Profile) -> String {
    format!("{} of {extent}", kind(profile))
}

fn busiest_process(profile: &Profile) -> String {
    match &tables::processes(profile, false)[..] {
        [] => String::new(),
        [only] => only.name.into(),
        [first, ..] => format!("{} and others", first.name),
    }
}

fn with_time(subject: &str, profile: &Profile) -> String {
    let start = profile.started.and_then(|time| Timestamp::try_from(time).ok());
    let start = start.map(|start| format!(", {}", local(start))).unwrap_or_default();
    let duration = match profile.duration.as_secs_f64() {
        0.0 => String::new(),
        seconds @ ..120.0 => format!(", {seconds:.1} s"),
        seconds => format!(", {}", humantime::format_duration(Duration::from_secs(seconds as u64))),
    };
    format!("{} of {subject}{start}{duration}", kind(profile))
}

fn kind(profile: &Profile) -> &'static str {
    match profile.mode {
        Mode::Cpu => "CPU profile",
        Mode::Wall => "Wall-clock profile",
        Mode::OffCpu => "Off-CPU profile",
        Mode::Memory => "Live memory",
        Mode::Allocated => "Allocated memory",
    }
}
