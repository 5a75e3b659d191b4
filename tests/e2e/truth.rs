//! No whole stack shows a call that its program cannot make.

use std::path::{Path, PathBuf};

use fp_profile_tests::truth::{Case, KnownCalls, Program, Runtime, Tally};
use fp_profile_tests::{Scratch, binary, is_full_run, needs, other_pythons, other_versions};

const SECONDS: f64 = 1.0;
/// The first sample at each instruction that has an unusual frame is `unverified`: 20 to 50 in a recording.
const STEADY_JVM_SECONDS: f64 = 3.0;
/// A twentieth of what a case gives on an idle machine.
const FEWEST_CHECKED: u64 = 200;
/// A collector's threads may take most of a case's CPU time, and their stacks cannot be checked.
const MAX_RECORDINGS: usize = 6;
const STEADY_WHOLE_PERCENT: f64 = 98.0;
/// PHP's program spends up to 2.5% in a built-in callback, whose native frames are marked.
const STEADY_PHP_WHOLE_PERCENT: f64 = 96.0;

/// A default run has the first steady case and the first other one, on the `usual` version. A full
/// run has every case on that version and on one of the `others`, which take turns.
fn check(runtime: Runtime, usual: &Path, others: impl FnOnce() -> Vec<PathBuf>) {
    let scratch = Scratch::default();
    let go_cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("go");
    let build = |tool: &Path| Program::build(runtime, tool, &go_cache);
    let (usual, mut cases) = (build(usual), runtime.known_calls().cases());
    let others = if is_full_run() { others() } else { Vec::new() };
    let mut others = Vec::from_iter(others.iter().rev().map(|tool| build(tool)));
    if !is_full_run() {
        let (steady, churn): (Vec<_>, Vec<_>) = cases.into_iter().partition(Case::is_steady);
        cases = [steady, churn].map(|cases| cases.into_iter().next().unwrap()).into();
    }
    let (mut all, mut faults) = (Tally::default(), String::new());
    let least_whole =
        if runtime == Runtime::Php { STEADY_PHP_WHOLE_PERCENT } else { STEADY_WHOLE_PERCENT };
    for case in &cases {
        let is_steady_jvm = runtime == Runtime::Jvm && case.is_steady();
        let seconds = if is_steady_jvm { STEADY_JVM_SECONDS } else { SECONDS };
        let mut record = |program: &Program| {
            let mut tally = Tally::default();
            for _ in 0..MAX_RECORDINGS {
                if tally.checked < FEWEST_CHECKED {
                    tally.add(&program.record(scratch.command(binary()), case, seconds)?);
                }
            }
            let line = format!("{} on {}: {tally}\n", case.name, program.tool.display());
            print!("{line}{}", tally.wrong_examples());
            let is_broken = case.is_steady() && tally.whole_percent() < least_whole;
            if is_broken || tally.checked < FEWEST_CHECKED {
                faults += &format!("{line}{}", tally.marked_examples());
            }
            all.add(&tally);
            Some(())
        };
        let on_usual = record(&usual);
        let on_other = others.iter().position(|program| record(program).is_some());
        assert!(on_usual.is_some() || on_other.is_some(), "no version has {}", case.name);
        on_other.into_iter().for_each(|place| others[place..].rotate_left(1));
    }
    assert!(faults.is_empty(), "too few stacks are whole\n{faults}");
    // The promise is under 1 in 10,000. One stack in a short run does not show that it is broken.
    assert!(all.wrong() <= (all.checked / 10_000).max(1), "{all}\n{}", all.wrong_examples());
}

#[test]
fn node() {
    needs!(root);
    let Some(node) = crate::runtimes::node::node() else { return };
    check(Runtime::Node, &node, || other_versions("node"));
}

#[test]
fn jvm() {
    needs!(root, "javac");
    check(Runtime::Jvm, Path::new("java"), || other_versions("java"));
}

#[test]
fn go() {
    needs!(root, "go");
    check(Runtime::Go, Path::new("go"), || other_versions("go"));
}

#[test]
fn python() {
    needs!(root, "python3.11");
    let Some(python) = fp_profile_tests::python() else { return };
    let others = || [vec!["/usr/bin/python3.11".into()], other_pythons()].concat();
    check(Runtime::Python, &python, others);
}

#[test]
#[ignore = "it bounds a sampled share"]
fn php() {
    needs!(root, "php8.2");
    check(Runtime::Php, Path::new("php8.2"), || other_versions("php"));
}

#[test]
#[ignore = "needs four more interpreters"]
fn ruby() {
    needs!(root, "ruby");
    check(Runtime::Ruby, Path::new("ruby"), || other_versions("ruby"));
}

#[test]
fn the_checker_catches_each_kind_of_wrong_stack() {
    let calls = KnownCalls::parse(
        r#"roots = ["main"]
        cases = { steady = "", churn = "-x" }
        calls = { main = ["outer"], outer = ["inner"], inner = ["*copy", "Stub*"] }"#,
    );
    assert_eq!(Vec::from_iter(calls.cases().iter().map(Case::is_steady)), [true, false]);
    // Each with whether it is whole, checked and wrong.
    for (stack, expected) in [
        ("main (a.js);unlisted;outer_7 (a.js)_[i];A.inner_7;arraycopy_[j];main_[k]", [1, 1, 0]),
        ("main;outer;inner;StubRoutines", [1, 1, 0]),
        ("start;domain;outermost", [1, 0, 0]),
        ("main;inner", [1, 1, 1]),
        ("main;outer;outer", [1, 1, 1]),
        ("main;outer;arraycopy", [1, 1, 1]),
        ("main;outer;StubRoutines", [1, 1, 1]),
        ("main;outer;inner;arraycopy;inner", [1, 1, 1]),
        ("start;outer;inner", [1, 1, 1]),
        ("main;outer_7;inner_8", [1, 1, 1]),
        ("main;[jit];inner", [1, 1, 1]),
        ("main;[inlined calls missing];inner", [0, 0, 0]),
        ("[Python frames missing];inner", [0, 0, 0]),
        ("[unverified];inner", [0, 0, 0]),
    ] {
        let tally = Tally::of_folded(&format!("main;{stack} 3"), Some(&calls));
        let counts = [tally.whole, tally.checked, tally.wrong()];
        assert_eq!(counts, expected.map(|count| 3 * count), "{stack}");
    }
}
