//! Real samples of Node and of a JVM, on the oldest kernel that takes their walkers.
//!
//! Only the guest `6.1-runtimes` has these programs.

use std::fs;

use fp_profile_tests::{Outcome, Running, wait_until};

use crate::checks::FEWEST_SAMPLES;
use crate::machine::{Machine, QUICK};

const CPU_SECONDS: f64 = 2.0;

fn start(machine: &Machine, command: &str) -> Running {
    let process = machine.start(&format!("exec {command}"));
    wait_until("the program is warm", || process.has_exited() || machine.path("ready").exists());
    assert!(!process.has_exited(), "{command}");
    process
}

fn record(machine: &Machine, process: &Running, options: &str) -> Outcome {
    let profiler = machine.start_recording(&format!("{QUICK} {options} -p {}", process.pid()));
    process.let_run(CPU_SECONDS);
    profiler.interrupt()
}

/// Nearly all stacks that have the last of `calls` are whole, and each whole one has all in order.
#[track_caller]
fn assert_calls(outcome: &Outcome, calls: &[&str]) {
    let has_last = |stack: &str| stack.contains(calls.last().unwrap());
    let is_whole = |stack: &str| has_last(stack) && !stack.contains(";[");
    outcome.assert_none(|stack| {
        let call_of = |frame: &str| calls.iter().find(|&call| frame.starts_with(call));
        is_whole(stack) && !stack.split(';').filter_map(call_of).eq(calls)
    });
    let (whole, all) = (outcome.count(is_whole), outcome.count(has_last));
    print!("{whole} of {all} whole, ");
    assert!(whole >= FEWEST_SAMPLES && 100 * whole >= 95 * all, "{outcome}");
}

#[test]
fn node_on_overlayfs_has_its_functions_and_built_ins() {
    let machine = Machine::enter();
    machine.change("insmod /overlay.ko", "rmmod overlay");
    machine.change(
        "mkdir upper work merged
        mount -t overlay -o lowerdir=/opt/node,upperdir=upper,workdir=work none merged",
        "umount merged",
    );
    // V8 only moves its built-ins beside its generated code if the heap may be large.
    let node = start(&machine, "merged/bin/node --max-old-space-size=4096 /workloads/sorter.js");
    let outcome = record(&machine, &node, "");
    assert!(outcome.count(|stack| stack.contains(";sorter (")) >= FEWEST_SAMPLES, "{outcome}");
    outcome.assert_none(|stack| stack.contains(";serve (") && stack.contains("[jit]"));
    assert_calls(&outcome, &["serve (", "sorter (", "Builtins_ArrayPrototypeSort", "compare ("]);

    // The test is void unless V8 has copied the built-ins, into memory that has no file.
    let outcome = record(&machine, &node, "--addresses");
    let after_name = |stack: &str| {
        let address = stack.split_once(";Builtins_ArrayPrototypeSort;0x")?.1.split(';').next()?;
        u64::from_str_radix(address, 16).ok()
    };
    let address = outcome.stacks.iter().find_map(|stack| after_name(&stack.user())).unwrap();
    let maps = fs::read_to_string(format!("/proc/{}/maps", node.pid())).unwrap();
    let start_of = |line: &str| u64::from_str_radix(line.split('-').next().unwrap(), 16).unwrap();
    let mapping = maps.lines().rfind(|line| start_of(line) <= address).unwrap();
    assert!(!mapping.contains('/'), "{mapping}");
}

#[test]
fn a_jvm_has_its_methods() {
    let machine = Machine::enter();
    // HotSpot records nothing about an inlined leaf whose loop has no safepoint.
    let options = "-Xbatch -XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Nested::inner";
    let java =
        start(&machine, &format!("/opt/jdk/lib/jvm/bin/java {options} -cp /workloads Nested"));
    let outcome = record(&machine, &java, "");
    assert_calls(&outcome, &["JavaMain", "Nested.main", "Nested.outer", "Nested.inner"]);
}
