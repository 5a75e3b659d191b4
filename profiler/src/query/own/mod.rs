//! Which frames are the program's own, and where the time of its own functions goes.
//!
//! The rule reads nothing but the profile's frames, so a stored profile gives the recording's answer.

mod native;
#[cfg(test)]
mod tests;

use std::hash::Hash;

use foldhash::HashSet;
use serde::Serialize;

use super::tables::{self, FunctionCounts, HotFunction};
use crate::profile::{ByFrame, Frame, FrameId, Language, Origin, Profile, Role};

/// The default rule, or the patterns of `--own` that replace it.
#[derive(Clone, Default)]
pub struct OwnRule {
    pub patterns: Vec<String>,
}

/// The rule's answer for each frame of one profile.
pub struct OwnCode<'a> {
    profile: &'a Profile,
    /// None where the profile does not say, as for a native frame of folded stacks.
    origins: ByFrame<Option<Origin>>,
}

/// An own function. The samples that are not in a deeper own function count as its own.
pub struct OwnFunction<'a, K> {
    pub counts: FunctionCounts<'a, K>,
    /// The call that takes most of those samples, and how many. A marker stands for an unknown one.
    pub callee: Option<(K, u64)>,
}

#[derive(Serialize)]
pub struct HotOwnFunction<'a> {
    #[serde(flatten)]
    function: HotFunction<'a>,
    callee: Option<&'a str>,
    callee_samples: u64,
}

impl OwnRule {
    pub fn apply<'a>(&self, profile: &'a Profile) -> OwnCode<'a> {
        let by_pattern = |frame: &Frame| {
            let is_own = self.patterns.iter().any(|pattern| matches(pattern, frame));
            Some(if is_own { Origin::Program } else { Origin::Library })
        };
        let origins = match self.patterns[..] {
            [] => by_default(profile),
            _ => profile.by_frame(by_pattern),
        };
        OwnCode { profile, origins }
    }

    /// Whether each frame is own by the default rule.
    pub fn default_frames(profile: &Profile) -> ByFrame<bool> {
        by_default(profile).map(|origin| origin == Some(Origin::Program))
    }

    /// A note for each pattern that matches no function of any of the profiles.
    pub fn notes(&self, profiles: &[&Profile]) -> Vec<String> {
        let is_in = |pattern: &str, profile: &Profile| {
            let is_match = profile.by_frame(|frame| matches(pattern, frame));
            profile.entries().any(|entry| entry.stack.frames.iter().any(|&id| is_match[id]))
        };
        let unused = self.patterns.iter().filter(|it| !profiles.iter().any(|one| is_in(it, one)));
        let note = |pattern| {
            format!("--own {pattern:?} matches nothing; give a part of a function's name or path")
        };
        unused.map(note).collect()
    }
}

impl<'a> OwnCode<'a> {
    /// Saves the work of the rule where no answer is needed.
    pub fn unknown(profile: &'a Profile) -> Self {
        Self { profile, origins: profile.by_frame(|_| None) }
    }

    pub fn is_own(&self, frame: FrameId) -> bool {
        self.origins[frame] == Some(Origin::Program)
    }

    pub fn is_library(&self, frame: FrameId) -> bool {
        self.origins[frame] == Some(Origin::Library)
    }

    /// The functions that are the innermost own frame of some sample, largest first. Frames with
    /// the same key are one function.
    pub fn functions<K: Hash + Ord + Clone>(
        &self,
        key: impl Fn(&'a Frame) -> K,
    ) -> Vec<OwnFunction<'a, K>> {
        let profile = self.profile;
        let calls = profile.entries().filter_map(|entry| {
            let frames = entry.stack.frames;
            let own = frames.iter().rposition(|&id| self.is_own(id))?;
            let callee = frames[own + 1..].iter().find(|&&id| is_call(profile.frame(id)))?;
            Some(([frames[own], *callee], entry.samples))
        });
        let mut by_frames = foldhash::HashMap::<_, u64>::default();
        calls.for_each(|(call, samples)| *by_frames.entry(call).or_default() += samples);
        let by_keys =
            by_frames.into_iter().map(|(call, it)| (call.map(|id| key(profile.frame(id))), it));
        let mut largest = foldhash::HashMap::default();
        for ([caller, callee], samples) in tables::ranked(by_keys) {
            largest.entry(caller).or_insert((callee, samples));
        }
        let own_key = |id| self.is_own(id).then(|| key(profile.frame(id)));
        let functions = tables::functions_by_id(profile, own_key).into_iter();
        functions
            .filter(|counts| counts.own > 0)
            .map(|counts| OwnFunction { callee: largest.remove(&counts.key), counts })
            .collect()
    }

    pub fn hottest(&self) -> Vec<HotOwnFunction<'a>> {
        let functions = self.functions(|frame| (&*frame.name, frame.file.as_deref()));
        let row = |OwnFunction { counts, callee }: OwnFunction<'a, (&'a str, _)>| HotOwnFunction {
            function: counts.into(),
            callee: callee.map(|((name, _), _)| name),
            callee_samples: callee.map_or(0, |(_, samples)| samples),
        };
        functions.into_iter().map(row).collect()
    }
}

/// The kernel is entered by faults and interrupts too, so its frames are no call.
fn is_call(frame: &Frame) -> bool {
    matches!(frame.role, Role::Native | Role::Jit | Role::Managed | Role::Marker)
}

fn by_default(profile: &Profile) -> ByFrame<Option<Origin>> {
    let rule = native::NativeRule::of(profile);
    // A line table gives some of a function's instructions to the headers that it has inlined.
    let with_source = profile.frames().filter(|it| it.role == Role::Native && it.source.is_some());
    let own = with_source.filter(|frame| rule.origin(frame) == Some(Origin::Program));
    let own = HashSet::from_iter(own.map(|frame| (&frame.name, &frame.file)));
    // Libraries generate most code that has no file, but a program may be a string on the command line.
    let is_in_own_file = |frame: &Frame| {
        frame.is_script()
            && !is_generated(frame)
            && frame.language.is_some_and(|it| managed_origin(it, frame) == Origin::Program)
    };
    let has_own_file = profile.frames().any(is_in_own_file);
    profile.by_frame(|frame| match frame.source_language() {
        _ if !frame.is_code() => None,
        _ if frame.origin.is_some() => frame.origin,
        Some(_) if has_own_file && is_generated(frame) => Some(Origin::Library),
        Some(language) => Some(managed_origin(language, frame)),
        None if frame.role != Role::Native => Some(Origin::Library),
        None if own.contains(&(&frame.name, &frame.file)) => Some(Origin::Program),
        None => rule.origin(frame),
    })
}

fn is_generated(frame: &Frame) -> bool {
    frame.language.zip(frame.file.as_deref()).is_some_and(|(it, file)| it.is_generated(file))
}

fn managed_origin(language: Language, frame: &Frame) -> Origin {
    // A name in a perf map ends with the function's file.
    let in_name = frame.name.rsplit(' ').next().filter(|_| frame.role == Role::Jit);
    let file = in_name.or(frame.file.as_deref()).unwrap_or_default();
    let lacks_script = language.is_script && file.is_empty();
    match lacks_script || language.is_library(&frame.name, file) {
        true => Origin::Library,
        false => Origin::Program,
    }
}

/// Whether the function's name, its binary's path or its source's path contains `pattern`, in which
/// `*` stands for any text.
fn matches(pattern: &str, frame: &Frame) -> bool {
    let parts = || pattern.strip_prefix("./").unwrap_or(pattern).split('*');
    let contains =
        |text: &str| parts().try_fold(text, |rest, part| Some(rest.split_once(part)?.1)).is_some();
    let texts = [Some(&*frame.name), frame.file.as_deref(), frame.source.as_deref()];
    frame.is_code() && texts.into_iter().flatten().any(contains)
}
