//! An audit for people: worst first, and grouped by the package that installed each file.

use indexmap::{IndexMap, IndexSet};

use super::style::{BAD, DOUBTFUL, FAINT, GOOD, STRONG, paint};
use crate::advice::fix::C_FLAGS;
use crate::audit::{AuditReport, FileReport, FileVerdict, InterpreterFlags};
use crate::text::counted;

/// With more files than this, those that are `ok` are only counted.
const SHORT_LIST: usize = 20;
const HEADING: &str = "  verdict      linked call sites       truncating functions  file";

pub fn lines(report: &AuditReport, verbose: bool) -> Vec<String> {
    let mut packages = IndexMap::<_, Vec<_>>::new();
    for file in &report.files {
        packages.entry(file.package.as_deref()).or_default().push(file);
    }
    let shows_all = verbose || report.files.len() <= SHORT_LIST;
    let mut lines: Vec<_> = report.python.iter().map(interpreter).collect();
    if !report.files.is_empty() {
        lines.push(paint(FAINT, HEADING));
    }
    for (package, files) in &packages {
        if package.is_some() || packages.len() > 1 {
            lines.push(paint(STRONG, package.unwrap_or("In no package")));
        }
        let (shown, fine): (Vec<_>, Vec<_>) =
            files.iter().copied().partition(|file| shows_all || file.verdict != FileVerdict::Ok);
        lines.extend(shown.iter().flat_map(|file| rows(file)));
        if !fine.is_empty() {
            lines.push(format!(
                "  {}  {}",
                paint(GOOD, "ok         "),
                counted(fine.len(), "file")
            ));
        }
        let fixes: IndexSet<_> = shown
            .iter()
            .filter(|file| !file.ignored)
            .filter_map(|file| file.fix.as_deref())
            .collect();
        for fix in &fixes {
            let files = shown.iter().filter(|file| file.fix.as_deref() == Some(fix));
            let names: Vec<_> = files.map(|file| crate::text::file_name(&file.path)).collect();
            let whose = match names[..] {
                _ if fixes.len() == 1 => String::new(),
                [name] => format!(" for {name}"),
                _ => format!(" for {} and {} more", names[0], names.len() - 1),
            };
            lines.push(format!("  fix{whose}: {fix}"));
        }
    }
    lines.push(totals(report));
    lines
}

fn interpreter(python: &InterpreterFlags) -> String {
    let flags =
        C_FLAGS.into_iter().zip([python.no_omit_frame_pointer, python.no_omit_leaf_frame_pointer]);
    let states: Vec<_> = flags
        .map(|(flag, has)| {
            format!("{} {flag}", if has { paint(GOOD, "has") } else { paint(BAD, "lacks") })
        })
        .collect();
    format!(
        "Python {}: sysconfig {}\n{}\n",
        python.version,
        states.join(" and "),
        paint(FAINT, &python.sysconfig)
    )
}

fn rows(file: &FileReport) -> impl Iterator<Item = String> {
    let (style, verdict) = match file.verdict {
        FileVerdict::Breaks => (BAD, "breaks"),
        FileVerdict::NoEvidence => (DOUBTFUL, "no evidence"),
        FileVerdict::Ok => (GOOD, "ok"),
    };
    let verdict = paint(if file.ignored { FAINT } else { style }, format!("{verdict:11}"));
    // Rounded down, so that a file under its threshold never seems to meet it.
    let share = if file.call_sites == 0 {
        "-".into()
    } else {
        format!("{:.1}%", (file.percent_linked() * 10.0).floor() / 10.0)
    };
    let calls = format!("{share:>6} of {}", file.call_sites);
    let truncating = format!("{:>6} of {}", file.functions_truncating, file.function_count);
    let ignored = if file.ignored { " (ignored)" } else { "" };
    let functions = file.functions.iter().map(|function| {
        let assembly = if function.assembly { " (assembly)" } else { "" };
        format!("      {:9}  {}{assembly}", function.class.label(), function.name)
    });
    [format!("  {verdict}  {calls:22}  {truncating:20}  {}{ignored}", file.path)]
        .into_iter()
        .chain(functions)
}

fn totals(report: &AuditReport) -> String {
    if report.files.is_empty() {
        return "No ELF executable or library was audited.".into();
    }
    let with = |verdict| {
        report.files.iter().filter(|file| file.verdict == verdict && !file.ignored).count()
    };
    let counts = [
        (with(FileVerdict::Breaks), "would break stacks"),
        (with(FileVerdict::NoEvidence), "without evidence"),
        (with(FileVerdict::Ok), "ok"),
        (report.files.iter().filter(|file| file.ignored).count(), "ignored"),
    ];
    let parts: Vec<_> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"))
        .collect();
    format!("\n{}: {}.", counted(report.files.len(), "file"), parts.join(", "))
}
