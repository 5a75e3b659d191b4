//! Compares simulated recordings, whose true changes are known.

use std::fmt::Write;
use std::time::Duration;

use fastrand::Rng;

use super::*;
use crate::profile::{Frame, Labels, Marker, Role, SampleKey, Stack, State, Verdict};

const RUNS: usize = 400;

/// `stacks` are folded stacks, parted by `|`.
fn profile(stacks: &str, frequency_hz: u32, seconds: f64) -> Profile {
    let mut profile = Profile::default();
    for (stack, samples) in stacks.split('|').filter_map(|line| line.split_once(' ')) {
        let frame = |name| match Marker::of_text(name) {
            Some(marker) => marker.into(),
            None => Frame::new(
                if name == "app" { Role::Process } else { Role::Native },
                name.replace("[rare_", "[rare "),
            ),
        };
        let frames = Vec::from_iter(stack.split(';').map(|name| profile.intern(frame(name))));
        let verdict = if stack.contains('[') { Verdict::Truncated } else { Verdict::Complete };
        let stack = profile.intern_stack(Stack { verdict, frames: &frames });
        let labels = profile.intern_labels(&Labels::new());
        let key = SampleKey { stack, labels, pid: None, state: State::Running };
        profile.add(key, samples.parse().unwrap());
    }
    (profile.frequency_hz, profile.duration) = (frequency_hz, Duration::from_secs_f64(seconds));
    profile
}

fn compare(before: &Profile, after: &Profile, basis: Basis) -> Comparison {
    Comparison::new([before, after], basis, &Names::default()).unwrap()
}

/// `FUNCTION:FINDING` for each function that has one at a limit of 10%, in the order of the names.
fn findings(comparison: &Comparison) -> String {
    let describe =
        |it: &Change| Some(format!("{}:{:?}", it.function, comparison.finding(it, 10.0)?));
    let mut found = Vec::from_iter(comparison.changes.iter().filter_map(describe));
    found.sort();
    found.join(" ")
}

fn findings_of(before: &str, after: &str) -> String {
    findings(&compare(&profile(before, 999, 5.0), &profile(after, 999, 5.0), Basis::Time))
}

/// A Poisson count, which varies as much as a timer's samples can.
fn draw(random: &mut Rng, mean: f64) -> usize {
    let mut time = 0.0;
    let is_in_time = |_: &usize| {
        time -= (1.0 - random.f64()).ln();
        time < mean
    };
    (0..).take_while(is_in_time).count()
}

/// `hot` takes a third of the time, multiplied by `growth`. Sixty others share the rest.
fn recording(random: &mut Rng, frequency_hz: u32, seconds: f64, growth: f64) -> Profile {
    let third = f64::from(frequency_hz) * seconds / 3.0;
    let mut stacks = format!("app;main;hot {}", draw(random, third * growth));
    for other in 0..60 {
        write!(stacks, "|app;main;other{other} {}", draw(random, third / 30.0)).unwrap();
    }
    profile(&stacks, frequency_hz, seconds)
}

fn count_runs(mut holds: impl FnMut(&mut Rng) -> bool) -> usize {
    let mut random = Rng::with_seed(29);
    (0..RUNS).filter(|_| holds(&mut random)).count()
}

#[test]
fn a_fifth_more_in_a_third_of_five_seconds_is_caught_and_no_change_passes() {
    let failures = |growth, finding: &str| {
        count_runs(|random| {
            let [before, after] = [1.0, growth].map(|it| recording(random, 999, 5.0, it));
            findings(&compare(&before, &after, Basis::Time)).contains(finding)
        })
    };
    assert!(failures(1.2, "hot:Regression") >= RUNS * 19 / 20);
    assert!(failures(1.0, "Regression") <= RUNS / 20);
}

#[test]
fn other_frequencies_and_durations_raise_no_more_false_alarms() {
    for (basis, frequency_hz, seconds) in
        [(Basis::Time, 99, 5.0), (Basis::Cores, 499, 1.0), (Basis::Share, 19, 30.0)]
    {
        let alarms = count_runs(|random| {
            let before = recording(random, frequency_hz, seconds, 1.0);
            let comparison = compare(&before, &recording(random, 999, 5.0, 1.0), basis);
            comparison.changes.iter().any(|change| change.is_significant)
        });
        assert!(alarms <= RUNS * 3 / 40, "{basis:?}: {alarms}");
    }
}

#[test]
fn more_work_in_one_function_leaves_the_others_as_they_were() {
    let before = profile("app;hot 1000|app;cold 2000", 100, 30.0);
    let after = profile("app;hot 12000|app;cold 20000", 1000, 32.0);
    let growth = |basis| {
        let changes = compare(&before, &after, basis).changes;
        let of = |name| changes.iter().find(|it| it.function == name).unwrap();
        ["hot", "cold"]
            .map(|it| (growth_percent(of(it).total).unwrap().round(), of(it).is_significant))
    };
    assert_eq!(growth(Basis::Time), [(20.0, true), (0.0, false)]);
    assert_eq!(growth(Basis::Share)[1], (-6.0, true));
}

#[test]
fn the_samples_that_are_asked_for_are_enough() {
    let short = compare(
        &profile("app;hot 100|app;cold 200", 99, 3.0),
        &profile("app;hot 120|app;cold 200", 99, 3.2),
        Basis::Time,
    );
    assert_eq!(findings(&short), "hot:TooFewSamples");
    assert!(short.least_function_samples(10.0).unwrap() > 300);
    let factor = short.samples_needed(&short.changes[0]) as f64 / 320.0;
    let found = count_runs(|random| {
        short.stands_out([100.0, 120.0].map(|count| draw(random, count * factor) as f64))
    });
    assert!((RUNS * 8 / 10..RUNS * 97 / 100).contains(&found), "{found}");
}

#[test]
fn a_new_function_fails_unless_it_replaces_another() {
    let before = "app;main;old;leaf 1500|app;main;rest 30000";
    assert_eq!(findings_of(before, &before.replace("old", "new")), "new:Replacement");
    let slower = "app;main;new;leaf 1500|app;main;new 500|app;main;rest 30000";
    assert_eq!(findings_of(before, slower), "new:Regression");
    assert_eq!(findings_of(before, &format!("{before}|app;main;new 400")), "new:Regression");
    assert_eq!(findings_of(before, &format!("{before}|app;main;tiny 100")), "");
    assert_eq!(findings_of(before, "app;main;rest 30000"), "");
}

#[test]
fn stacks_that_have_become_whole_are_no_regression_and_hide_none_in_a_leaf() {
    let before = "app;main;work 1000|app;[truncated];zip 2000|app;main;leaf 1000";
    let whole = "app;main;work 1000|app;main;work;zip 2000|app;main;leaf 1000";
    assert_eq!(findings_of(before, whole), "main:BrokenStacks work:BrokenStacks");
    assert!(findings_of(before, &whole.replace("leaf 10", "leaf 13")).contains("leaf:Regression"));
    // Stacks that are broken alike in both profiles explain nothing.
    let slower = format!("{before}|app;main;work;leaf 400");
    assert!(findings_of(before, &slower).contains("work:Regression"));
}

#[test]
fn lost_samples_are_no_regression() {
    let mut before = profile("app;work 2000", 999, 5.0);
    before.lost = 1000;
    let comparison = compare(&before, &profile("app;work 3000", 999, 5.0), Basis::Time);
    assert_eq!(findings(&comparison), "work:BrokenStacks");
}

#[test]
fn commands_are_compared_by_the_time_of_one_run() {
    let mut run = profile("app;work 1000", 1000, 1.0);
    assert_eq!(Basis::usual([&run, &run]), Basis::Cores);
    run.command_runs = 1;
    let mut sum = Profile::default();
    sum.frequency_hz = 1000;
    (0..3).for_each(|_| sum.add_profile(&run));
    assert_eq!(Basis::usual([&run, &sum]), Basis::Time);
    assert!(growth_percent(compare(&run, &sum, Basis::Time).whole()).unwrap().abs() < 1e-9);

    sum.add_profile(&profile("app;work 1", 1000, 1.0));
    assert_eq!(Basis::usual([&run, &sum]), Basis::Cores);
    assert_eq!(Basis::usual([&run, &profile("app;work 1", 0, 0.0)]), Basis::Share);
}

#[test]
fn merged_stacks_explain_a_change_even_where_both_profiles_are_broken() {
    let whole =
        "app;[truncated];parse;copy 2000|app;[truncated];alloc 2000|app;[truncated];work 1000";
    let merged = "app;[truncated];[rare_stacks];copy 2000|app;[truncated];[rare_functions] 2000|app;[truncated];work 1000";
    assert_eq!(
        [findings_of(merged, whole), findings_of(whole, merged)]
            .map(|it| it.contains("Regression")),
        [false; 2]
    );
    let slower = merged.replace("work 1000", "work 4000");
    assert!(findings_of(merged, &slower).contains("work:Regression"));
}
