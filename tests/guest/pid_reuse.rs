//! Two processes with one pid, and with different code at the same addresses.

use fp_profile_tests::wait_until;
use rustix::process::Signal;

use crate::checks::Checks;
use crate::machine::{Machine, QUICK, WHILE};

/// `try_pid PID COMMAND...` fails if a thread takes the pid first, and `with_pid` then tries again.
const WITH_PID: &str = r#"try_pid() {
    echo $(($1 - 1)) >/proc/sys/kernel/ns_last_pid; sh -c '[ $$ = $0 ] && exec "$@"' "$@"
}
with_pid() { until try_pid "$@"; do :; done; }"#;

#[test]
fn each_owner_of_a_pid_keeps_its_own_names() {
    let machine = Machine::enter();
    // A thread that the agent starts may take the pid for good.
    let in_turn = format!(
        "pid=20000
        until try_pid $pid /workloads/alpha {WHILE} && try_pid $pid /workloads/beta {WHILE}
        do pid=$((pid + 100)); done"
    );
    std::fs::write(machine.path("reuse"), format!("{WITH_PID}; {in_turn}")).unwrap();
    let followed = machine.record(&format!("{QUICK} -- sh reuse"));

    // Stopped, the agent learns of both only when both are gone.
    let profiler = machine.start_recording(&format!("{QUICK} --all"));
    profiler.process.pause();
    machine.sh("sh reuse");
    profiler.process.signal(Signal::CONT);

    for outcome in [followed, profiler.interrupt()] {
        outcome.assert_shows("alpha");
        outcome.assert_shows("beta");
    }
}

#[test]
fn the_next_owner_of_a_targets_pid_is_not_sampled() {
    let machine = Machine::enter();
    let (target, lasting) = (machine.spin("alpha"), machine.start("exec sleep 600"));
    let pid = target.pid();
    let profiler = machine.start_recording(&format!("{QUICK} --pid {pid},{}", lasting.pid()));
    target.let_run(WHILE);
    drop(target);
    wait_until("the exit is noticed", || machine.read("stderr").contains("has exited"));
    machine.sh(&format!("{WITH_PID}; with_pid {pid} /workloads/beta {WHILE}"));
    let outcome = profiler.interrupt();
    outcome.assert_shows("alpha");
    outcome.assert_none(|stack| stack.contains("beta"));
}
