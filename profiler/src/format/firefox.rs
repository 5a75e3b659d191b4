//! Firefox Profiler's own format, with a track for each thread.

use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use foldhash::HashMap;
use fxprof_processed_profile::{
    self as firefox, CategoryColor, CpuDelta, FrameFlags, FrameInfo, Timestamp,
};

use super::style::{Style, legend};
use crate::profile::{Frame, Profile, Role, Sample, State};
use crate::query::{Names, threads};

/// The profile needs a log.
pub fn write(profile: &Profile, names: &Names<'_>, title: &str, out: impl Write) -> io::Result<()> {
    let (started, period) = (profile.started.unwrap_or(UNIX_EPOCH), profile.period());
    let is_memory = profile.mode.is_memory();
    let interval = if is_memory { Duration::from_millis(1) } else { period }.into();
    let mut file = firefox::Profile::new(title, started.into(), interval);
    file.set_symbolicated(true);
    let categories = HashMap::from_iter(
        legend().map(|(style, name)| (style, file.add_category(name, color(style)))),
    );
    let (mut processes, mut frames) = (HashMap::default(), HashMap::default());
    for thread in threads::all(profile) {
        let process = *processes
            .entry(thread.pid)
            .or_insert_with(|| file.add_process(thread.process, thread.pid, at(Duration::ZERO)));
        let track =
            file.add_thread(process, thread.tid, at(Duration::ZERO), thread.tid == thread.pid);
        file.set_thread_name(track, thread.name);
        if is_memory {
            file.set_thread_samples_weight_type(track, firefox::WeightType::Bytes);
        }
        let mut stacks = HashMap::default();
        for sample in &thread.samples {
            let stack = *stacks.entry(sample.stack).or_insert_with(|| {
                let ids = profile
                    .stack(sample.stack)
                    .frames
                    .iter()
                    .filter(|&&id| is_shown(profile.frame(id)));
                let shown = Vec::from_iter(ids.map(|&id| {
                    let frame = profile.frame(id);
                    let label = *frames
                        .entry(id)
                        .or_insert_with(|| file.intern_string(&names.frame(frame)));
                    // Firefox Profiler can show "JavaScript" frames alone, which here takes in every language.
                    let flags = if frame.language.is_some() {
                        FrameFlags::IS_JS
                    } else {
                        FrameFlags::empty()
                    };
                    let category = categories
                        .get(&Style::of(frame))
                        .copied()
                        .unwrap_or(firefox::CategoryHandle::OTHER);
                    FrameInfo {
                        frame: firefox::Frame::Label(label),
                        category_pair: category.into(),
                        flags,
                    }
                }));
                file.intern_stack_frames(track, shown.into_iter())
            });
            for (time, weight) in ticks(profile, sample) {
                let cpu = if sample.state == State::Running { period } else { Duration::ZERO };
                file.add_sample(
                    track,
                    at(time),
                    stack,
                    CpuDelta::from(cpu),
                    weight.try_into().unwrap_or(i32::MAX),
                );
            }
        }
    }
    Ok(serde_json::to_writer(out, &file)?)
}

/// A track names its process and its thread, so their frames are left out.
fn is_shown(frame: &Frame) -> bool {
    !matches!(frame.role, Role::Process | Role::Thread | Role::Hidden)
}

/// Firefox's samples have no length, so a long wait is spread over its time in a few, each with a
/// weight.
fn ticks(profile: &Profile, sample: &Sample) -> impl Iterator<Item = (Duration, u32)> {
    const MAX_PARTS: u32 = 32;
    let (end, period, weight) = (profile.offset_of(sample), profile.period(), sample.weight);
    // The weight of tasks also counts how many there are.
    let is_task = profile.task_root(profile.stack(sample.stack)).is_some();
    let parts = if is_task || profile.mode.is_memory() { 1 } else { weight.min(MAX_PARTS) };
    let up_to = move |part: u32| (u64::from(weight) * u64::from(part) / u64::from(parts)) as u32;
    (1..=parts).map(move |part| {
        (end.saturating_sub(period * (weight - up_to(part))), up_to(part) - up_to(part - 1))
    })
}

fn at(offset: Duration) -> Timestamp {
    Timestamp::from_nanos_since_reference(offset.as_nanos() as u64)
}

fn color(style: Style) -> CategoryColor {
    match style {
        Style::Native => CategoryColor::Orange,
        Style::Inlined => CategoryColor::Yellow,
        Style::Jit => CategoryColor::Green,
        Style::Language(_) => CategoryColor::Purple,
        Style::Kernel => CategoryColor::Blue,
        Style::Waiting => CategoryColor::LightBlue,
        Style::Process | Style::Marker => CategoryColor::Gray,
        Style::Culprit => CategoryColor::Red,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::profile::golden;

    fn list(value: &Value) -> impl Iterator<Item = &Value> {
        value.as_array().unwrap().iter()
    }

    #[test]
    fn each_thread_has_its_samples_and_languages_are_flagged() {
        let (profile, mut json) = (golden::profile("shop"), Vec::new());
        write(&profile, &Names::of(&[&profile], false), "shop", &mut json).unwrap();
        let file: Value = serde_json::from_slice(&json).unwrap();
        assert_eq!(file["meta"]["interval"], 10.0);
        let weight = |thread: &Value| -> u64 {
            list(&thread["samples"]["weight"]).map(|it| it.as_u64().unwrap()).sum()
        };
        assert_eq!(Vec::from_iter(list(&file["threads"]).map(weight)), [40, 25, 29, 6]);

        let flags = |thread: &Value| {
            let name = |index: &Value| &thread["stringArray"][index.as_u64().unwrap() as usize];
            let functions =
                list(&thread["funcTable"]["name"]).zip(list(&thread["funcTable"]["isJS"]));
            Vec::from_iter(functions.map(|(index, flag)| format!("{} {flag}", name(index))))
        };
        assert_eq!(
            flags(&file["threads"][2]),
            [
                r#""total (cart.py:7)" true"#,
                r#""get (requests/api.py)" true"#,
                r#""[waiting: network]" false"#
            ]
        );
    }

    #[test]
    fn a_long_wait_is_spread_over_its_time_and_keeps_its_weight() {
        let profile = golden::profile("imported");
        let sample = profile.logged_samples().next().unwrap();
        let (times, weights): (Vec<_>, Vec<_>) = ticks(&profile, &sample).unzip();
        assert_eq!((weights.len(), weights.iter().sum::<u32>()), (32, 1999));
        assert!(times.is_sorted() && times[0] < Duration::from_secs(1));
        assert_eq!(times.last(), Some(&profile.offset_of(&sample)));
    }
}
