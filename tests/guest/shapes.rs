//! Stacks that mislead a frame-pointer walk, on this guest's kernel and architecture.

use fp_profile_tests::Outcome;

use crate::checks::{Checks, FEWEST_SAMPLES};
use crate::machine::{Machine, QUICK, WHILE, is_linux_5_10};

const BUILDS: &[&str] = &[
    "keeps",
    #[cfg(target_arch = "aarch64")]
    "signed",
];

fn each_build(shape: &str, check: impl Fn(Outcome)) {
    let machine = Machine::enter();
    let options = if is_linux_5_10() { "-F 299" } else { QUICK };
    for build in BUILDS {
        print!("{build}, ");
        check(machine.record(&format!("{options} -- /workloads/{build}/shapes {shape} {WHILE}")));
    }
}

/// On 5.10 a sample that lands in an interrupt has no user registers to find a leaf's caller with.
fn in_user_mode(mut outcome: Outcome) -> Outcome {
    if is_linux_5_10() {
        outcome.stacks.retain(|stack| !stack.frames.last().unwrap().ends_with("_[k]"));
    }
    outcome
}

#[test]
fn a_frameless_leaf_shows_its_caller() {
    each_build("leaf", |outcome| {
        in_user_mode(outcome).assert_stack(";main;run;leaf;frameless", "complete");
    });
}

#[test]
fn prologues_and_epilogues_show_their_callers() {
    each_build("prologue", |outcome| {
        let outcome = in_user_mode(outcome);
        for whole in [";main;run;prologue;outer", ";main;run;prologue;outer;inner"] {
            let leaf = &whole[whole.rfind(';').unwrap()..];
            outcome.assert_none(|stack| stack.ends_with(leaf) && !stack.ends_with(whole));
        }
        outcome.assert_none(|stack| stack.contains(";outer") && stack.contains(";["));
        assert!(outcome.count(|stack| stack.contains(";outer")) >= FEWEST_SAMPLES, "{outcome}");
    });
}

#[test]
fn a_signal_frame_is_a_gap_that_blames_nobody() {
    each_build("signalled", |outcome| {
        outcome.assert_stack(";handler;spin", "skipped");
        outcome.assert_none(|stack| {
            stack.ends_with(";handler;spin") && !stack.contains(";main;run;[caller missing];")
        });
        let handled = outcome.count(|stack| stack.ends_with(";handler;spin"));
        let mut blamed = outcome.culprits().iter().map(|culprit| &culprit["samples"]);
        assert!(blamed.all(|samples| samples.as_u64().unwrap() < handled), "{outcome}");
    });
}

#[test]
fn threads_are_complete() {
    each_build("thread", |outcome| outcome.assert_stack(";worker;spin", "complete"));
}

#[test]
fn a_frame_pointer_that_is_saved_but_holds_data_truncates() {
    let outcome = Machine::enter().record(&format!("{QUICK} -- /workloads/borrowed {WHILE}"));
    outcome.assert_stack("borrowed;[truncated];borrower;callee", "truncated");
    assert_eq!(outcome.culprits()[0]["function"], "borrower", "{outcome}");
}
