//! The names of code in the kernel, its modules and BPF programs.

use std::fs;

use fp_profile_tests::{Outcome, Running, wait_until};

use crate::checks::{Checks, FEWEST_SAMPLES};
use crate::machine::{Machine, WHILE};

const RAM_DISK: &str = "insmod /brd.ko rd_nr=1 rd_size=16384";
const FILL_RAM_DISK: &str = "for round in 1 2 3 4 5 6 7 8 9 10 11 12; do \
    dd if=/dev/zero of=/dev/ram0 bs=4M count=4 oflag=direct; done";

#[track_caller]
fn assert_named(outcome: &Outcome, is_wanted: impl Fn(&str) -> bool) {
    assert!(outcome.in_kernel(is_wanted) >= FEWEST_SAMPLES, "{:#}", outcome.summary);
}

fn is_in_module(name: &str) -> bool {
    name.starts_with("brd_")
}

fn start_bpf_program(machine: &Machine, name: &str) -> Running {
    // On 5.10 the profiler's maps count against the locked memory of all root's processes.
    let process =
        machine.start(&format!("ulimit -l unlimited; exec /workloads/in_bpf {name} >{name}"));
    let is_loaded = || fs::read_to_string(machine.path(name)).is_ok_and(|out| out == "loaded\n");
    wait_until("the program is loaded", is_loaded);
    process
}

#[test]
fn code_that_was_loaded_before_has_its_names() {
    let machine = Machine::enter();
    machine.change(RAM_DISK, "rmmod brd");
    let program = start_bpf_program(&machine, "early");
    let profiler = machine.start_recording("-F 299 --all");
    program.let_run(WHILE);
    program.pause();
    machine.sh(FILL_RAM_DISK);
    let outcome = profiler.interrupt();
    assert_named(&outcome, is_in_module);
    assert_named(&outcome, |name| name.starts_with("bpf_prog_") && name.ends_with("_early"));
    assert_named(&outcome, |name| name.ends_with("sys_bpf"));
}

#[test]
fn code_that_is_loaded_during_the_run_has_its_names() {
    let machine = Machine::enter();
    let profiler = machine.start_recording("-F 299 --all");
    // This program is gone by the end, and the next may get its address.
    let first = start_bpf_program(&machine, "first");
    first.let_run(WHILE);
    wait_until("kernel symbols are read", || {
        machine.read("stderr").contains("new kernel addresses")
    });
    drop(first);
    start_bpf_program(&machine, "second").let_run(WHILE);
    machine.change(RAM_DISK, "rmmod brd");
    machine.sh(FILL_RAM_DISK);
    let outcome = profiler.interrupt();
    assert_named(&outcome, is_in_module);
    assert_named(&outcome, |name| name.starts_with("bpf_prog_") && name.ends_with("_first"));
    assert_named(&outcome, |name| name.starts_with("bpf_prog_") && name.ends_with("_second"));
}

#[test]
fn hidden_symbols_give_one_nameless_frame_and_a_fix() {
    let machine = Machine::enter();
    let record = || machine.record(&format!("-F 299 -- /workloads/keeps/shapes kernel {WHILE}"));
    machine.set("kptr_restrict", 2);
    let hidden = record();
    assert_named(&hidden, |name| name == "[kernel]");
    assert_eq!(hidden.in_kernel(|name| name != "[kernel]"), 0, "{hidden}");
    assert!(hidden.stderr.contains("kernel.kptr_restrict"), "{hidden}");

    machine.sh(&machine.doctor_under("").problem("warn", "kernel symbols").command());
    assert_named(&record(), |name| name == "do_syscall_64" || name == "el0_svc");
}
