//! Processes and threads that start and end during a recording.

use fp_profile_tests::{Scratch, Stepped, is_full_run, needs, wait_until};

use super::{figure, has_changed_code, of_case};
use crate::GO_CACHE;

/// Waits until the C library has been probed this many times.
fn await_probes(scratch: &Scratch, count: usize) {
    let is_probed = |line: &&str| line.contains("probed ") && line.contains("libc.so.6 in pid");
    wait_until("the probes are there", || {
        scratch.read("stderr").lines().filter(is_probed).count() >= count
    });
}

#[test]
fn a_childs_free_leaves_its_parents_block_and_an_exec_frees_all() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("leak");
    let forked = of_case(&scratch, "fork", "");
    assert_eq!(forked.bytes_in("in_parent"), 100 << 10, "{forked}");

    let mut workload = Stepped::start(&scratch, "./leak exec");
    let profiler = scratch.start_recording(&format!("--memory -p {}", workload.process.pid()));
    workload.step();
    workload.step();
    let replaced = profiler.interrupt();
    let found = ["before_exec", "large"].map(|it| replaced.bytes_in(it));
    assert_eq!(found, [0, 32 << 20], "{replaced}");
}

#[test]
fn a_launched_command_has_its_very_first_block() {
    needs!(root, "gcc", "musl-gcc");
    let scratch = Scratch::default();
    scratch.build("leak");
    scratch.sh("musl-gcc -O2 $W/leak.c -o on_musl; gcc -O2 -static $W/leak.c -o static 2>log");
    scratch.sh("cp leak set_uid; chown nobody set_uid; chmod u+s set_uid");
    for program in
        &["./set_uid", "./leak", "./on_musl", "./static"][..if is_full_run() { 4 } else { 1 }]
    {
        let outcome = scratch.record(&format!("--memory -- {program} at_once"));
        assert_eq!(outcome.count(|it| it.ends_with(";large")), 32 << 20, "{outcome}");
        assert_eq!(outcome.summary["command"]["exit_code"], 0, "{outcome}");
    }
}

#[test]
#[ignore = "slow"]
fn a_process_gets_new_probes_when_its_main_thread_is_gone() {
    needs!(root, "gcc", "python3");
    let scratch = Scratch::default();
    scratch.build("leak");
    for (case, function, bytes) in
        [("leader", "zeroed", 48 << 10), ("thread_exec", "large", 32 << 20)]
    {
        let mut workload = Stepped::start(&scratch, &format!("./leak {case}"));
        let pid = workload.process.pid();
        let profiler = scratch.start_recording(&format!("--memory -p {pid}"));
        workload.step();
        await_probes(&scratch, 2);
        wait_until("it is noticed", || {
            case != "leader" || scratch.read("stderr").contains("move to thread")
        });
        workload.step();
        let outcome = profiler.interrupt();
        assert_eq!([function, "in_parent"].map(|it| outcome.bytes_in(it)), [bytes, 0], "{outcome}");
        assert_eq!(outcome.stderr.contains("KiB are left out"), case == "leader", "{outcome}");
    }
}

#[test]
#[ignore = "slow"]
fn blocks_from_before_go_was_loaded_are_no_leak() {
    needs!(root, "gcc", "go", "python3");
    let scratch = Scratch::default();
    scratch.build("leak");
    scratch.sh(&format!("{GO_CACHE} go build -buildmode=c-shared -o go.so $W/leak.go"));
    let mut workload = Stepped::start(&scratch, "./leak go");
    let pid = workload.process.pid();
    let profiler = scratch.start_recording(&format!("--memory -p {pid}"));
    workload.step();
    wait_until("the probes are gone", || !has_changed_code(&scratch, &workload));
    workload.step();
    let outcome = profiler.interrupt();
    assert_eq!(outcome.bytes_in("in_parent"), 0, "{outcome}");
    assert!(outcome.stderr.contains("or it loaded Go"), "{outcome}");
}

#[test]
#[ignore = "slow"]
fn a_command_that_blocks_the_signal_of_tracing_is_not_traced() {
    needs!(root);
    let scratch = Scratch::default();
    let script =
        "UNDER='env --block-signal=TRAP' profile --memory -- grep TracerPid /proc/self/status";
    assert_eq!(scratch.run(script).stdout, "TracerPid:\t0\n");
}

#[test]
fn children_that_follow_each_other_are_not_added_up() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("leak");
    let mut workload = Stepped::start(&scratch, "./leak succession");
    let profiler = scratch.start_recording(&format!("--memory -p {}", workload.process.pid()));
    for count in 2..=4 {
        workload.step();
        await_probes(&scratch, count);
    }
    workload.begin_step();
    let outcome = profiler.finish().succeeded();
    assert_eq!(outcome.bytes_in("large"), 32 << 20, "{outcome}");
}

#[test]
fn what_a_child_shares_with_its_parent_is_no_growth() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("leak");
    let mut workload = Stepped::start(&scratch, "./leak shared");
    workload.step();
    let profiler = scratch.start_recording(&format!("--memory -p {}", workload.process.pid()));
    workload.step();
    await_probes(&scratch, 2);
    workload.step();
    let outcome = profiler.interrupt();
    assert_eq!(outcome.bytes_in("zeroed"), 48 << 10, "{outcome}");
    let growth = figure(&outcome, "rss_end_bytes") - figure(&outcome, "rss_start_bytes");
    assert!(growth < 2 << 20, "{outcome}");
}

#[test]
fn what_a_program_frees_at_its_exit_is_said_and_not_called_unattributed() {
    needs!(root, "python3");
    let scratch = Scratch::default();
    // Only time lets the agent look at the program while it holds the blocks.
    let program = "import time; kept = [b'x' * (1 << 20) + b'y' for _ in range(50)]; time.sleep(1); kept.clear()";
    let outcome = scratch
        .record(&format!("--memory --max-slowdown 500 -- /usr/bin/python3 -c \"{program}\""));
    assert!(outcome.stderr.contains("just before the exit"), "{outcome}");
    assert!(figure(&outcome, "unattributed_bytes") < 10 << 20, "{outcome}");
}
