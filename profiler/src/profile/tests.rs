//! The sums and the log agree, whatever is done to a profile.

use foldhash::HashMap;

use super::log::MAX_LOGGED_SAMPLES;
use super::*;
use crate::sys::clock::Time;

/// `stack` is folded. The sample's tid is its time.
fn sample(profile: &mut Profile, time: u32, stack: &str) -> Sample {
    let frames = stack.split(';').map(|name| profile.intern(Frame::new(Role::Native, name)));
    let frames = Vec::from_iter(frames);
    Sample {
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
    assert!(profile.merge_rare_stacks_past(100));
    assert_eq!(sums(&profile), ["app;main;hot;leaf 500", "app;main;[rare stacks];leaf 1000"]);
    assert_eq!(
        log(&profile)[499..=500],
        ["499 app;main;hot;leaf", "500 app;main;[rare stacks];leaf"]
    );
}

#[test]
fn a_depth_limit_keeps_the_process_and_the_leaf() {
    let mut profile = profile_of([(1, "app;a;b;c;d"), (2, "app;a;b;c")]);
    profile.limit_depth(4);
    assert_eq!(sums(&profile), ["app;[too deep];c;d 1", "app;a;b;c 1"]);
    assert_eq!(profile.samples_with(Verdict::TooDeep), 1);
}
