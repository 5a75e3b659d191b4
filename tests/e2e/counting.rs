//! Every sample is counted, and has its own stack.

use std::collections::{BTreeSet, HashMap};

use fp_profile_tests::{Outcome, Running, Scratch, Steal, is_full_run, needs};
use rustix::process::Signal;

/// `wide.c` has 4^23 paths, so two samples share one only by falling in the same few microseconds.
#[track_caller]
fn assert_no_stack_repeats(outcome: &Outcome) {
    let mut counts = HashMap::<_, u64>::new();
    for stack in outcome.stacks.iter().filter(|stack| stack.user().ends_with(";spin")) {
        *counts.entry(stack.user()).or_default() += stack.samples;
    }
    assert!(counts.len() as u64 > outcome.samples() / 2, "{outcome}");
    assert!(
        counts.keys().all(|stack| stack.split_once(";main;").unwrap().1.split(';').count() == 25)
    );
    // A CPU's two timers fall together in 0.7% of their ticks, and one that was held up can fire twice in a row.
    let repeats = counts.values().filter(|&&samples| samples > 1).count();
    let miss = repeats as f64 - (counts.len() / 90) as f64;
    outcome.assert_no_miss(miss, &format!("{repeats} of {} stacks repeat", counts.len()));
}

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn thousands_of_distinct_stacks_are_all_kept() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("wide");
    let (seconds, steal) = (if is_full_run() { 10.0 } else { 4.0 }, Steal::from_now());
    let outcome = scratch.record(&format!("-F 999 -- ./wide {seconds}"));
    assert_eq!(outcome.summary["lost"], 0);
    steal.assert_cpu_time(outcome.samples() as f64 / 999.0, seconds, 0.03);
    assert_no_stack_repeats(&outcome);
}

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn a_collision_costs_no_sample_and_no_stack() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("wide");
    let steal = Steal::from_now();
    let outcome = scratch.record("-F 999 --stack-slots 2 -- ./wide 3");
    assert!(outcome.summary["stack_collisions"].as_u64().unwrap() > outcome.samples() * 9 / 10);
    assert_eq!(outcome.summary["lost"], 0);
    steal.assert_cpu_time(outcome.samples() as f64 / 999.0, 3.0, 0.03);
    assert_no_stack_repeats(&outcome);
    outcome.assert_verdict("complete", 99);
}

#[test]
fn what_a_stalled_agent_drops_is_counted() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("wide");
    let workload = Running::start(scratch.command("./wide").arg("60"));
    workload.pause();
    let (before, steal) = (workload.cpu_seconds(), Steal::from_now());
    let profiler =
        scratch.start_recording(&format!("-F 999 --ring-bytes 65536 -p {}", workload.pid()));
    profiler.process.pause();
    workload.signal(Signal::CONT);
    workload.let_run(if is_full_run() { 10.0 } else { 2.0 });
    profiler.process.signal(Signal::CONT);
    workload.let_run(1.0);
    workload.pause();
    let outcome = profiler.interrupt();
    let lost = outcome.summary["lost"].as_u64().unwrap();
    assert!(lost > 1000 && outcome.stderr.contains("samples were lost"), "{outcome}");
    let reasons = outcome.stderr.matches("dropped a sample, as the ring buffer is full").count();
    assert!((1..=2).contains(&reasons), "{outcome}");
    let counted = (outcome.samples() + lost) as f64 / 999.0;
    steal.assert_cpu_time(counted, workload.cpu_seconds() - before, 0.03);
}

#[test]
fn only_the_given_pids_and_their_new_children_are_sampled() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("shapes");
    scratch.sh("for name in first bystander child; do cp shapes $name; done; mkfifo go");
    let first = Running::start(scratch.command("./first").args(["spin", "60"]));
    let _bystander = Running::start(scratch.command("./bystander").args(["spin", "60"]));
    let mut parent = Running::start(
        scratch.command("sh").args(["-c", "read word < go; ./child spin 0.5; true"]),
    );
    let profiler = scratch.start_recording(&format!("-p {},{}", first.pid(), parent.pid()));
    scratch.sh("echo > go");
    parent.0.wait().unwrap();
    first.let_run(0.3);
    let outcome = profiler.interrupt();
    for name in ["first;", "child;"] {
        assert!(
            outcome.count(|stack| stack.starts_with(name) && stack.ends_with("run;spin")) > 10,
            "{outcome}"
        );
    }
    outcome.assert_none(|stack| {
        !["first;", "child;", "sh;"].iter().any(|name| stack.starts_with(name))
    });
}

#[test]
fn each_sample_has_its_time_and_its_thread() {
    needs!(root, "gcc", "unshare");
    let scratch = Scratch::default();
    scratch.build("shapes");
    // In a PID namespace, the ids are read from the kernel's structures.
    for under in ["", "unshare --pid --fork --mount-proc"] {
        let options = "-F 499 --no-kernel --sample-log log -- ./shapes thread 0.5";
        let outcome = scratch.run(&format!("UNDER='{under}'; profile {options}")).succeeded();
        let log = scratch.read("log");
        let samples = Vec::from_iter(log.lines().map(|line| Vec::from_iter(line.splitn(6, ' '))));
        let number = |fields: &[&str], index: usize| fields[index].parse::<u64>().unwrap();
        assert_eq!(samples.iter().map(|it| number(it, 4)).sum::<u64>(), outcome.samples());
        assert!(samples.is_sorted_by_key(|sample| number(sample, 0)));

        let pid = outcome.summary["command"]["pid"].as_u64().unwrap();
        let worker = Vec::from_iter(samples.iter().filter(|it| it[5].ends_with(";worker;spin")));
        assert_eq!(worker.len() as u64, outcome.count(|stack| stack.ends_with(";worker;spin")));
        assert!(worker.iter().all(|it| number(it, 1) == pid && it[3] == "running"));
        // It starts one thread after another, each for a few samples.
        let threads = Vec::from_iter(worker.chunk_by(|one, other| one[2] == other[2]));
        let tids = BTreeSet::from_iter(threads.iter().map(|samples| number(samples[0], 2)));
        assert!(tids.len() == threads.len() && tids.len() >= 3 && !tids.contains(&pid), "{log}");
        assert!(under.is_empty() || tids.iter().all(|&tid| tid < 200), "{tids:?}");
        let seconds = (number(worker[worker.len() - 1], 0) - number(worker[0], 0)) as f64 / 1e9;
        assert!((0.45..outcome.summary["duration_s"].as_f64().unwrap()).contains(&seconds));
    }
}

#[test]
fn work_that_repeats_in_step_with_the_frequency_gets_its_share() {
    needs!(root, "gcc", "taskset");
    let scratch = Scratch::default();
    scratch.build("in_step");
    // On one CPU it meets the same timers throughout.
    // Above 1 kHz a lone timer drifts, and need not go round a whole number of times.
    for (hertz, seconds, least_percent) in [(199, 1.0, 40), (2000, 2.6, 35)] {
        let outcome =
            scratch.record(&format!("-F {hertz} -- taskset 1 ./in_step {seconds} {hertz}"));
        for function in [";early", ";late"] {
            outcome.assert_share(least_percent, |stack| stack.contains(function));
        }
    }
}
