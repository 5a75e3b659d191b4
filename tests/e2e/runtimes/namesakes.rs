//! One row is one function, also where the language gives several the same name.

use fp_profile_tests::{Outcome, Running, Scratch, needs, other_versions, python};

use super::node::node;
use super::{attach, line_of, plain, start};

/// Each of `frames` has a fair part of the samples, and no sample has two of them.
#[track_caller]
fn assert_told_apart(outcome: &Outcome, frames: &[String]) {
    for frame in frames {
        outcome.assert_share(30 / frames.len() as u64, |stack| plain(stack).contains(frame));
    }
    outcome.assert_none(|stack| frames.iter().filter(|it| plain(stack).contains(*it)).count() > 1);
}

fn check_javascript(node: &str) {
    let scratch = Scratch::default();
    let outcome = attach(&scratch, &start(&scratch, &format!("{node} $W/namesakes.js")), "", 0.4);
    let line = |comment| line_of("namesakes.js", comment);
    let names = [
        format!("(anonymous:{})", line("the arrow")),
        format!("(anonymous:{})", line("the expression")),
        format!("(anonymous:{}:13)", line("the pair")),
        format!("(anonymous:{}:27)", line("the pair")),
        format!("render:{}", line("the cart's")),
        format!("render:{}", line("the list's")),
        format!("sort:{}", line("the bracket")),
        "sort".into(),
    ];
    let path = |name| format!(";(anonymous:1) (namesakes.js);{name} (namesakes.js);spin (");
    outcome.assert_none(|stack| stack.contains("(anonymous) (namesakes.js)"));
    assert_told_apart(&outcome, &names.map(path));
}

#[test]
fn javascript_functions_are_told_apart_by_where_they_start() {
    needs!(root);
    node().iter().for_each(|node| check_javascript(&format!("'{}'", node.display())));
}

#[test]
#[ignore = "a full run has the other versions"]
fn each_version_of_node_says_where_a_function_starts() {
    needs!(root);
    for node in other_versions("node") {
        check_javascript(&format!("'{}'", node.display()));
        check_javascript(&format!("'{}' --jitless", node.display()));
    }
}

#[test]
fn python_lambdas_and_generators_have_their_lines() {
    needs!(root);
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    let process = start(&scratch, &format!("'{}' $W/namesakes.py", python.display()));
    let frame = |kind, comment| {
        format!(";serve.<locals>.<{kind}:{}> (namesakes.py);spin", line_of("namesakes.py", comment))
    };
    let frames = [
        frame("lambda", "first lambda"),
        frame("lambda", "second lambda"),
        frame("genexpr", "first generator"),
        frame("genexpr", "second generator"),
    ];
    assert_told_apart(&attach(&scratch, &process, "", 0.2), &frames);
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
