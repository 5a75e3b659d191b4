//! Reads folded stacks, ours or another tool's.

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::languages;
use crate::format::{MAX_DEPTH, MAX_SAMPLES};
use crate::profile::{
    Blame, Effect, Frame, Labels, Language, Marker, Mode, Profile, RARE_STACKS, Role, SampleKey,
    Stack, State, TASK_ROOTS, Verdict,
};
use crate::text::printable;

/// The file of a culprit, which must have one.
pub const UNKNOWN_FILE: &str = "[unknown file]";
const UNKNOWN_FIX: &str = "folded stacks do not say; record to a .pb.gz, or run `fp-profile audit`";

pub fn read(text: &str) -> Result<Profile> {
    let mut profile = Profile::default();
    let (mut known, mut stacks) = (IndexSet::<_, RandomState>::default(), Vec::new());
    let (mut total, mut has_one_count) = (0_u64, false);
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    for (untrimmed, number) in lines.zip(1..) {
        let line = untrimmed.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        // py-spy counts the samples that have no frame, too.
        let frameless = untrimmed.starts_with(' ').then_some((Marker::Unverified.text(), line));
        let parts = line.rsplit_once([' ', '\t']).or(frameless);
        let Some((labels, count)) = parts.filter(|(_, count)| is_number(count)) else {
            bail!(
                "line {number} is not a folded stack, such as `main;work 12`; \
                 give folded stacks or a pprof file"
            );
        };
        let samples = whole_number(count).with_context(|| {
            format!("line {number} has the count {count}; multiply all counts to make them whole")
        })?;
        ensure!(
            labels.bytes().filter(|&byte| byte == b';').count() < MAX_DEPTH,
            "line {number} has more than the limit of {MAX_DEPTH} frames"
        );
        has_one_count |= labels.rsplit_once(' ').is_none_or(|(_, last)| !is_number(last));
        total = total.saturating_add(samples);
        ensure!(total <= MAX_SAMPLES, "line {number} takes it past {MAX_SAMPLES} samples");
        let (mut verdict, mut above) = (Verdict::Unverified, None);
        let frames = labels.trim_end().split(';').enumerate().map(|(depth, label)| {
            let marker = Marker::of_text(label);
            verdict = verdict.max(marker.map_or(verdict, Marker::verdict));
            let place = match std::mem::replace(&mut above, marker) {
                _ if marker.is_some() || label == RARE_STACKS => Place::Marker,
                _ if depth > 0
                    && (TASK_ROOTS.contains(&label) || State::of_frame(label).is_some()) =>
                {
                    Place::State
                }
                Some(Marker::Truncated) => Place::BelowCut,
                _ if depth == 0 && labels.contains(';') => Place::Root,
                _ => Place::Other,
            };
            known.insert_full((label, place)).0 as u32
        });
        let frames = Vec::from_iter(frames);
        if samples > 0 {
            let state =
                labels.trim_end().rsplit_once(';').and_then(|(_, leaf)| State::of_frame(leaf));
            // Folded stacks cannot tell an off-CPU profile from that of threads that only waited.
            profile.mode = state.map_or(profile.mode, |_| Mode::Wall);
            let state = state.unwrap_or(State::Running);
            stacks.push(FoldedStack { frames, verdict, state, samples });
        }
    }
    ensure!(
        has_one_count || total == 0,
        "each line has two counts, as a difference does; give the two profiles"
    );
    let names = Vec::from_iter(known.iter().map(|&(label, _)| split_suffix(label).0));
    let languages = languages::of_labels(&names, stacks.iter().map(|stack| &stack.frames[..]));
    // A root with samples of its own is a function: not every tool starts a stack with a process.
    let alone = stacks.iter().filter(|stack| stack.frames.len() == 1);
    let alone = HashSet::from_iter(alone.map(|stack| known[stack.frames[0] as usize].0));
    let frames = known.iter().zip(languages).map(|(&(label, place), language)| {
        let is_function = place == Place::Root && alone.contains(label);
        frame(label, if is_function { Place::Other } else { place }, language)
    });
    let ids = Vec::from_iter(frames.map(|frame| profile.intern(frame)));
    let labels = profile.intern_labels(&Labels::new());
    for FoldedStack { frames, verdict, state, samples } in stacks {
        let frames = Vec::from_iter(frames.into_iter().map(|index| ids[index as usize]));
        let stack = profile.intern_stack(Stack { verdict, frames: &frames });
        profile.add(SampleKey { stack, labels, pid: None, state }, samples);
    }
    Ok(profile)
}

/// A line, which waits for the others because they may tell the languages of its frames.
struct FoldedStack {
    /// Indexes into the file's distinct frames.
    frames: Vec<u32>,
    verdict: Verdict,
    state: State,
    samples: u64,
}

fn is_number(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_digit() || first == '+')
        && word.parse::<f64>().is_ok()
}

/// Scripts that add counts up write them as `3.0` or `1e+06`.
fn whole_number(word: &str) -> Option<u64> {
    word.parse::<f64>().ok().filter(|count| count.fract() == 0.0).map(|count| count as u64)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Root,
    Marker,
    State,
    BelowCut,
    Other,
}

/// `_[0]` and `_[1]` are async-profiler's, for the interpreter and the first compiler.
fn split_suffix(label: &str) -> (&str, &str) {
    let parts = label.split_at_checked(label.len().saturating_sub(4));
    parts
        .filter(|it| matches!(it.1, "_[k]" | "_[i]" | "_[j]" | "_[0]" | "_[1]"))
        .unwrap_or((label, ""))
}

fn frame(label: &str, place: Place, language: Option<Language>) -> Frame {
    let named = |role, name| Frame::new(role, printable(name));
    let frame = match split_suffix(label) {
        (name, "_[k]") => named(Role::Kernel, name),
        _ if place == Place::Marker => named(Role::Marker, label),
        _ if place == Place::State => named(Role::State, label),
        (name, suffix) if let Some(language) = language => {
            Frame { is_inlined: suffix == "_[i]", ..Frame::in_language(language, printable(name)) }
        }
        (name, "_[i]") => Frame { is_inlined: true, ..named(Role::Native, name) },
        (name, "_[j]") => named(Role::Jit, name),
        _ if place == Place::Root => named(Role::Process, label),
        _ => named(Role::Native, label),
    };
    if place != Place::BelowCut || frame.role != Role::Native || frame.is_inlined {
        return frame;
    }
    let blame = Blame { effect: Effect::Truncates, package: None, fix: UNKNOWN_FIX.into() };
    Frame { blame: Some(blame), ..frame.in_file(UNKNOWN_FILE) }
}
