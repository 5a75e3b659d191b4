//! `--all`

use crate::checks::Checks;
use crate::machine::{Machine, QUICK, WHILE};

#[test]
fn early_and_late_processes_are_there_and_idle_time_is_not() {
    let machine = Machine::enter();
    let early = machine.spin("alpha");
    let profiler = machine.start_recording(&format!("{QUICK} --all"));
    // Meanwhile the other CPU is idle.
    early.let_run(WHILE);
    drop(early);
    machine.sh(&format!("/workloads/beta {WHILE}"));
    let outcome = profiler.interrupt();
    outcome.assert_shows("alpha");
    outcome.assert_shows("beta");
    outcome.assert_none(|stack| stack.starts_with("swapper"));
}

#[test]
fn kernel_threads_are_complete() {
    let machine = Machine::enter();
    // Each write has a kernel worker run on every CPU.
    let writer = machine.start("while :; do echo 1; done >/proc/sys/vm/stat_refresh");
    let profiler = machine.start_recording("-F 499 --all");
    writer.let_run(1.0);
    drop(writer);
    let outcome = profiler.interrupt();
    let workers = outcome.count(|stack| stack.starts_with("kworker/"));
    assert!(workers >= 3 && outcome.in_kernel(|name| name == "worker_thread") >= 3, "{outcome}");
    // With the kernel's frames left out, nothing follows the name: no marker, and no user frame.
    outcome.assert_none(|stack| stack.starts_with("kworker/") && stack.contains(';'));
    assert!(outcome.summary["verdicts"]["complete"].as_u64().unwrap() >= workers, "{outcome}");
    assert_eq!(outcome.in_kernel(|name| name == "do_idle"), 0, "{outcome}");
}
