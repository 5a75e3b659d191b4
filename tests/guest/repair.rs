//! `--repair`, on this guest's kernel and architecture.

use fp_profile_tests::{Outcome, Running};

use crate::checks::Checks;
use crate::machine::{Machine, QUICK, WHILE, is_linux_5_10};

/// Records by pid, so that the tables are there before the first sample.
fn repaired(machine: &Machine, command: &str) -> Outcome {
    let process: Running = machine.start(&format!("exec /workloads/{command} 600"));
    process.let_run(0.3);
    let profiler = machine.start_recording(&format!("{QUICK} --repair -p {}", process.pid()));
    process.let_run(WHILE);
    profiler.interrupt()
}

#[test]
fn broken_chains_are_repaired_or_else_one_note_says_why_not() {
    let machine = Machine::enter();
    if is_linux_5_10() {
        let outcome = repaired(&machine, "truncates/chain");
        outcome.assert_notes_once("cannot run --repair");
        return outcome.assert_stack("chain;[truncated];bridge;callee", "truncated");
    }
    for build in ["skips", "truncates"] {
        let outcome = repaired(&machine, &format!("{build}/chain"));
        outcome.assert_stack(";main;caller;bridge;callee", "repaired");
        assert_eq!(outcome.culprits()[0]["function"], "bridge", "{outcome}");
    }
    let signalled = repaired(&machine, "keeps/shapes signalled");
    signalled.assert_stack(";handler;spin", "repaired");
    signalled.assert_none(|stack| {
        stack.ends_with(";handler;spin") && !stack.contains(";main;run;signalled;syscall;")
    });
    #[cfg(target_arch = "aarch64")]
    repaired(&machine, "signed/shapes leaf").assert_stack(";main;run;leaf;frameless", "complete");
}
