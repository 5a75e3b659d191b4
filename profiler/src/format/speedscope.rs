//! speedscope's own format, with a profile for each thread. Times are in nanoseconds, and memory in bytes.

use std::io::{self, Write};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;
use serde_json::json;

use crate::profile::{FrameId, Profile, Role, StackId};
use crate::query::Names;
use crate::query::threads::{self, ThreadSamples};

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

#[derive(Serialize)]
struct SpeedscopeFile<'a> {
    #[serde(rename = "$schema")]
    schema: &'a str,
    name: &'a str,
    exporter: &'a str,
    shared: serde_json::Value,
    profiles: Vec<Track>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Track {
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    #[serde(flatten)]
    contents: Contents,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Contents {
    Evented { events: Vec<Event> },
    Sampled { samples: Vec<Vec<usize>>, weights: Vec<u64> },
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum Event {
    #[serde(rename = "O")]
    Open { frame: usize, at: u64 },
    #[serde(rename = "C")]
    Close { frame: usize, at: u64 },
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct SharedFrame<'a> {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
}

struct TrackBuilder<'a> {
    profile: &'a Profile,
    names: &'a Names<'a>,
    frames: IndexSet<SharedFrame<'a>, RandomState>,
    known: HashMap<FrameId, usize>,
}

/// The profile needs a log.
pub fn write(profile: &Profile, names: &Names<'_>, title: &str, out: impl Write) -> io::Result<()> {
    let mut writer =
        TrackBuilder { profile, names, frames: IndexSet::default(), known: HashMap::default() };
    let profiles = threads::all(profile).iter().map(|thread| writer.track(thread)).collect();
    let shared = json!({ "frames": Vec::from_iter(writer.frames) });
    let exporter = concat!("fp-profile@", env!("CARGO_PKG_VERSION"));
    Ok(serde_json::to_writer(
        out,
        &SpeedscopeFile { schema: SCHEMA, name: title, exporter, shared, profiles },
    )?)
}

impl TrackBuilder<'_> {
    fn track(&mut self, thread: &ThreadSamples<'_>) -> Track {
        let ThreadSamples { process, pid, name, tid, .. } = thread;
        let is_memory = self.profile.mode.is_memory();
        let (contents, end_value) =
            if *tid == 0 || is_memory { self.sampled(thread) } else { self.evented(thread) };
        let name = format!("{process} (pid {pid}): {name} (tid {tid})");
        Track {
            name,
            unit: if is_memory { "bytes" } else { "nanoseconds" },
            start_value: 0,
            end_value,
            contents,
        }
    }

    /// Each sample lasts for exactly its periods, so that totals are those of the other outputs.
    fn evented(&mut self, thread: &ThreadSamples<'_>) -> (Contents, u64) {
        let (period, mut events, mut open, mut end) = (self.period(), Vec::new(), Vec::new(), 0);
        let mut change_to = |stack: Vec<usize>, at| {
            let shared = open.iter().zip(&stack).take_while(|(old, new)| old == new).count();
            events.extend(open[shared..].iter().rev().map(|&frame| Event::Close { frame, at }));
            events.extend(stack[shared..].iter().map(|&frame| Event::Open { frame, at }));
            open = stack;
        };
        for sample in &thread.samples {
            let length = period * u64::from(sample.weight);
            let start = (self.profile.offset_of(sample).as_nanos() as u64).saturating_sub(length);
            // A gap under a period is only the timer's jitter.
            if start >= end + period {
                change_to(Vec::new(), end);
                end = start;
            }
            change_to(self.stack(sample.stack), end);
            end += length;
        }
        change_to(Vec::new(), end);
        (Contents::Evented { events }, end.max(self.profile.duration.as_nanos() as u64))
    }

    /// A track without times, for samples that overlap.
    fn sampled(&mut self, thread: &ThreadSamples<'_>) -> (Contents, u64) {
        let samples = thread.samples.iter().map(|sample| self.stack(sample.stack)).collect();
        let weights =
            thread.samples.iter().map(|it| self.period() * u64::from(it.weight)).collect();
        (Contents::Sampled { samples, weights }, self.period() * thread.weight())
    }

    fn stack(&mut self, id: StackId) -> Vec<usize> {
        let (profile, ids) = (self.profile, self.profile.stack(id).frames.iter());
        let shown = ids.filter(|&&id| profile.frame(id).role != Role::Hidden).map(|&id| {
            *self.known.entry(id).or_insert_with(|| {
                let frame = profile.frame(id);
                self.frames
                    .insert_full(SharedFrame {
                        name: self.names.frame(frame),
                        file: frame.file.as_deref(),
                    })
                    .0
            })
        });
        shown.collect()
    }

    /// What one sample stands for, in the track's unit.
    fn period(&self) -> u64 {
        if self.profile.mode.is_memory() { 1 } else { self.profile.period().as_nanos() as u64 }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::Value;

    use super::*;
    use crate::profile::golden;

    #[test]
    fn events_nest_and_each_stack_lasts_for_its_samples() {
        let (profile, mut json) = (golden::profile("shop"), Vec::new());
        write(&profile, &Names::of(&[&profile], false), "shop", &mut json).unwrap();
        let file: Value = serde_json::from_slice(&json).unwrap();
        let tracks = file["profiles"].as_array().unwrap();
        assert_eq!(tracks.len(), 4);
        assert!(tracks.iter().any(|track| track["name"] == "api (pid 10): api (tid 10)"));

        let mut nanoseconds = BTreeMap::<String, u64>::new();
        for track in tracks {
            let (mut open, mut last) = (Vec::new(), 0);
            for event in track["events"].as_array().unwrap() {
                let [at, frame] = ["at", "frame"].map(|field| event[field].as_u64().unwrap());
                let name = file["shared"]["frames"][frame as usize]["name"].as_str().unwrap();
                *nanoseconds.entry(open.join(";")).or_default() += at - last;
                last = at;
                match event["type"] == "O" {
                    true => open.push(name),
                    false => assert_eq!(open.pop(), Some(name)),
                }
            }
            assert!(open.is_empty());
        }
        nanoseconds.remove("");
        let period = profile.period().as_nanos() as u64;
        assert_eq!(nanoseconds.values().sum::<u64>(), 100 * period);
        assert_eq!(nanoseconds["api;main;walk;walk;add"], 30 * period);
        assert_eq!(nanoseconds["worker;total (cart.py:7)"], 9 * period);
    }
}
