//! A function's source, with each line's share.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::subject::{AnnotatedFunction, gap, row, share, warning};
use crate::annotate::{Likeness, SourceSearch, SourceText};
use crate::cli::style::{STRONG, paint};
use crate::profile::{Role, percent};
use crate::query::annotation::PlaceSamples;
use crate::text::{counted, printable_path, shortened};

const LINE_WIDTH: usize = 160;
/// A function's further files are those that it includes, or takes macros from.
const MAX_FILES: usize = 16;
/// From this percentage of samples without a line on, the cause is given.
const MANY_WITHOUT_LINE: f64 = 10.0;

type SampledLines = BTreeMap<u32, PlaceSamples>;

pub fn listing(subject: &AnnotatedFunction<'_>) -> Result<Vec<String>> {
    let samples = &subject.samples;
    ensure!(!samples.files.is_empty(), "{}", why_no_lines(subject));
    let all = samples.function.total;
    let mut rows = vec![format!("Shares below are of its {}.", subject.mode.amount(all))];
    let mut files = Vec::from_iter(&samples.files);
    files.sort_by_key(|(_, lines)| Reverse(lines.values().map(|it| it.total).max()));
    for &(file, lines) in files.iter().take(MAX_FILES) {
        let (source, remark) = match source_of(subject, file, lines) {
            Ok((source, remark)) => (Some(source), remark),
            Err(error) => (None, warning(&format!("{file} is not shown: {error:#}"))),
        };
        rows.extend([String::new(), remark, paint(STRONG, "  self   total   line")]);
        let starts = subject.function.frames.iter().filter(|it| it.source_file() == Some(file));
        let start = starts.filter_map(|frame| frame.start_line).min();
        let shown = match source {
            Some(source) => shown_lines(&source, lines, start, subject.arguments.context.into()),
            None => lines.keys().map(|&number| (number, String::new())).collect(),
        };
        let mut last = None;
        for (number, text) in shown {
            if last.replace(number).is_some_and(|last| last + 1 < number) {
                rows.push(gap(18));
            }
            let PlaceSamples { own, total } = lines.get(&number).copied().unwrap_or_default();
            let (cells, text) =
                ([share(own, all), share(total, all)], shortened(&text, LINE_WIDTH));
            rows.push(row(&format!("{}  {number:5}  {text}", cells.join("  ")), total, all));
        }
    }
    if files.len() > MAX_FILES {
        rows.push(warning(&format!("{} left out", counted(files.len() - MAX_FILES, "more file"))));
    }
    if let PlaceSamples { own, total: total @ 1.. } = samples.without_line {
        rows.push(format!("{}  {}         (no line is known)", share(own, all), share(total, all)));
        let cause = subject.frame().language.and_then(|it| it.missing_lines);
        rows.extend(cause.filter(|_| percent(total, all) >= MANY_WITHOUT_LINE).map(warning));
    }
    Ok(rows)
}

fn why_no_lines(subject: &AnnotatedFunction<'_>) -> String {
    const RECORD: &str = "record again with `sudo fp-profile --lines -o FILE.pb.gz --pid PID`";
    let remedy = match subject.frame().role {
        Role::Kernel | Role::Jit => "the kernel and unknown generated code have none".into(),
        Role::Native if !subject.samples.instructions.is_empty() => {
            format!("add --asm, or build with -g and {RECORD}")
        }
        Role::Native => format!("{RECORD}; native code must be built with -g"),
        _ => match subject.frame().language.and_then(|it| it.missing_lines) {
            Some(cause) => format!("{cause}, and {RECORD}"),
            None => RECORD.into(),
        },
    };
    format!("the input has no lines for {}; {remedy}", subject.function.name)
}

/// The file, and a line that says how well it matches. Fails if it is known not to.
fn source_of(
    subject: &AnnotatedFunction<'_>,
    file: &str,
    lines: &SampledLines,
) -> Result<(SourceText, String)> {
    let (frame, recorded) = (subject.frame(), Path::new(file));
    let package = frame.language.and_then(|language| language.package(&frame.name));
    let folders = package.unwrap_or_default().split(|it: char| !it.is_alphanumeric() && it != '_');
    let search = SourceSearch { folders: &subject.arguments.source_dir };
    let path = search.find(recorded, &PathBuf::from_iter(folders))?;
    let shown = printable_path(&path);
    let is_recorded =
        recorded.is_absolute() && path.canonicalize().ok() == recorded.canonicalize().ok();
    let check = || {
        let source = SourceText::read(&path)?;
        let program = (frame.role == Role::Native).then(|| subject.program());
        let known = program.as_ref().and_then(|it| it.as_ref().ok());
        let by_checksum = known.map(|it| source.likeness_to(it, recorded)).transpose()?.flatten();
        let last = lines.keys().last().copied().unwrap_or_default();
        ensure!(
            source.has_line(last),
            "it has no line {last}; pass the recorded version to --source-dir"
        );
        ensure!(
            package.is_none_or(|package| source.mentions(package)),
            "it is of another package; pass the right folder to --source-dir"
        );
        let is_only_file = subject.samples.files.len() == 1;
        if let Some(word) = last_word(subject).filter(|_| !is_recorded && is_only_file) {
            ensure!(
                by_checksum.is_some() || source.mentions(word),
                "it does not have `{word}`; pass the right folder to --source-dir"
            );
        }
        let by_time = source.likeness_by_time(subject.recorded, known.and_then(|it| it.built()));
        let likeness = match (by_checksum, by_time) {
            (Some(likeness), _) | (None, likeness @ Likeness::Doubtful(_)) => likeness,
            _ if has_moved(subject, &source, lines) => {
                Likeness::Doubtful("does not define the function on its recorded line")
            }
            _ if !source.has_code_on(lines.keys().copied()) => {
                Likeness::Doubtful("has no code on a sampled line")
            }
            _ if !is_recorded => Likeness::Doubtful("was found by its name"),
            _ if program.is_some() && known.is_none() => Likeness::Doubtful(
                "cannot be compared with its binary, which is gone, rebuilt or unreadable",
            ),
            (None, likeness) => likeness,
        };
        Ok((source, likeness))
    };
    let checked: Result<_> = check();
    let (source, likeness) = if is_recorded { checked } else { checked.context(shown.clone()) }?;
    let remark = match likeness {
        Likeness::Matches(why) => format!("{shown} {why}."),
        Likeness::Doubtful(why) => {
            warning(&format!("{shown} {why}, and may not match the profile"))
        }
    };
    Ok((source, remark))
}

/// Whether a script's function lacks its name where it starts. No binary shows such a file to be newer.
fn has_moved(subject: &AnnotatedFunction<'_>, source: &SourceText, lines: &SampledLines) -> bool {
    // The name may stand a line before the parameters, or after decorators.
    const HEAD_LINES: u32 = 2;
    let start = subject.frame().start_line.filter(|_| subject.frame().is_script());
    let (Some(start), Some(word), Some(&first)) = (start, last_word(subject), lines.keys().next())
    else {
        return false;
    };
    let head =
        source.lines(start.saturating_sub(1), (first.saturating_sub(start) + HEAD_LINES) as usize);
    !head.iter().any(|line| line.contains(word) || line.contains("constructor"))
}

/// The part of the function's name that its source must have. None for a name that a compiler has
/// made up, such as `func1` or `<module>`.
fn last_word<'a>(subject: &'a AnnotatedFunction<'_>) -> Option<&'a str> {
    let frame = subject.frame();
    let name = if frame.is_script() { &*frame.name } else { &subject.function.name };
    let word = name.rsplit(['.', ':']).next()?;
    word.chars().all(|it| it.is_alphabetic() || it == '_').then_some(word)
}

/// The function's first line, and its lines within `context` of a sampled one.
fn shown_lines(
    source: &SourceText,
    sampled: &SampledLines,
    start: Option<u32>,
    context: u32,
) -> Vec<(u32, String)> {
    let (Some(&first), Some(&last)) = (sampled.keys().next(), sampled.keys().last()) else {
        return Vec::new();
    };
    let start = start.filter(|&start| start <= first);
    let from = start.unwrap_or(first.saturating_sub(context).max(1));
    let mut texts = source.lines(from, (last - from) as usize + context as usize + 1);
    // No profile says where a function ends, but the indentation does.
    let indent = |text: &str| text.len() - text.trim_start().len();
    let outer = texts.first().filter(|_| start.is_some()).map(|it| indent(it));
    let is_outside = |text: &String| !text.is_empty() && Some(indent(text)) <= outer;
    let closes = |text: &String| text.trim_start().starts_with(['}', ')', ']']);
    let at_last = (last - from) as usize;
    let end = (at_last..texts.len())
        .find(|&at| is_outside(&texts[at]) && (at > at_last || closes(&texts[at])));
    if let Some(end) = end {
        texts.truncate(end + usize::from(closes(&texts[end])));
    }
    while texts.len() > at_last + 1 && texts.last().is_some_and(String::is_empty) {
        texts.pop();
    }
    let anchors = BTreeSet::from_iter(sampled.keys().copied());
    let is_shown = |number: u32| {
        let near = number.saturating_sub(context)..=number.saturating_add(context);
        Some(number) == start || anchors.range(near).next().is_some()
    };
    (from..).zip(texts).filter(|&(number, _)| is_shown(number)).collect()
}
