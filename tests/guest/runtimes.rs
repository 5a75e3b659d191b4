//! Runtimes, on this guest's kernel and architecture.

use crate::checks::FEWEST_SAMPLES;
use crate::machine::{Machine, QUICK, is_linux_5_10};

#[test]
fn a_stripped_go_program_has_names_and_the_callers_of_its_leaves() {
    let outcome = Machine::enter().record(&format!("{QUICK} -- /workloads/goroutine"));
    let in_leaf = |stack: &str| stack.ends_with(";main.leaf");
    assert!(outcome.count(in_leaf) >= FEWEST_SAMPLES, "{outcome}");
    let is_whole = |stack: &str| {
        stack.starts_with("goroutine;runtime.goexit;") && stack.ends_with(";main.work;main.leaf")
    };
    // On 5.10 a sample that lands in an interrupt has no user registers.
    outcome.assert_none(|stack| {
        in_leaf(stack) && !is_whole(stack) && !stack.contains(";[caller missing];")
    });
    assert!(10 * outcome.count(is_whole) >= 8 * outcome.count(in_leaf), "{outcome}");
}

#[test]
fn the_walkers_of_node_the_jvm_and_ruby_load_where_the_manual_says() {
    let machine = Machine::enter();
    let unused = machine.sh("fp-profile doctor");
    assert!(!unused.contains("Node frames"), "{unused}");
    for flag in ["-v 2>&1", ""] {
        let doctor = machine
            .sh(&format!("touch node java php ruby; PATH=$PWD:$PATH fp-profile doctor {flag}"));
        for (runtime, has_arm64) in
            [("Node", true), ("HotSpot", true), ("PHP", false), ("Ruby", false)]
        {
            let is_available = doctor.contains(&format!("{runtime} frames: available"));
            let is_expected = (has_arm64 || cfg!(target_arch = "x86_64")) && !is_linux_5_10();
            assert_eq!(is_available, is_expected, "{runtime}\n{doctor}");
        }
        assert!(is_linux_5_10() || doctor.contains("--wall: available"), "{doctor}");
    }
}

#[test]
fn the_log_loads_and_says_why_samples_are_dropped() {
    let machine = Machine::enter();
    let alpha = machine.spin("alpha");
    let options = format!("-F 499 --wall --ring-bytes 65536 -p {}", alpha.pid());
    let profiler = machine.start_recording(&options);
    profiler.process.pause();
    alpha.let_run(1.5);
    profiler.process.signal(rustix::process::Signal::CONT);
    let outcome = profiler.interrupt();
    assert!(outcome.stderr.contains("wait_explain: "), "{outcome}");
    assert!(outcome.stderr.contains("dropped a sample, as the ring buffer is full"), "{outcome}");
}
