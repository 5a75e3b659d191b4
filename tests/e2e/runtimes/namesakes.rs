//! One row is one function, also where the language gives several the same name.

use fp_profile_tests::{Outcome, Running, Scratch, needs};

use super::{attach, line_of, plain};

/// Each of `frames` has a fair part of the samples, and no sample has two of them.
#[track_caller]
fn assert_told_apart(outcome: &Outcome, frames: &[String]) {
    for frame in frames {
        outcome.assert_share(30 / frames.len() as u64, |stack| plain(stack).contains(frame));
    }
    outcome.assert_none(|stack| frames.iter().filter(|it| plain(stack).contains(*it)).count() > 1);
}

fn record_built(build: &str) -> Outcome {
    let scratch = Scratch::default();
    scratch.sh(build);
    let process = Running::start(&mut scratch.command("./app"));
    process.let_run(0.02);
    attach(&scratch, &process, "", 0.2)
}

fn check_cpp(flags: &str) {
    let outcome = record_built(&format!("g++ -O2 -g $FP {flags} $W/namesakes.cpp -o app"));
    let [alone, pair] = ["the parser's", "the pair"].map(|it| line_of("namesakes.cpp", it));
    let frames = [
        format!(";shop::parse()::{{lambda:{alone}}}::operator()"),
        format!(";shop::render()::{{lambda:{pair}:6}}::operator()"),
        format!(";shop::render()::{{lambda:{pair}:32}}::operator()"),
        ";(anonymous namespace)::Cart::total".into(),
        ";(anonymous namespace)::List::total".into(),
    ];
    assert_told_apart(&outcome, &frames);
}

#[test]
fn inlined_lambdas_and_local_methods_have_their_scopes() {
    needs!(root, "g++");
    check_cpp("");
}

#[test]
#[ignore = "slow"]
fn scopes_are_found_in_other_units_and_files() {
    needs!(root, "g++");
    ["-flto", "-gsplit-dwarf", "-gdwarf-4"].into_iter().for_each(check_cpp);
}

#[test]
fn rust_closures_have_their_numbers() {
    needs!(root, "rustc");
    let outcome = record_built("rustc -O -g -C force-frame-pointers=yes $W/namesakes.rs -o app");
    assert_told_apart(&outcome, &[0, 1].map(|it| format!(";namesakes::main::{{closure#{it}}};")));
    outcome.assert_none(|stack| stack.contains("main::{{closure}}"));
}
