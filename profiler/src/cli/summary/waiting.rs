//! Where the program waited.

use super::rows::{Length, WIDTH, section, share};
use crate::cli::style::{FAINT, paint};
use crate::format::summary::Run;
use crate::profile::{Profile, State, View, label, percent};
use crate::query::waits::{self, WaitRow};
use crate::query::{Names, tables};
use crate::text::counted;

const WAITS: usize = 8;
const GIL_HOLDERS: usize = 5;
/// A row gives no share for what this many percent of it are on.
const NEARLY_ALL: f64 = 95.0;
/// What the columns before the function take.
const COLUMNS_WIDTH: usize = 31;
const PLACE_WIDTH: usize = WIDTH - COLUMNS_WIDTH;

fn has_waits(profile: &Profile) -> bool {
    profile.mode.has_waits() && !profile.lacks_states()
}

/// The waits of threads and tasks. The idle ones take one line, unless `-v` asks for them.
pub fn table(profile: &Profile, run: &Run, names: &Names<'_>, length: Length) -> Vec<String> {
    if !has_waits(profile) {
        return Vec::new();
    }
    // Lines that only pprof asked for would split a function's row.
    let view = profile.view(View { lines: length.has_lines, ..View::ALL });
    let all = waits::by_function(&view, names, &run.own);
    let with_process = all.iter().any(|wait| wait.place.process != all[0].place.process);
    let table = WaitTable { profile, with_process, length };
    let (busy, idle) = all.split_at(all.partition_point(|wait| !wait.idle));
    let mut rows = table.rows(busy, WAITS);
    rows.extend(table.idle_line(idle, busy.iter().all(|wait| wait.is_brief)));
    if length.is_full {
        rows.extend(table.rows(idle, usize::MAX));
    }
    let waiters = match all.iter().any(|wait| wait.place.task) {
        _ if profile.frequency_hz == 0 => "",
        true => "waiters",
        false => "threads",
    };
    let heading = time_heading(profile);
    let order = if all.iter().any(|wait| wait.place.own) { ", own code first" } else { "" };
    section(&format!("{heading}  {waiters:>7}  reason     Longest waits{order}"), rows)
}

/// The tables of states and of the GIL's holders.
pub fn details(profile: &Profile, run: &Run, length: Length) -> Vec<Vec<String>> {
    match has_waits(profile) {
        true => vec![states(profile), gil_holders(profile, run, length)],
        false => Vec::new(),
    }
}

struct WaitTable<'a> {
    profile: &'a Profile,
    with_process: bool,
    length: Length,
}

impl WaitTable<'_> {
    fn rows(&self, waits: &[WaitRow<'_>], usual: usize) -> Vec<String> {
        let notable = waits.iter().filter(|wait| !wait.is_noise()).count().clamp(1, usual);
        let (shown, rest) = waits.split_at(waits.len().min(self.length.rows_or(notable)));
        let lines = |wait| [self.row(wait)].into_iter().chain(self.cause(wait));
        let mut rows = Vec::from_iter(shown.iter().flat_map(lines));
        if !rest.is_empty() {
            let time = time(self.profile, rest.iter().map(|wait| wait.samples).sum());
            rows.push(paint(FAINT, format!("{time}  in {} more; --top lists them", rest.len())));
        }
        rows
    }

    fn row(&self, wait: &WaitRow<'_>) -> String {
        let remark = if wait.place.never_ran { " (never ran)" } else { "" };
        let callers = String::from_iter(wait.callers.iter().map(|it| format!(" from {it}")));
        let callee = wait.place.callee.as_ref().map(|it| format!(", in {it}")).unwrap_or_default();
        let place = format!("{}{callers}{callee}", self.function(wait));
        let place = self.length.fit(&place, PLACE_WIDTH - remark.len());
        let columns = self.columns(wait.samples, wait.place.reason.name());
        format!(
            "{columns}{place}{}",
            if remark.is_empty() { String::new() } else { paint(FAINT, remark) }
        )
    }

    /// The lines below a row: what it waits on, and who has ended the waits.
    fn cause(&self, wait: &WaitRow<'_>) -> Vec<String> {
        let on = wait.on.map(|object| match percent(wait.on_samples, wait.samples) {
            share @ ..NEARLY_ALL => format!("{share:.0}% on {object}"),
            _ => format!("on {object}"),
        });
        let ended_by = wait.ended_by.as_ref().map(|waker| {
            let who = match waker.function {
                Some(function) if waker.process == wait.place.process => function.to_owned(),
                Some(function) => format!("{}: {function}", waker.process),
                None => waker.process.to_owned(),
            };
            format!("{:.0}% ended by {who}", percent(waker.samples, wait.samples))
        });
        let mut parts = Vec::from_iter(on.into_iter().chain(ended_by));
        let in_one_line = parts.join("; ");
        if (1..=PLACE_WIDTH).contains(&in_one_line.chars().count()) {
            parts = vec![in_one_line];
        }
        let line =
            |part: &String| format!("{:COLUMNS_WIDTH$}{}", "", self.length.fit(part, PLACE_WIDTH));
        parts.iter().map(line).collect()
    }

    /// The largest idle wait is named if the table has no other of note.
    fn idle_line(&self, idle: &[WaitRow<'_>], names_largest: bool) -> Option<String> {
        const IDLE: &str = "pools, event loops and housekeeping";
        let largest = self.function(idle.first()?);
        let text = match idle.len() - 1 {
            _ if self.length.is_full => format!("{IDLE}:"),
            0 => self.length.fit(&largest, PLACE_WIDTH),
            more if names_largest => {
                let rest = format!(" and {}; -v lists them", counted(more, "other place"));
                format!("{}{rest}", self.length.fit(&largest, PLACE_WIDTH - rest.len()))
            }
            _ => format!("{IDLE}, in {} places; -v lists them", idle.len()),
        };
        let samples = idle.iter().map(|wait| wait.samples).sum();
        Some(paint(FAINT, format!("{}{text}", self.columns(samples, "idle"))))
    }

    fn function(&self, wait: &WaitRow<'_>) -> String {
        let function = wait.place.function.as_deref().unwrap_or("[no user frames]");
        match self.with_process {
            true => format!("{}: {function}", wait.place.process),
            false => function.to_owned(),
        }
    }

    fn columns(&self, samples: u64, reason: &str) -> String {
        let waiters = self.profile.threads_for(samples).map(|count| format!("{count:.1}"));
        format!("{}  {:>7}  {reason:9}  ", time(self.profile, samples), waiters.unwrap_or_default())
    }
}

/// A task waits while its thread does something else, so only threads are counted.
fn states(profile: &Profile) -> Vec<String> {
    let states = tables::ranked(profile.thread_entries().map(|entry| (entry.state, entry.samples)));
    let all = states.iter().map(|(_, samples)| samples).sum();
    let row = |&(state, samples): &(State, u64)| {
        let still = profile
            .thread_entries()
            .filter(|it| it.state == state && it.labels.has(label::NEVER_RAN));
        let remark = match still.map(|entry| entry.samples).sum() {
            0 => String::new(),
            still if still == samples => paint(FAINT, ", all in threads that never ran"),
            still => paint(
                FAINT,
                format!(", {} of it in threads that never ran", time(profile, still).trim()),
            ),
        };
        format!("{}  {}{}{remark}", time(profile, samples), share(samples, all), state.label())
    };
    section(&format!("{}   share  State", time_heading(profile)), states.iter().map(row).collect())
}

fn gil_holders(profile: &Profile, run: &Run, length: Length) -> Vec<String> {
    let all = run.gil_holders.iter().map(|holder| holder.samples).sum();
    let rows = run.gil_holders.iter().take(length.rows_or(GIL_HOLDERS)).map(|holder| {
        let function = length.fit(&holder.function, PLACE_WIDTH);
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
