//! The frames that have no name, and what would give them one.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::tables::ranked;
use crate::profile::{Entry, Profile, Unnamed};
use crate::runtime::jit::JitRuntime;

/// The remedy for an interpreter that cannot be read.
pub const NO_REMEDY: &str =
    "its debug symbols would name the interpreter's functions, not the program's";

#[derive(Serialize)]
pub struct UnnamedFile<'a> {
    pub file: &'a str,
    pub frames: u64,
    pub remedy: &'static str,
    /// The samples whose leaf is one of the file's unnamed frames.
    #[serde(skip)]
    pub leaves: u64,
}

/// Code frames over all samples, and those of them that have no name.
#[derive(Serialize)]
pub struct UnnamedFrames<'a> {
    pub frames: u64,
    pub unnamed: u64,
    /// The file with the most unnamed frames is first.
    pub unnamed_by_file: Vec<UnnamedFile<'a>>,
}

pub fn frames(profile: &Profile) -> UnnamedFrames<'_> {
    let (runtimes, mut total) = (jit_runtimes(profile), 0);
    let (mut unnamed, mut leaves) = (HashMap::default(), HashMap::default());
    for entry in profile.entries() {
        let frames = entry.stack.frames.iter().rev().map(|&id| profile.frame(id));
        for (depth, frame) in frames.filter(|frame| frame.is_code()).enumerate() {
            total += entry.samples;
            let Some(why) = frame.unnamed else { continue };
            let runtime = runtimes.get(profile.process_name(entry.stack));
            let hint = runtime.filter(|_| why == Unnamed::NoPerfMap).map(|it| it.naming_hint());
            let key = (frame.file.as_deref().unwrap_or_default(), why, hint);
            *unnamed.entry(key).or_insert(0) += entry.samples;
            *leaves.entry(key).or_insert(0) += if depth == 0 { entry.samples } else { 0 };
        }
    }
    let row = |(key @ (file, why, hint), frames): ((_, Unnamed, Option<_>), _)| UnnamedFile {
        file,
        frames,
        remedy: match why {
            Unnamed::Stripped if profile.notes.is_unread_interpreter(file) => NO_REMEDY,
            _ => hint.unwrap_or(why.remedy()),
        },
        leaves: leaves[&key],
    };
    let unnamed_by_file = Vec::from_iter(ranked(unnamed).into_iter().map(row));
    UnnamedFrames {
        frames: total,
        unnamed: unnamed_by_file.iter().map(|it| it.frames).sum(),
        unnamed_by_file,
    }
}

/// A runtime that generates code, as a profile shows it.
#[derive(Clone, Copy)]
pub struct SampledRuntime {
    pub advice: &'static JitRuntime,
    /// Whether the profile has frames of the runtime's language.
    pub is_read: bool,
}

impl SampledRuntime {
    fn naming_hint(self) -> &'static str {
        self.advice.hint_if_read.filter(|_| self.is_read).unwrap_or(self.advice.perf_map_hint)
    }
}

/// The runtime of each process name. One stack may show no more of its runtime than generated code.
pub fn jit_runtimes(profile: &Profile) -> HashMap<&str, SampledRuntime> {
    let languages = HashSet::from_iter(profile.frames().filter_map(|frame| frame.language));
    let of_frames = profile.by_frame(JitRuntime::of);
    let of_entry = |entry: Entry<'_>| {
        let advice = entry.stack.frames.iter().find_map(|&id| of_frames[id])?;
        let is_read = advice.language.is_some_and(|language| languages.contains(&language));
        Some((profile.process_name(entry.stack), SampledRuntime { advice, is_read }))
    };
    profile.entries().filter_map(of_entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Frame, JIT, Labels, Role, SampleKey, Stack, State, Verdict, language};

    #[test]
    fn a_jvm_whose_frames_are_read_is_not_asked_for_a_perf_map() {
        let asks_for_map = |caller: Frame| {
            let mut profile = Profile::default();
            let stub = Frame::generated(JIT).unnamed(Unnamed::NoPerfMap);
            let ids =
                [Frame::new(Role::Process, "java"), caller, stub].map(|it| profile.intern(it));
            let stack = profile.intern_stack(Stack { verdict: Verdict::Complete, frames: &ids });
            let labels = profile.intern_labels(&Labels::new());
            profile.add(SampleKey { stack, labels, pid: None, state: State::Running }, 1);
            frames(&profile).unnamed_by_file[0].remedy.contains("Compiler.perfmap")
        };
        assert!(asks_for_map(Frame::new(Role::Native, "JavaMain")));
        assert!(!asks_for_map(Frame::in_language(language::JAVA, "Shop.main")));
    }
}
