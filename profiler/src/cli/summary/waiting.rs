//! Where the program waited.

use super::rows::{Length, WIDTH, section, share};
use crate::cli::style::{FAINT, paint};
use crate::format::summary::Run;
use crate::profile::{Mode, Profile, State, View, label};
use crate::query::waits::{self, WaitPlace};
use crate::query::{Names, tables};

const WAITS: usize = 8;
const OTHER_ROWS: usize = 5;
/// What the columns before the function take.
const COLUMNS_WIDTH: usize = 29;

/// The tables of states and waits. A CPU profile has none.
pub fn sections(
    profile: &Profile,
    run: &Run,
    names: &Names<'_>,
    length: Length,
) -> Vec<Vec<String>> {
    if profile.mode == Mode::Cpu || profile.lacks_states() {
        return Vec::new();
    }
    // Lines that only pprof asked for would split a function's row.
    let view = profile.view(View { lines: length.has_lines, ..View::ALL });
    let all = waits::by_function(&view, names, &run.own);
    let has_several = all.iter().any(|wait| wait.process != all[0].process);
    let table = |counted: &str, title: &str, usual, is_wanted: fn(&WaitPlace<'_>) -> bool| {
        let waits = Vec::from_iter(all.iter().filter(|wait| is_wanted(wait)));
        // One sample is chance.
        let notable = waits.iter().filter(|wait| wait.samples > 1).count().clamp(1, usual);
        let (shown, rest) = waits.split_at(waits.len().min(length.rows_or(notable)));
        let mut rows =
            Vec::from_iter(shown.iter().map(|wait| row(profile, wait, has_several, length)));
        if !rest.is_empty() {
            let time = time(profile, rest.iter().map(|wait| wait.samples).sum());
            rows.push(paint(FAINT, format!("{time}  in {} more; --top lists them", rest.len())));
        }
        let counted = if profile.frequency_hz == 0 { "" } else { counted };
        section(&format!("{}  {counted:>7}  reason   {title}", time_heading(profile)), rows)
    };
    vec![
        states(profile),
        table("threads", "Longest waits", WAITS, |it| !it.never_ran && it.reason != State::TASK),
        gil_holders(profile, run, length),
        table("tasks", "Suspended asyncio tasks", WAITS, |it| it.reason == State::TASK),
        table("threads", "Waits of threads that never ran", OTHER_ROWS, |it| it.never_ran),
    ]
}

fn states(profile: &Profile) -> Vec<String> {
    let states =
        tables::ranked(State::of_threads().map(|state| (state, profile.samples_in(state))));
    let all = states.iter().map(|(_, samples)| samples).sum();
    let row = |&(state, samples): &(State, u64)| {
        let idle =
            profile.entries().filter(|it| it.state == state && it.labels.has(label::NEVER_RAN));
        let remark = match idle.map(|entry| entry.samples).sum() {
            0 => String::new(),
            idle if idle == samples => paint(FAINT, ", all in threads that never ran"),
            idle => paint(
                FAINT,
                format!(", {} of it in threads that never ran", time(profile, idle).trim()),
            ),
        };
        format!("{}  {}{}{remark}", time(profile, samples), share(samples, all), state.label())
    };
    section(
        &format!("{}   share  State", time_heading(profile)),
        states.iter().filter(|(_, samples)| *samples > 0).map(row).collect(),
    )
}

fn row(profile: &Profile, wait: &WaitPlace<'_>, with_process: bool, length: Length) -> String {
    let threads =
        profile.threads_for(wait.samples).map(|count| format!("{count:.1}")).unwrap_or_default();
    let process = if with_process { format!("{}: ", wait.process) } else { String::new() };
    let callee = wait.callee.as_ref().map(|callee| format!(", in {callee}")).unwrap_or_default();
    let place =
        format!("{process}{}{callee}", wait.function.as_deref().unwrap_or("[no user frames]"));
    let place = length.fit(&place, WIDTH - COLUMNS_WIDTH);
    format!("{}  {threads:>7}  {:7}  {place}", time(profile, wait.samples), wait.reason.name())
}

fn gil_holders(profile: &Profile, run: &Run, length: Length) -> Vec<String> {
    let all = run.gil_holders.iter().map(|holder| holder.samples).sum();
    let rows = run.gil_holders.iter().take(length.rows_or(OTHER_ROWS)).map(|holder| {
        let function = length.fit(&holder.function, WIDTH - COLUMNS_WIDTH);
        format!("{}  {}{function}", time(profile, holder.samples), share(holder.samples, all))
    });
    section("     time   share  Held the GIL while others waited", rows.collect())
}

fn time_heading(profile: &Profile) -> &'static str {
    if profile.frequency_hz == 0 { "  samples" } else { "     time" }
}

/// The samples as seconds, or as a count if the profile has no frequency.
fn time(profile: &Profile, samples: u64) -> String {
    let text = match samples as f64 / f64::from(profile.frequency_hz) {
        _ if profile.frequency_hz == 0 => samples.to_string(),
        seconds @ ..100.0 => format!("{seconds:.2} s"),
        seconds => format!("{seconds:.0} s"),
    };
    format!("{text:>9}")
}
