//! A dump as text for people. Each stack has its innermost frame first.

use std::collections::{BTreeMap, BTreeSet};

use anstyle::Style;

use crate::cli::style::{BAD, DOUBTFUL, FAINT, STRONG, paint};
use crate::locks::AwaitedKind;
use crate::query::dump::{CycleMember, DumpReport, FrameStyle, GroupedThread, Party, StackGroup};
use crate::text::counted;

/// How many of a group's threads, or of a lock's holders, are listed.
const MAX_LISTED: usize = 4;
const OTHER_CYCLE: &str = "A cycle of waits, which a time-out, a signal or another thread may end";

pub fn lines(report: &DumpReport<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    for members in &report.deadlocks {
        lines.push(paint(BAD, format!("Deadlock of {}", counted(members.len(), "thread"))));
        lines.extend(members.iter().flat_map(member_lines).chain([String::new()]));
    }
    for members in &report.other_cycles {
        lines.push(paint(DOUBTFUL, OTHER_CYCLE));
        lines.extend(members.iter().flat_map(member_lines).chain([String::new()]));
    }
    let pids = BTreeSet::from_iter(report.stacks.iter().map(|group| group.pid));
    lines.push(totals(&report.stacks, pids.len()));
    for group in &report.stacks {
        lines.push(String::new());
        lines.extend(group_lines(group, pids.len() > 1));
    }
    lines
}

fn member_lines(member: &CycleMember<'_>) -> [String; 2] {
    let holders = listed(&member.holders, party_name);
    let wait = format!("    waits for {}, {} {holders}", member.on, relation(member.kind));
    [format!("  {}", party_with_place(&member.thread)), wait]
}

fn totals(groups: &[StackGroup<'_>], processes: usize) -> String {
    let mut counts = BTreeMap::<_, u64>::new();
    groups.iter().for_each(|group| *counts.entry(group.task_root).or_default() += group.count);
    let counts = Vec::from_iter(counts.into_iter().map(|(root, count)| counted(count, noun(root))));
    let owner = match groups.first() {
        Some(group) if processes == 1 => format!("{} (pid {})", group.process, group.pid),
        _ => format!("{processes} processes"),
    };
    format!("{owner}: {}, with {}", counts.join(" and "), counted(groups.len(), "stack"))
}

fn group_lines(group: &StackGroup<'_>, names_process: bool) -> Vec<String> {
    let count = counted(group.count, noun(group.task_root));
    let mut heading = paint(STRONG, format!("{count}, {}", group.state.label()));
    if names_process {
        heading += &format!(", in {} (pid {})", group.process, group.pid);
    }
    if !group.verdict.is_whole() {
        heading += &format!(" {}", paint(DOUBTFUL, format!("({})", group.verdict.label())));
    }
    let thread = |thread: &GroupedThread<'_>| {
        let on = thread.on.filter(|_| group.on.is_none()).map(|on| format!(" on {on}"));
        format!("{}{}", with_name(thread.tid, thread.name), on.unwrap_or_default())
    };
    let mut lines = vec![heading];
    lines.extend(
        (!group.threads.is_empty()).then(|| format!("  {}", listed(&group.threads, thread))),
    );
    lines.extend(group.on.map(|on| format!("  on {on}")));
    if let Some(kind) = group.kind.filter(|_| !group.holders.is_empty()) {
        lines.push(format!("  {} {}", relation(kind), listed(&group.holders, party_with_place)));
    }
    let frames = group.frames.iter().zip(&group.lines).zip(&group.styles);
    let frames = frames.skip(group.task_root.is_some().into()).rev();
    lines.extend(frames.map(|((name, line), style)| {
        let (style, suffix) = match style {
            FrameStyle::Own => (STRONG, ""),
            FrameStyle::Library => (Style::new(), ""),
            FrameStyle::Kernel => (FAINT, " [kernel]"),
            FrameStyle::Marker => (DOUBTFUL, ""),
        };
        format!("      {}{suffix}", paint(style, with_line(name, line.as_deref())))
    }));
    lines
}

/// The word for one of a root's tasks, such as `task` for `[tasks]`.
fn noun(task_root: Option<&str>) -> &str {
    task_root.map_or("thread", |root| root.trim_start_matches('[').trim_end_matches("s]"))
}

fn relation(kind: AwaitedKind) -> &'static str {
    match kind {
        AwaitedKind::Lock => "held by",
        AwaitedKind::Pipe => "other end in",
        AwaitedKind::Child | AwaitedKind::Join => "until the exit of",
    }
}

fn party_name(party: &Party<'_>) -> String {
    match party.tid.filter(|_| !party.is_process) {
        Some(tid) => format!("thread {}", with_name(tid, party.name)),
        None => format!("pid {}", with_name(party.pid, party.name)),
    }
}

fn party_with_place(party: &Party<'_>) -> String {
    let place = party.function.as_ref().map(|it| with_line(it, party.line.as_deref()));
    party_name(party) + &place.map(|place| format!(" at {place}")).unwrap_or_default()
}

fn with_name(id: u32, name: Option<&str>) -> String {
    name.map_or(id.to_string(), |name| format!("{id} ({name})"))
}

fn with_line(function: &str, line: Option<&str>) -> String {
    line.map_or(function.into(), |line| format!("{function} ({line})"))
}

fn listed<T>(items: &[T], text_of: impl Fn(&T) -> String) -> String {
    let shown = Vec::from_iter(items.iter().take(MAX_LISTED).map(text_of)).join(", ");
    match items.len().saturating_sub(MAX_LISTED) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
