//! A sample's labels in pprof. A few hold other parts of an entry, and the rest are its labels.
//!
//! Another tool may use one of our keys for something else. So ours are written first, and a label
//! is only taken for ours if it is the first with its key and has a value that fits. A verdict says that
//! a stack was checked, so only [our own files](has_verdicts) give one.

use std::sync::Arc;

use super::proto;
use crate::profile::{Labels, Mode, State, Verdict};

pub const PROCESS: &str = "process";
pub const PID: &str = "pid";
pub const STATE: &str = "state";
pub const THREAD: &str = "thread";
pub const VERDICT: &str = "verdict";
/// What `perf_to_profile` calls the process.
const COMM: &str = "comm";

#[derive(Default)]
pub struct SampleLabels {
    pub process: Option<Arc<str>>,
    pub thread: Option<Arc<str>>,
    pub pid: Option<u32>,
    pub state: Option<State>,
    pub verdict: Option<Verdict>,
    /// The labels that hold none of the above. A key that is repeated keeps its first value.
    pub rest: Vec<proto::Label>,
}

impl SampleLabels {
    /// `strings` is the file's table of strings.
    pub fn read(labels: &[proto::Label], strings: &[Arc<str>], mode: Mode, is_ours: bool) -> Self {
        let mut found = Self::default();
        let has_process = || labels.iter().any(|it| has_key(it, PROCESS, strings));
        for label in labels {
            let Some(key) = text(label.key, strings) else { continue };
            let value = text(label.text, strings);
            let is_taken = match &**key {
                PROCESS => fill(&mut found.process, value.cloned()),
                COMM if !has_process() => fill(&mut found.process, value.cloned()),
                THREAD => fill(&mut found.thread, value.cloned()),
                PID if value.is_none() => fill(&mut found.pid, label.number.try_into().ok()),
                STATE if mode.has_waits() => {
                    let state = value.map(|name| State::of_name(name));
                    let is_known = state.map(State::name) == value.map(|name| &**name);
                    fill(&mut found.state, state.filter(|_| is_known || is_ours))
                }
                VERDICT if is_ours => {
                    fill(&mut found.verdict, value.and_then(|name| name.parse().ok()))
                }
                _ => false,
            };
            if !is_taken {
                found.rest.push(label.clone());
            }
        }
        found
    }
}

/// Whether the samples are ours, also after `go tool pprof` has dropped our own fields. Each of ours has a verdict.
pub fn has_verdicts(samples: &[proto::Sample], strings: &[Arc<str>]) -> bool {
    let has =
        |sample: &proto::Sample, key| sample.labels.iter().any(|it| has_key(it, key, strings));
    samples.iter().all(|it| has(it, VERDICT)) && samples.iter().any(|it| has(it, PROCESS))
}

/// A number becomes its decimal text. pprof cannot tell a zero from an empty text, and drops both.
pub fn as_text(labels: &[proto::Label], strings: &[Arc<str>]) -> Labels {
    let pair = |label: &proto::Label| {
        let number = || (label.number != 0).then(|| label.number.to_string().into());
        let value = text(label.text, strings).cloned().or_else(number)?;
        Some((text(label.key, strings)?.to_string(), value))
    };
    labels.iter().rev().filter_map(pair).collect()
}

pub fn has_key(label: &proto::Label, key: &str, strings: &[Arc<str>]) -> bool {
    text(label.key, strings).is_some_and(|it| **it == *key)
}

fn text(index: proto::Text, strings: &[Arc<str>]) -> Option<&Arc<str>> {
    strings.get(index as usize).filter(|text| !text.is_empty())
}

/// Returns whether the slot was empty and now has the value.
fn fill<T>(slot: &mut Option<T>, value: Option<T>) -> bool {
    slot.is_none() && value.map(|value| *slot = Some(value)).is_some()
}
