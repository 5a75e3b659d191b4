//! What is missing from the stacks, and how to get it.

use std::cmp::Reverse;

use foldhash::HashSet;
use indexmap::IndexMap;

use super::rows::{Length, SHARE_WIDTH, WIDTH, section, share};
use crate::advice::fix::{self, ASSEMBLY};
use crate::cli::style::{DOUBTFUL, FAINT, GOOD, STRONG, paint};
use crate::format::summary::Run;
use crate::profile::{Frame, Marker, Profile, Role, Verdict, percent};
use crate::query::culprits::{self, Culprit, CulpritFile};
use crate::query::{Names, tables, unnamed};
use crate::text::{counted, file_name};

/// A smaller percentage of the samples, or of the frames, is not worth advice.
const NOTICEABLE: f64 = 1.0;
/// Even a runtime that was told to keep frame pointers has a few broken stacks.
const LACKS_FRAME_POINTERS: f64 = 25.0;
const CULPRIT_FILES: usize = 3;
const UNNAMED_FILES: usize = 1;
const FUNCTION_WIDTH: usize = 32;

/// The share of whole stacks and, if that is low, what to do next. Remedies only help threads.
pub fn wholeness(profile: &Profile, run: &Run) -> Vec<String> {
    let of_threads = profile.thread_samples();
    let is_low = profile.percent_whole() < 100.0 - NOTICEABLE;
    let runtimes = unnamed::jit_runtimes(profile);
    let (mut by_hint, mut repairable, mut lack_inlined) = (IndexMap::<_, u64>::new(), 0, 0);
    let is_unread = profile.by_frame(|frame| {
        frame.file.as_ref().is_some_and(|file| profile.notes.is_unread_interpreter(file))
    });
    let unread = profile.entries().filter(|it| it.stack.frames.iter().any(|&id| is_unread[id]));
    let unread = HashSet::from_iter(unread.map(|entry| profile.process_name(entry.stack)));
    for entry in profile.thread_entries().filter(|entry| !entry.stack.verdict.is_whole()) {
        let frames = entry.stack.frames.iter().map(|&id| profile.frame(id));
        let markers = frames.filter(|frame| frame.role == Role::Marker);
        let mut markers = markers.map(|frame| Marker::of_text(&frame.name));
        let only_marker = markers.next().filter(|&first| markers.all(|it| it == first)).flatten();
        let runtime = runtimes.get(profile.process_name(entry.stack));
        let hint = runtime.filter(|it| !it.is_read).and_then(|it| it.advice.frame_pointer_hint);
        match (only_marker, hint) {
            (Some(Marker::InlinedCallsMissing), _) => lack_inlined += entry.samples,
            (Some(Marker::FramesMissing(_)), _) => {}
            (_, Some(hint)) if entry.stack.verdict != Verdict::TooDeep => {
                *by_hint.entry(hint).or_default() += entry.samples;
            }
            _ if unread.contains(profile.process_name(entry.stack)) => {}
            // These samples were taken before the runtime's tables were loaded.
            _ if run.repairs_runtimes && runtime.is_some_and(|it| it.is_read) => {}
            _ if entry.stack.verdict != Verdict::Unverified => repairable += entry.samples,
            _ => {}
        }
    }
    let is_noticeable = |samples| percent(samples, of_threads) >= NOTICEABLE;
    by_hint.retain(|_, samples| percent(*samples, of_threads) >= LACKS_FRAME_POINTERS);
    let lines = [
        Some(paint(if is_low { DOUBTFUL } else { GOOD }, tables::wholeness(profile))),
        is_noticeable(lack_inlined).then(|| {
            let share = percent(lack_inlined, of_threads);
            format!("{share:.1}% may lack only inlined calls, which their runtime has not kept.")
        }),
        run.how_to_repair
            .as_ref()
            .filter(|_| is_noticeable(repairable))
            .map(|it| paint(STRONG, it)),
    ];
    lines.into_iter().flatten().chain(by_hint.into_keys().map(|it| paint(STRONG, it))).collect()
}

pub fn culprits(profile: &Profile, names: &Names<'_>, length: Length) -> Vec<String> {
    let (mut files, of_threads) = (culprits::by_file(profile), profile.thread_samples());
    files.sort_by_key(|file| Reverse(file.broken_samples));
    let is_listed = |file: &&CulpritFile<'_>| {
        length.is_full
            || (percent(file.broken_samples, of_threads) >= NOTICEABLE / 10.0
                && !profile.notes.is_unread_interpreter(file.culprits[0].file))
    };
    let listed = Vec::from_iter(files.iter().filter(is_listed));
    let shown = &listed[..listed.len().min(length.problems_or(CULPRIT_FILES))];
    let row = |file: &&CulpritFile<'_>| {
        let fix = file
            .culprits
            .iter()
            .map(|culprit| culprit.fix)
            .find(|&fix| fix != ASSEMBLY)
            .unwrap_or(ASSEMBLY);
        match length.is_full {
            true => (fix.to_owned(), in_full(file, of_threads)),
            false => {
                (fix::in_brief(fix).to_owned(), vec![in_one_line(file, of_threads, names, length)])
            }
        }
    };
    let heading = match listed.len() - shown.len() {
        0 => "Stacks broken by code without frame pointers".into(),
        more => format!(
            "Stacks broken by code without frame pointers; -v lists {}",
            counted(more, "more file")
        ),
    };
    let mut lines = section(&heading, under_their_fixes(shown.iter().map(row)));

    let repaired = Vec::from_iter(
        files
            .iter()
            .map(|file| file.culprits.iter().filter(|it| it.repaired_samples > 0).count())
            .filter(|&count| count > 0),
    );
    if !repaired.is_empty() && !length.is_full {
        let (functions, files) =
            (counted(repaired.iter().sum::<usize>(), "function"), counted(repaired.len(), "file"));
        lines.push(paint(
            FAINT,
            format!(
                "Repair got past {functions} without frame pointers, in {files}; -v lists them."
            ),
        ));
    }
    lines
}

fn in_one_line(file: &CulpritFile<'_>, all: u64, names: &Names<'_>, length: Length) -> String {
    let broken = |culprit: &&Culprit<'_>| culprit.samples - culprit.repaired_samples;
    let mut culprits = Vec::from_iter(file.culprits.iter().filter(|it| broken(it) > 0));
    culprits.sort_by_key(|culprit| Reverse(broken(culprit)));
    let Culprit { function, file: path, package, .. } = *culprits[0];
    let function = names.function(&Frame::new(Role::Native, function).in_file(path));
    // One without a name is called after its file.
    let function = function
        .strip_prefix(file_name(path))
        .filter(|it| it.starts_with('+'))
        .unwrap_or(&function);
    let more = if culprits.len() > 1 {
        format!(" and {} more", culprits.len() - 1)
    } else {
        String::new()
    };
    let package = package.map(|package| format!(" ({package})")).unwrap_or_default();
    let text =
        format!("{}{package}: {}{more}", file_name(path), length.fit(function, FUNCTION_WIDTH));
    format!("{}{}", share(file.broken_samples, all), length.fit(&text, WIDTH - SHARE_WIDTH))
}

fn in_full(file: &CulpritFile<'_>, all: u64) -> Vec<String> {
    let Culprit { file: path, package, .. } = file.culprits[0];
    let package = package.map(|package| format!(" ({package})")).unwrap_or_default();
    let functions = file.culprits.iter().map(|it| {
        let repaired = match it.repaired_samples {
            0 => String::new(),
            samples => format!(", {:.1}% repaired", percent(samples, all)),
        };
        let assembly = if it.fix == ASSEMBLY { " (hand-written assembly)" } else { "" };
        let (effect, share) = (it.effect.label(), percent(it.samples, all));
        format!("{:SHARE_WIDTH$}  {} {effect} {share:.1}%{repaired}{assembly}", "", it.function)
    });
    [format!("{}{path}{package}", share(file.samples, all))].into_iter().chain(functions).collect()
}

pub fn unnamed(profile: &Profile, length: Length) -> Vec<String> {
    let mut frames = unnamed::frames(profile);
    if !length.is_full {
        // What only starts an interpreter that cannot be read is as little worth its symbols.
        let is_unread = |file: &unnamed::UnnamedFile<'_>| file.remedy == unnamed::NO_REMEDY;
        let has_unread = frames.unnamed_by_file.iter().any(is_unread);
        frames.unnamed_by_file.retain(|it| !is_unread(it) && (it.leaves > 0 || !has_unread));
    }
    let curable = frames.unnamed_by_file.iter().map(|file| file.frames).sum();
    // A name is missed most where the time is spent.
    frames.unnamed_by_file.sort_by_key(|file| Reverse(file.leaves));
    let share_of = |count| percent(count, frames.frames);
    if share_of(curable) < NOTICEABLE && !length.is_full {
        return Vec::new();
    }
    let shown = frames.unnamed_by_file.iter().take(length.problems_or(UNNAMED_FILES));
    let heading = format!("{:.1}% of the frames have no name", share_of(frames.unnamed));
    if let ([file], false) = (&shown.clone().collect::<Vec<_>>()[..], length.is_full) {
        let heading =
            format!("{heading}, {:.1}% in {}", share_of(file.frames), file_name(file.file));
        return section(
            &length.fit(&heading, WIDTH),
            vec![format!("{:SHARE_WIDTH$}{}", "", file.remedy)],
        );
    }
    let row = |file: &unnamed::UnnamedFile<'_>| {
        (
            file.remedy.to_owned(),
            vec![format!("{}{}", share(file.frames, frames.frames), file_name(file.file))],
        )
    };
    section(&heading, under_their_fixes(shown.map(row)))
}

/// Gathers the rows that have the same fix, and gives it once, below them.
fn under_their_fixes(rows: impl Iterator<Item = (String, Vec<String>)>) -> Vec<String> {
    let mut by_fix = IndexMap::<_, Vec<_>>::new();
    rows.for_each(|(fix, rows)| by_fix.entry(fix).or_default().extend(rows));
    let with_fix = |(fix, rows): (String, Vec<_>)| {
        rows.into_iter().chain([format!("{:SHARE_WIDTH$}fix: {fix}", "")])
    };
    by_fix.into_iter().flat_map(with_fix).collect()
}
