//! The frames that have no name, and what would give them one.

use foldhash::HashMap;
use serde::Serialize;

use super::tables::ranked;
use crate::profile::{Entry, Profile, Unnamed};
use crate::runtime::jit::JitRuntime;

#[derive(Serialize)]
pub struct UnnamedFile<'a> {
    pub file: &'a str,
    pub frames: u64,
    pub remedy: &'static str,
    /// Samples that were taken in one of those frames.
    #[serde(skip)]
    pub leaves: u64,
}

/// Code frames over all samples, and those of them that have no name.
#[derive(Serialize)]
pub struct UnnamedFrames<'a> {
    pub frames: u64,
    pub unnamed: u64,
    /// The largest first.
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
            let hint = runtime.filter(|_| why == Unnamed::NoPerfMap).map(|it| it.perf_map_hint());
            let key = (frame.file.as_deref().unwrap_or_default(), why, hint);
            *unnamed.entry(key).or_insert(0) += entry.samples;
            *leaves.entry(key).or_insert(0) += if depth == 0 { entry.samples } else { 0 };
        }
    }
    let row = |(key @ (file, why, hint), frames): ((_, Unnamed, Option<_>), _)| UnnamedFile {
        file,
        frames,
        remedy: hint.unwrap_or(why.remedy()),
        leaves: leaves[&key],
    };
    let unnamed_by_file = Vec::from_iter(ranked(unnamed).into_iter().map(row));
    UnnamedFrames {
        frames: total,
        unnamed: unnamed_by_file.iter().map(|it| it.frames).sum(),
        unnamed_by_file,
    }
}

/// By the name of the process. One stack may show no more of its runtime than generated code.
pub fn jit_runtimes(profile: &Profile) -> HashMap<&str, JitRuntime> {
    let of_frames = profile.by_frame(JitRuntime::of);
    let of_entry = |entry: Entry<'_>| {
        let runtime = entry.stack.frames.iter().find_map(|&id| of_frames[id])?;
        Some((profile.process_name(entry.stack), runtime))
    };
    profile.entries().filter_map(of_entry).collect()
}
