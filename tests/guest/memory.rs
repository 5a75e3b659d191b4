//! `--memory`, on this guest's kernel and architecture.

use fp_profile_tests::Stepped;

use crate::machine::{Machine, is_linux_5_10};

fn assert_is_refused(machine: &Machine, workload: &Stepped) {
    let refused = machine.run(&format!("profile --memory -p {}", workload.process.pid()));
    refused.failed(1, &["--memory needs Linux 6.1"]);
}

#[test]
fn blocks_go_to_their_functions_or_else_the_error_names_the_kernel() {
    let machine = Machine::enter();
    let mut workload = Stepped::start(&machine, "/workloads/leak calls");
    if is_linux_5_10() {
        return assert_is_refused(&machine, &workload);
    }
    let outcome = workload.record_step(&machine, "");
    outcome.assert_each_call_is_exact();
    outcome.assert_whole("leak.c");

    // Chance moves the total by 3.9%.
    let small = Stepped::start(&machine, "/workloads/leak blocks 10000").record_step(&machine, "");
    assert_eq!(small.bytes_in("leak"), small.samples(), "{small}");
    assert!(small.samples().abs_diff(2_560_000) < 512_000, "{small}");
}

#[test]
fn go_has_the_live_bytes_of_its_own_heap_profile() {
    let machine = Machine::enter();
    let mut workload = Stepped::start(&machine, "/workloads/leak_in_go");
    if is_linux_5_10() {
        return assert_is_refused(&machine, &workload);
    }
    let outcome = workload.record_step(&machine, "");
    let theirs =
        machine.run("$BIN report heap.pprof -o out.folded --summary summary.json").succeeded();
    assert!(theirs.bytes_in("main.leak") > 50 << 20, "{theirs}");
    assert_eq!(outcome.bytes_in("main.leak"), theirs.bytes_in("main.leak"), "{outcome}");
}
