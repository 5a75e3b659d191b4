//! What was profiled: its CPU use, its runtimes, its processes and its routes.

use indexmap::IndexSet;

use super::rows::{Length, SHARE_WIDTH, WIDTH, section, share};
use crate::cli::style::{FAINT, STRONG, paint};
use crate::format::summary::Run;
use crate::process::command_line::abridged;
use crate::profile::{Mode, Profile, Role};
use crate::query::tables::{self, ProcessRow, RouteRow};
use crate::runtime::FoundRuntime;
use crate::text::counted;

const PROCESSES: usize = 5;
const ROUTES: usize = 5;

pub fn cpu_use(profile: &Profile) -> Vec<String> {
    let samples = counted(profile.samples(), "sample");
    let (seconds, hertz, lost) =
        (profile.duration.as_secs_f64(), profile.frequency_hz, profile.lost);
    let of_threads = profile.thread_samples();
    let cores = profile.cores().map(|cores| format!("{cores:.2} cores"));
    let usage = match (profile.mode, profile.threads_for(of_threads)) {
        (Mode::Cpu | Mode::Memory | Mode::Allocated, _) | (_, None) => cores,
        (Mode::Wall, Some(threads)) => {
            cores.map(|cores| format!("{threads:.1} threads on {cores}"))
        }
        (Mode::OffCpu, Some(threads)) => Some(format!("{threads:.1} waiting threads")),
    };
    if profile.lacks_states() {
        let threads = profile.threads_for(of_threads);
        let threads = threads.map(|it| format!("{it:.1} threads for {seconds:.1} s, "));
        let kind = paint(STRONG, "Wall-clock time, running or waiting");
        return vec![format!("{kind}: {}{samples}", threads.unwrap_or_default())];
    }
    vec![match (usage, hertz) {
        (Some(usage), _) => {
            format!(
                "{} for {seconds:.1} s: {samples} at {hertz} Hz, {lost} lost",
                paint(STRONG, usage)
            )
        }
        (None, 0) => samples,
        (None, _) => format!("{samples} at {hertz} Hz"),
    }]
}

/// An interpreter is named below its language's table instead. A note says why a runtime is not supported.
pub fn runtimes(run: &Run, length: Length) -> Vec<String> {
    let name = |runtime: &FoundRuntime| {
        format!("{runtime}{}", if runtime.is_supported() { "" } else { " (not supported)" })
    };
    let compiled = run
        .runtimes
        .iter()
        .filter(|runtime| runtime.interpreter.is_none() && !runtime.is_unread_interpreter());
    let names = Vec::from_iter(IndexSet::<_>::from_iter(compiled.map(name)));
    let line = || length.fit(&format!("Runtimes: {}", names.join(", ")), WIDTH);
    Vec::from_iter((!names.is_empty()).then(line))
}

pub fn processes(profile: &Profile, run: &Run, length: Length) -> Vec<String> {
    let processes = tables::processes(profile, run.by_process);
    // In another tool's folded stacks, the first frame may be any function.
    let are_several = processes.len() > 1 || processes.iter().any(|it| it.count > 1);
    if !are_several || !profile.frames().any(|frame| frame.role == Role::Process) {
        return Vec::new();
    }
    let row = |&ProcessRow { name, pid, command_line, samples, count }| {
        let process = match (pid, count) {
            (Some(pid), _) => format!("{name} (pid {pid})"),
            (None, 2..) => format!("{name} ({count} processes; --processes tells them apart)"),
            (None, _) => length.fit(name, WIDTH - SHARE_WIDTH),
        };
        let room = if length.is_full {
            usize::MAX
        } else {
            (WIDTH - SHARE_WIDTH - 2).saturating_sub(process.len())
        };
        let line = command_line.map(|line| format!(": {}", abridged(line, room.max(1))));
        format!("{}{process}{}", share(samples, profile.samples()), line.unwrap_or_default())
    };
    let rows = processes.iter().map(|it| (it.samples, row(it)));
    section("Processes", largest(rows, length.rows_or(PROCESSES), profile))
}

pub fn routes(profile: &Profile, length: Length) -> Vec<String> {
    let row = |RouteRow { route, samples }| {
        let route = length.fit(route, WIDTH - SHARE_WIDTH);
        (samples, format!("{}{route}", share(samples, profile.samples())))
    };
    let rows = tables::routes(profile).into_iter().map(row);
    let heading = "Routes; `report --label route=PATH` shows one";
    section(heading, largest(rows, length.rows_or(ROUTES), profile))
}

/// The first rows, and one for the rest. Each row comes after its samples.
fn largest(
    mut rows: impl Iterator<Item = (u64, String)>,
    shown: usize,
    profile: &Profile,
) -> Vec<String> {
    let mut lines = Vec::from_iter(rows.by_ref().take(shown).map(|(_, row)| row));
    let rest = Vec::from_iter(rows.map(|(samples, _)| samples));
    if !rest.is_empty() {
        let share = share(rest.iter().sum(), profile.samples());
        lines.push(paint(FAINT, format!("{share}{} more", rest.len())));
    }
    lines
}
