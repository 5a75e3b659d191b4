//! What the probes do to the target and to others, and what is said at their limits.

use fp_profile_tests::{Scratch, Stepped, needs, wait_until};
use rustix::process::Signal;

use super::{figure, has_changed_code, of_case};

#[test]
fn only_the_target_is_probed_only_under_memory_and_only_while_the_agent_lives() {
    needs!(root, "gcc", "python3");
    let scratch = Scratch::default();
    scratch.build("leak");
    let [mut target, bystander] = [(); 2].map(|()| Stepped::start(&scratch, "./leak calls"));
    let timing = scratch.start_recording(&format!("-p {}", target.process.pid()));
    assert!(!has_changed_code(&scratch, &target));
    drop(timing);

    let profiler = scratch.start_recording(&format!("--memory -p {}", target.process.pid()));
    assert!(has_changed_code(&scratch, &target) && !has_changed_code(&scratch, &bystander));
    profiler.process.signal(Signal::KILL);
    wait_until("the probes are gone", || !has_changed_code(&scratch, &target));
    target.step();
}

#[test]
fn a_target_that_is_slowed_too_much_ends_the_recording_and_runs_on() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("leak");
    let mut busy = Stepped::start(&scratch, "./leak blocks 1000000000");
    let profiler = scratch.start_recording(&format!("--memory -p {}", busy.process.pid()));
    busy.begin_step();
    let outcome = profiler.finish().succeeded();
    let is_still_there = !busy.process.has_exited();
    drop(busy);
    assert!(is_still_there);
    assert!(
        outcome.stderr.contains("more than 25%; to allow more, raise --max-slowdown"),
        "{outcome}"
    );
    outcome.assert_share(99, |stack| stack.ends_with(";main;leak"));
}

#[test]
fn a_full_table_is_said_with_the_bytes_that_it_has_left_out() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("leak");
    let outcome = of_case(&scratch, "blocks 30000", "--max-blocks 100");
    assert_eq!(outcome.samples(), 100 * 4096, "{outcome}");
    assert!(outcome.stderr.contains("sampled blocks was full, so up to"), "{outcome}");
    assert!(figure(&outcome, "unattributed_bytes") > 7_000_000, "{outcome}");
}

#[test]
fn flags_that_do_not_go_with_memory_are_refused() {
    let scratch = Scratch::default();
    for (flags, named) in [
        ("--memory --wall -p 4194304", "--wall"),
        ("--memory --no-repair -p 4194304", "--no-repair"),
        ("--memory -F 9 -p 4194304", "--frequency"),
        ("--memory --max-slowdown 0 -p 4194304", "above zero"),
    ] {
        scratch.run(&format!("$BIN {flags}")).failed(2, &[named]);
    }
    let alone = scratch.run("$BIN --allocated -p 4194304").failed(2, &["required"]);
    assert!(alone.stderr.contains("--memory"), "{}", alone.stderr);
}
