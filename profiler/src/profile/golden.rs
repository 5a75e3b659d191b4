//! The profiles of `profiler/web/test/golden/cases.json`, for the tests of queries and formats.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde::Deserialize;

use super::{
    Blame, Frame, Labels, Marker, Mode, Profile, Role, Sample, SourceLine, Stack, State, Verdict,
};
use crate::sys::clock::Time;

pub const CASES: &str = include_str!("../../web/test/golden/cases.json");
const FREQUENCY_HZ: u32 = 100;

#[derive(Deserialize)]
struct GoldenFile {
    profiles: BTreeMap<String, ProfileSketch>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProfileSketch {
    /// The frames that are more than a native function's name, by the word that stacks have for them.
    #[serde(default)]
    frames: BTreeMap<String, FrameSketch>,
    stacks: Vec<StackSketch>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FrameSketch {
    name: Option<String>,
    /// A [stored kind](Frame::stored_kind).
    kind: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    /// Makes the frame a culprit.
    effect: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StackSketch {
    /// Words with `;` between them, from the process to the leaf.
    stack: String,
    samples: u32,
    pid: u32,
    /// By default, the verdict is that of the stack's markers.
    verdict: Option<String>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

/// Each profile has a log, in which its stacks follow each other and each process has one thread.
pub fn profiles() -> BTreeMap<String, Profile> {
    let file: GoldenFile = serde_json::from_str(CASES).unwrap();
    file.profiles.into_iter().map(|(name, sketch)| (name, sketch.build())).collect()
}

pub fn profile(name: &str) -> Profile {
    profiles().remove(name).unwrap()
}

impl ProfileSketch {
    fn build(&self) -> Profile {
        let mut profile = Profile::with_log();
        profile.frequency_hz = FREQUENCY_HZ;
        profile.started = Some(UNIX_EPOCH + Duration::from_secs(1_700_000_000));
        for &StackSketch { ref stack, samples, pid, ref verdict, ref labels } in &self.stacks {
            let words = Vec::from_iter(stack.split(';'));
            let frames = words.iter().enumerate().map(|(depth, word)| self.frame(word, depth));
            let frames = Vec::from_iter(frames.map(|frame| profile.intern(frame)));
            let marked = words.iter().filter_map(|it| Marker::of_text(it)).map(Marker::verdict);
            let verdict = verdict.as_ref().map(|it| it.parse().unwrap()).or(marked.max());
            let verdict = verdict.unwrap_or(Verdict::Complete);
            let state = words.iter().find_map(|it| State::of_frame(it)).unwrap_or(State::Running);
            if state != State::Running {
                profile.mode = Mode::Wall;
            }
            let labels = labels.iter().map(|(key, value)| (key.clone(), value.as_str().into()));
            let labels = profile.intern_labels(&Labels::from_iter(labels));
            let stack = profile.intern_stack(Stack { verdict, frames: &frames });
            profile.duration += profile.period() * samples;
            let time = Time(profile.duration.as_nanos() as u64);
            profile.record(Sample {
                time,
                pid,
                tid: pid,
                state,
                weight: samples,
                stack,
                labels,
                waker: 0,
            });
            profile.name_thread(pid, pid, words[0].as_bytes());
        }
        profile
    }

    fn frame(&self, word: &str, depth: usize) -> Frame {
        let Some(FrameSketch { name, kind, file, line, effect }) = self.frames.get(word) else {
            let role = match word {
                _ if depth == 0 => Role::Process,
                _ if Marker::of_text(word).is_some() => Role::Marker,
                _ if State::of_frame(word).is_some() => Role::State,
                _ => Role::Native,
            };
            return Frame::new(role, word);
        };
        let (kind, name) = (kind.as_deref().unwrap_or("native"), name.as_deref().unwrap_or(word));
        let file = file.as_deref().map(Into::into);
        Frame {
            line: line.zip(file.clone()).map(|(number, file)| SourceLine { file, number }),
            blame: effect.as_ref().map(|effect| Blame {
                effect: effect.parse().unwrap(),
                package: None,
                fix: "rebuild it".into(),
            }),
            file,
            ..Frame::of_stored_kind(kind, name.into()).unwrap()
        }
    }
}
