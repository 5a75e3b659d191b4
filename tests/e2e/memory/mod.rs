//! `--memory`, on programs whose allocations are known.

mod files;
mod lifetimes;
mod native;
mod runtimes;
mod safety;

use fp_profile_tests::{Outcome, Scratch, Stepped};

/// Records one step of `leak.c`, which has been built.
fn of_case(scratch: &Scratch, case: &str, options: &str) -> Outcome {
    Stepped::start(scratch, &format!("./leak {case}")).record_step(scratch, options)
}

fn figure(outcome: &Outcome, name: &str) -> u64 {
    outcome.summary["memory"][name].as_u64().unwrap_or_else(|| panic!("no {name}\n{outcome}"))
}

#[track_caller]
fn assert_near(found: u64, expected: u64, percent: u64, outcome: &Outcome) {
    assert!(
        100 * found.abs_diff(expected) <= percent * expected,
        "{found}, not {expected}\n{outcome}"
    );
}

/// The first row of own functions, and its first line.
fn first_rows(outcome: &Outcome) -> Vec<&str> {
    outcome
        .stderr
        .lines()
        .skip_while(|line| !line.contains("Own function"))
        .skip(1)
        .take(2)
        .collect()
}

/// A probe makes the kernel give the process its own copy of a page of code.
fn has_changed_code(scratch: &Scratch, workload: &Stepped) -> bool {
    let script = format!(
        "python3 -c \"
maps, memory = open('/proc/{pid}/maps'), open('/proc/{pid}/mem', 'rb', 0)
span, _, offset, _, _, path = next(it.split() for it in maps if 'r-xp' in it and 'libc.so' in it)
start, end = (int(it, 16) for it in span.split('-'))
memory.seek(start)
print(memory.read(end - start) != open(path, 'rb').read()[int(offset, 16):][:end - start])\"",
        pid = workload.process.pid()
    );
    scratch.sh(&script) == "True\n"
}
