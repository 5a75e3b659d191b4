//! No whole stack of Node or of a JVM on arm64 shows a call that its program cannot make.
//!
//! Only the guest `6.1-arm64-runtimes` has these programs.

use std::fs;
use std::path::Path;

use fp_profile_tests::binary;
use fp_profile_tests::truth::{Program, Runtime, Tally};

use crate::machine::Machine;

const SECONDS: f64 = 8.0;
const FEWEST_CHECKED: u64 = 500;
const STEADY_WHOLE_PERCENT: f64 = 98.0;

/// Each version runs the steady case, and one of the `others` in turn.
fn check(runtime: Runtime, program: &str, others: &[&str]) {
    let (machine, cases) = (Machine::enter(), runtime.known_calls().cases());
    let tools = fs::read_dir("/opt").unwrap().map(|it| it.unwrap().path().join(program));
    let mut tools = Vec::from_iter(tools.filter(|tool| tool.exists()));
    tools.sort();
    assert_eq!(tools.len(), others.len(), "{tools:?}");
    let (mut all, mut faults) = (Tally::default(), String::new());
    for (tool, other) in tools.iter().zip(others) {
        let program = Program::build(runtime, tool, Path::new(""));
        for case in cases.iter().filter(|case| ["steady", other].contains(&&*case.name)) {
            let tally = program.record(machine.command(binary()), case, SECONDS).unwrap();
            let line = format!("{} on {}: {tally}\n", case.name, tool.display());
            print!("{line}{}", tally.wrong_examples());
            let is_broken = case.is_steady() && tally.whole_percent() < STEADY_WHOLE_PERCENT;
            if is_broken || tally.checked < FEWEST_CHECKED {
                faults += &format!("{line}{}", tally.marked_examples());
            }
            all.add(&tally);
        }
    }
    assert!(faults.is_empty(), "too few stacks are whole\n{faults}");
    assert!(all.wrong() <= (all.checked / 10_000).max(1), "{all}\n{}", all.wrong_examples());
}

#[test]
fn node() {
    let others =
        ["steady-interpreted", "steady-baseline", "deoptimization", "garbage", "steady-maglev"];
    check(Runtime::Node, "bin/node", &others);
}

#[test]
fn jvm() {
    check(Runtime::Jvm, "bin/java", &["exceptions", "deoptimization", "virtual", "collector-zgc"]);
}
