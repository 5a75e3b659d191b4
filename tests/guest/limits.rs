//! Limits that a host may have lowered.

use crate::checks::{Checks, FEWEST_SAMPLES};
use crate::machine::{Machine, QUICK, WHILE, is_linux_5_10, until_accepted};

const LOW_MEMLOCK: &str = "prlimit --pid $$ --memlock=65536";
const CANNOT_RAISE: &str = "setpriv --bounding-set=-sys_resource,-ipc_lock";

#[test]
fn a_lowered_stack_depth_cuts_deep_stacks_and_says_so() {
    let machine = Machine::enter();
    machine.set("perf_event_max_stack", 16);
    let outcome = machine.record(&format!("{QUICK} -- /workloads/keeps/shapes deep {WHILE}"));
    let callers = format!("shapes;[too deep]{}", ";recurse".repeat(15));
    // On 5.10 a sample that lands in an interrupt has no user registers.
    let has_gap =
        |stack: &str| is_linux_5_10() && stack == format!("{callers};[caller missing];spin");
    // In a prologue or an epilogue the leaf's caller is restored, and comes on top of the 16 frames.
    let is_expected = |stack: &str| {
        [";spin", ";recurse;spin"].iter().any(|end| stack == format!("{callers}{end}"))
    };
    outcome.assert_none(|stack| stack.ends_with(";spin") && !is_expected(stack) && !has_gap(stack));
    let samples = outcome.count(is_expected);
    assert!(samples >= FEWEST_SAMPLES, "{outcome}");
    assert!(outcome.summary["verdicts"]["too_deep"].as_u64().unwrap() >= samples, "{outcome}");
    let problem = machine.doctor_under("").problem("warn", "stack depth");
    assert!(problem.cause.contains("perf_event_max_stack is 16"), "{problem:?}");
    machine.sh(&until_accepted(&problem.command()));
    assert!(machine.doctor_under("").stdout.contains("ok    stack depth: 127 frames"));
}

#[test]
fn root_raises_a_low_memlock_limit_for_itself_alone() {
    let machine = Machine::enter();
    let command = format!("sh -c 'ulimit -l; exec /workloads/alpha {WHILE}'");
    let outcome = machine.run(&format!("{LOW_MEMLOCK}; profile {QUICK} -- {command}")).succeeded();
    outcome.assert_shows("alpha");
    assert_eq!(outcome.stdout, "64\n");
}

#[test]
fn a_memlock_limit_that_cannot_be_raised_is_harmless_or_explained() {
    let machine = Machine::enter();
    let record = |fix: &str| {
        let profile = format!("profile {QUICK} -- /workloads/alpha {WHILE}");
        machine.run(&format!("{LOW_MEMLOCK}; {fix}; UNDER='{CANNOT_RAISE}'; {profile}"))
    };
    if !is_linux_5_10() {
        return record(":").succeeded().assert_shows("alpha");
    }
    let doctor = machine.doctor_under(&format!("{LOW_MEMLOCK}; {CANNOT_RAISE}"));
    let problem = doctor.problem("FAIL", "eBPF program");
    assert!(problem.cause.contains("locked memory, 64 KiB"), "{problem:?}");
    problem.assert_stopped(record(":"));
    record(&problem.command()).succeeded().assert_shows("alpha");
}

#[test]
fn throttled_sampling_is_reported() {
    let machine = Machine::enter();
    let alpha = machine.spin("alpha");
    let profiler = machine.start_recording(&format!("-F 999 --no-kernel --pid {}", alpha.pid()));
    // The kernel lowers this by itself when sampling takes too long. It allows one sample a tick.
    machine.set("perf_event_max_sample_rate", 100);
    alpha.let_run(1.0);
    let outcome = profiler.interrupt();
    outcome.assert_notes_once("the kernel throttled sampling");
    assert!(outcome.count(|stack| stack.ends_with(";main;in_alpha")) >= FEWEST_SAMPLES);
    let fix = "sysctl kernel.perf_event_max_sample_rate=999";
    machine.run("profile -F 999 --all").failed(1, &["at most 100 Hz", fix]);
}
