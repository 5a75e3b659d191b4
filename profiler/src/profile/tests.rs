//! The sums and the log agree, whatever is done to a profile.

use foldhash::HashMap;

use super::label_sets::{MAX_KEYS, MAX_VALUES, OTHER};
use super::log::MAX_LOGGED_SAMPLES;
use super::*;
use crate::address::ElfAddress;
use crate::sys::clock::Time;

/// `stack` is folded. The sample's tid is its time.
fn sample(profile: &mut Profile, time: u32, stack: &str) -> Sample {
    let frames = stack.split(';').map(|name| profile.intern(Frame::new(Role::Native, name)));
    let frames = Vec::from_iter(frames);
    Sample {
        waker: 0,
        time: Time(time.into()),
        pid: 7,
        tid: time,
        state: State::Running,
        weight: 1,
        stack: profile.intern_stack(Stack { verdict: Verdict::Complete, frames: &frames }),
        labels: profile.intern_labels(&Labels::new()),
    }
}

fn profile_of(samples: impl IntoIterator<Item = (u32, impl AsRef<str>)>) -> Profile {
    let mut profile = Profile::with_log();
    for (time, stack) in samples {
        let sample = sample(&mut profile, time, stack.as_ref());
        profile.record(sample);
    }
    profile
}

fn folded(profile: &Profile, stack: Stack<'_>) -> String {
    Vec::from_iter(stack.frames.iter().map(|&id| &*profile.frame(id).name)).join(";")
}

fn sums(profile: &Profile) -> Vec<String> {
    profile.entries().map(|it| format!("{} {}", folded(profile, it.stack), it.samples)).collect()
}

fn log(profile: &Profile) -> Vec<String> {
    let line = |it: Sample| format!("{} {}", it.tid, folded(profile, profile.stack(it.stack)));
    profile.logged_samples().map(line).collect()
}

fn thin(profile: &mut Profile, most: usize) -> bool {
    let limit = StackLimit { most, kept: most / 2, is_strict: false };
    profile.merge_rare_stacks(limit, |profile| profile.by_frame(|_| false))
}

#[test]
fn samples_are_summed_by_weight_and_logged_in_order_of_time() {
    let mut profile = profile_of([(1, "a;b"), (4, "a;c"), (3, "a;b")]);
    let heavy = Sample { weight: 5, ..sample(&mut profile, 2, "a;c") };
    profile.record(heavy);
    assert_eq!(sums(&profile), ["a;b 2", "a;c 6"]);
    assert_eq!(log(&profile), ["1 a;b", "2 a;c", "3 a;b", "4 a;c"]);
    assert_eq!(profile.logged_samples().nth(1), Some(heavy));
}

#[test]
fn there_is_no_log_unless_it_is_asked_for() {
    let mut profile = Profile::default();
    let sample = sample(&mut profile, 1, "a");
    profile.record(sample);
    assert_eq!((profile.samples(), profile.logged_samples().count()), (1, 0));
}

#[test]
fn a_full_log_counts_what_it_omits_and_the_sums_go_on() {
    let mut profile = Profile::with_log();
    let sample = sample(&mut profile, 1, "a");
    (0..MAX_LOGGED_SAMPLES + 3).for_each(|_| profile.record(sample));
    assert_eq!(profile.samples(), MAX_LOGGED_SAMPLES as u64 + 3);
    assert_eq!(profile.omitted_from_log(), 3);
}

#[test]
fn the_log_follows_a_selection_and_replaced_frames() {
    let mut profile = profile_of([(1, "a;x"), (2, "b"), (3, "a;y"), (4, "a;x")]);
    let [x, y] = ["x", "y"].map(|name| profile.intern(Frame::new(Role::Native, name)));
    profile.replace_frames(&HashMap::from_iter([(x, y)]));
    let selected = profile.select(View::ALL, |entry| profile.process_name(entry.stack) == "a");
    assert_eq!(sums(&selected), ["a;y 3"]);
    assert_eq!(log(&selected), ["1 a;y", "3 a;y", "4 a;y"]);
}

#[test]
fn totals_leaves_and_frequent_stacks_survive_the_merging_of_rare_ones() {
    let hot = (0..500).map(|time| (time, "app;main;hot;leaf".into()));
    let cold = (500..1500).map(|time| (time, format!("app;main;cold{time};leaf")));
    let mut profile = profile_of(hot.chain(cold));
    assert!(thin(&mut profile, 100));
    assert_eq!(sums(&profile), ["app;main;hot;leaf 500", "app;main;[rare stacks];leaf 1000"]);
    assert_eq!(
        log(&profile)[499..=500],
        ["499 app;main;hot;leaf", "500 app;main;[rare stacks];leaf"]
    );
}

#[test]
fn addresses_are_dropped_before_any_stack_is_merged() {
    let mut profile = Profile::default();
    let plain = sample(&mut profile, 1, "app;main;leaf");
    for address in 0..1000 {
        let mut frames = profile.stack(plain.stack).frames.to_vec();
        let leaf = profile.frame(frames[2]).clone();
        frames[2] = profile.intern(Frame { address: Some(ElfAddress(address)), ..leaf });
        let stack = profile.intern_stack(Stack { verdict: Verdict::Complete, frames: &frames });
        profile.record(Sample { stack, ..plain });
    }
    assert_eq!(profile.view(View::default()).entry_count(), 1);
    assert!(!thin(&mut profile, 100));
    assert_eq!(sums(&profile), ["app;main;leaf 1000"]);
}

#[test]
fn a_depth_limit_keeps_the_process_and_the_leaf() {
    let mut profile = profile_of([(1, "app;a;b;c;d"), (2, "app;a;b;c")]);
    profile.limit_depth(4);
    assert_eq!(sums(&profile), ["app;[too deep];c;d 1", "app;a;b;c 1"]);
    assert_eq!(profile.samples_with(Verdict::TooDeep), 1);
}

/// One sample of one stack for each label.
fn labelled(labels: impl IntoIterator<Item = (String, String)>) -> Profile {
    let mut profile = Profile::default();
    let sample = sample(&mut profile, 1, "app;work");
    for (key, value) in labels {
        let labels = profile.intern_labels(&Labels::from_iter([(key, value.into())]));
        profile.record(Sample { labels, ..sample });
    }
    profile
}

fn numbered(key: &str, numbers: std::ops::Range<usize>) -> Profile {
    labelled(numbers.map(|number| (key.into(), number.to_string())))
}

#[test]
fn values_past_the_limit_become_one_and_keep_their_samples() {
    let note = Note::TooManyLabelValues { key: "request".into(), limit: MAX_VALUES };
    let mut sum = numbered("request", 0..MAX_VALUES);
    assert!(!sum.notes.has(&note));
    sum.add_profile(&numbered("request", MAX_VALUES - 1..MAX_VALUES + 5));
    for profile in [&sum, &sum.view(View::ALL)] {
        assert_eq!(profile.samples(), MAX_VALUES as u64 + 6);
        let other = profile.entries().find(|it| it.labels.value("request") == Some(OTHER));
        assert_eq!((profile.entry_count(), other.unwrap().samples), (MAX_VALUES + 1, 5));
        assert!(profile.notes.has(&note));
    }
}

#[test]
fn keys_past_the_limit_are_dropped_but_never_our_own() {
    let keys = (0..MAX_KEYS + 3).map(|number| format!("key{number}")).chain([label::POD.into()]);
    let profile = labelled(keys.map(|key| (key, "x".into())));
    assert_eq!(profile.samples(), MAX_KEYS as u64 + 4);
    assert_eq!(profile.label_keys().count(), MAX_KEYS + 1);
    assert_eq!(profile.label_keys().last(), Some(label::POD));
    assert!(profile.notes.has(&Note::TooManyLabelKeys { limit: MAX_KEYS }));
    assert_eq!(numbered(label::POD, 0..MAX_VALUES + 5).entry_count(), MAX_VALUES + 5);
}

#[test]
fn another_tools_labels_do_not_keep_rare_stacks_from_merging() {
    let mut profile = numbered("request", 0..1000);
    assert!(thin(&mut profile, 100));
    assert_eq!(sums(&profile), ["app;work 1000"]);
}
