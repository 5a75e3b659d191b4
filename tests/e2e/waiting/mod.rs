//! `--wall` and `--off-cpu`.

mod files;
mod goroutines;
mod native;
mod python;
mod reasons;
mod servers;
mod tasks;
mod unread;
mod vfork;
mod wakers;

use std::process::Stdio;

use fp_profile_tests::{Outcome, Running, Scratch, wait_until};

/// The flags for each way to walk a wait's stack. The second is what kernels before 6.16 do.
const WALKS: [&str; 2] = ["", "--walk-at-start"];

/// Returns once the command has created `ready`.
fn start(scratch: &Scratch, command: &str) -> Running {
    scratch.sh("rm -f ready");
    let mut shell = scratch.command("bash");
    let process =
        Running::start(shell.args(["-c", &format!("exec {command}")]).stdin(Stdio::piped()));
    wait_until("the workload is ready", || scratch.path("ready").exists());
    process
}

/// Returns once all of the command's threads are blocked in a futex.
fn start_deadlocked(scratch: &Scratch, command: &str) -> Running {
    let process = start(scratch, command);
    let blocked = format!("grep -l futex /proc/{}/task/*/wchan | wc -l", process.pid());
    wait_until("both threads are blocked", || scratch.sh(&blocked).trim() == "2");
    process
}

/// `samples` are what that many threads give, within `tolerance` threads.
#[track_caller]
fn assert_threads(outcome: &Outcome, samples: u64, threads: f64, tolerance: f64) {
    let found = samples as f64 / outcome.periods();
    let miss = ((found - threads).abs() - tolerance) * outcome.periods();
    outcome.assert_no_miss(miss, &format!("{found:.3} threads, not {threads}"));
}

/// The rows of the summary's table whose heading has `words`.
#[track_caller]
fn table<'a>(outcome: &'a Outcome, words: &str) -> Vec<&'a str> {
    let rest = outcome.stderr.split_once(words).unwrap_or_else(|| panic!("{outcome}")).1;
    rest.lines().skip(1).take_while(|line| !line.is_empty()).collect()
}
