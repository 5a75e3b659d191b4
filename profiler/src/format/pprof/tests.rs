//! pprof keeps all of a profile, reads other tools' files, and refuses broken ones.

use prost::Message;

use super::{Consumer, encode, is_pprof, proto, read};
use crate::profile::{Note, Profile, Verdict, golden};

fn encoded(profile: &Profile) -> Vec<u8> {
    encode(profile, profile.entries(), Consumer::Any)
}

/// Everything about each entry.
fn entries(profile: &Profile) -> Vec<String> {
    let frame = |&id| profile.frame(id);
    let lines = profile.entries().map(|it| {
        let frames = Vec::from_iter(it.stack.frames.iter().map(frame));
        format!("{:?}", (frames, it.stack.verdict, it.labels, it.pid, it.state, it.samples))
    });
    lines.collect()
}

/// A file with no field of ours, and one sample of 3 in `work` with those labels.
fn of_another_tool(labels: &[(&str, &str, i64)]) -> proto::Profile {
    let mut strings = vec!["", "samples", "count", "work"];
    let labels = Vec::from_iter(labels.iter().map(|&(key, text, number)| {
        strings.extend([key, text]);
        let last = strings.len() as i64 - 1;
        proto::Label { key: last - 1, text: if text.is_empty() { 0 } else { last }, number }
    }));
    let lines = vec![proto::Line { function_id: 1, number: 0 }];
    proto::Profile {
        sample_types: vec![proto::ValueType { kind: 1, unit: 2 }],
        samples: vec![proto::Sample {
            location_ids: vec![1],
            values: vec![3],
            labels,
            hidden_location_ids: Vec::new(),
        }],
        locations: vec![proto::Location { id: 1, lines, ..Default::default() }],
        functions: vec![proto::Function { id: 1, name: 3, ..Default::default() }],
        strings: strings.into_iter().map(Vec::from).collect(),
        ..Default::default()
    }
}

#[test]
fn a_profile_comes_back_as_it_was() {
    for (name, mut profile) in golden::profiles() {
        profile.lost = 7;
        profile.count_note(Note::SamplesLost, 7);
        let again = read(&encoded(&profile)).unwrap().profile;
        assert_eq!(entries(&again), entries(&profile), "{name}");
        let facts =
            |it: Profile| (it.mode, it.frequency_hz, it.started, it.duration, it.lost, it.notes);
        assert_eq!(facts(again), facts(profile), "{name}");
    }
}

#[test]
fn a_file_that_is_cut_off_is_refused_or_has_every_sample() {
    let bytes = encoded(&golden::profile("shop"));
    assert!(is_pprof(&bytes));
    let readable = (0..bytes.len()).filter_map(|length| read(&bytes[..length]).ok());
    let totals = Vec::from_iter(readable.map(|input| input.profile.samples()));
    // Protobuf has no end mark, so a cut between two of the last fields leaves a valid message.
    assert!(!totals.is_empty() && totals.iter().all(|&total| total == 100), "{totals:?}");
}

#[test]
fn another_tools_labels_are_kept_as_text() {
    let file = of_another_tool(&[
        ("comm", "app", 0),
        ("pid", "", 42),
        ("tenant", "a\x1b[2J", 0),
        ("tenant", "second", 0),
        ("bytes", "", 512),
        ("state", "ohio", 0),
        ("verdict", "complete", 0),
    ]);
    let profile = read(&file.encode_to_vec()).unwrap().profile;
    for profile in [&profile, &read(&encoded(&profile)).unwrap().profile] {
        let entry = profile.entries().next().unwrap();
        let labels =
            Vec::from_iter(entry.labels.iter().map(|it| format!("{}={}", it.key, it.value)));
        assert_eq!(labels, ["bytes=512", "state=ohio", "tenant=a\u{fffd}[2J", "verdict=complete"]);
        assert_eq!((profile.process_name(entry.stack), entry.pid), ("app", Some(42)));
        assert_eq!((entry.stack.verdict, entry.samples), (Verdict::Unverified, 3));
    }
}

#[test]
fn what_cannot_be_a_cpu_profile_is_refused() {
    let error = |change: fn(&mut proto::Profile)| {
        let mut file = of_another_tool(&[]);
        change(&mut file);
        read(&file.encode_to_vec()).err().unwrap().to_string()
    };
    assert!(error(|file| file.locations.clear()).contains("an entry that it lacks"));
    assert!(error(|file| file.functions.clear()).contains("an entry that it lacks"));
    assert!(error(|file| file.samples[0].values = vec![-1]).contains("negative counts"));
    assert!(error(|file| file.strings[2] = "bytes".into()).contains("give a CPU, wall-clock"));
}
