//! Processes of known files, which wake the agent only on a kernel that lets it hook a function.

use std::fs;

use fp_profile_tests::{Outcome, wait_until};

use crate::checks::Checks;
use crate::machine::{Machine, is_linux_5_10};

const ONE: &str = "/sys/fs/cgroup/one";

/// Profiles a cgroup that runs `alpha` again and again, until that no longer wakes the agent. Then runs
/// `script` outside it, where `inside` runs a command in it. `$AGENT` is the agent's pid.
///
/// None on Debian's 6.1 for arm64, which has no BPF trampolines, and on its 5.10, whose BTF lacks a part.
fn after_a_storm(machine: &Machine, flags: &str, script: &str) -> Option<Outcome> {
    machine.change(&format!("mkdir {ONE}"), &format!("rmdir {ONE}"));
    let inside =
        format!("inside() {{ sh -c 'echo $$ >{ONE}/cgroup.procs; exec \"$@\"' - \"$@\"; }}");
    let profiler =
        machine.start_recording(&format!("-F 199 --no-inline --no-kernel {flags} --cgroup {ONE}"));
    let has_said = |words| machine.read("stderr").contains(words);
    let storm = format!("{inside}; for _ in 1 2 3 4 5; do inside /workloads/alpha 0.001; done");
    wait_until("the storm is noticed", || {
        machine.sh(&storm);
        has_said("no longer wake the agent") || has_said("every process wakes the agent")
    });
    let is_hooked = has_said("no longer wake the agent");
    assert!(
        is_hooked || cfg!(target_arch = "aarch64") || is_linux_5_10(),
        "{}",
        machine.read("stderr")
    );
    machine.sh(&format!("{storm}; AGENT={}; {script}", profiler.process.pid()));
    let outcome = profiler.interrupt();
    if !is_hooked {
        println!("skipped: this kernel cannot run the hook");
    }
    is_hooked.then_some(outcome)
}

#[test]
fn known_programs_wake_nobody_and_keep_their_names() {
    let machine = Machine::enter();
    let wakeups =
        "grep ^voluntary /proc/$AGENT/status | cut -f2 >>counts; cut -d. -f1 /proc/uptime >>counts";
    // Each comes from outside the cgroup, and is gone before the agent hears of it.
    let script =
        format!("{wakeups}; for _ in $(seq 60); do inside /workloads/alpha 0.05; done; {wakeups}");
    let Some(outcome) = after_a_storm(&machine, "", &script) else { return };
    let counts =
        Vec::from_iter(machine.read("counts").lines().map(|it| it.parse::<u64>().unwrap()));
    // Each second has its poll.
    let (wakeups, seconds) = (counts[2] - counts[0], counts[3] - counts[1] + 1);
    assert!(wakeups < 30 + 3 * seconds, "{wakeups} wake-ups in {seconds} s");
    assert!(outcome.count(|stack| stack.ends_with(";main;in_alpha")) > 400, "{outcome}");
}

#[test]
fn a_process_that_the_agent_has_not_heard_of_is_repaired() {
    let machine = Machine::enter();
    let script = "for _ in $(seq 40); do inside /workloads/truncates/chain 0.05; done";
    let Some(outcome) = after_a_storm(&machine, "--repair", script) else { return };
    outcome.assert_stack(";main;caller;bridge;callee", "repaired");
}

#[test]
fn a_new_file_is_opened_before_it_is_deleted() {
    let machine = Machine::enter();
    let script = "for _ in $(seq 8); do cp /workloads/beta beta; inside ./beta 0.2; rm beta; done";
    let Some(outcome) = after_a_storm(&machine, "", script) else { return };
    assert!(outcome.count(|stack| stack.ends_with(";main;in_beta")) > 260, "{outcome}");
}

#[test]
fn a_file_that_has_been_overwritten_is_new() {
    let machine = Machine::enter();
    let script = "for _ in $(seq 8); do
        cp /workloads/alpha same; inside ./same 0.01; cat /workloads/beta >same; inside ./same 0.2; rm same
    done";
    let Some(outcome) = after_a_storm(&machine, "", script) else { return };
    assert!(
        outcome.count(|it| it.starts_with("same;") && it.ends_with(";main;in_beta")) > 260,
        "{outcome}"
    );
}

#[test]
fn a_runtime_and_its_forks_get_their_walker_at_once() {
    let machine = Machine::enter();
    let python = "import os, time
def work():
    end = time.process_time() + 0.2
    while time.process_time() < end: sum(range(2000))
os.wait() if os.fork() else work()";
    fs::write(machine.path("forks.py"), python).unwrap();
    let script = "for _ in $(seq 8); do inside python3.11 -S forks.py; done";
    let Some(outcome) = after_a_storm(&machine, "", script) else { return };
    let walked = outcome.count(|stack| stack.contains(";work (forks.py)"));
    assert!(walked > 240, "{outcome}");
}

#[test]
fn a_new_cgroup_is_looked_up_before_it_is_removed() {
    let machine = Machine::enter();
    let script = format!(
        "for n in $(seq 8); do mkdir {ONE}/job$n.service
             sh -c \"echo \\$\\$ >{ONE}/job$n.service/cgroup.procs; exec /workloads/alpha 0.1\"
             rmdir {ONE}/job$n.service
         done"
    );
    let Some(_) = after_a_storm(&machine, "-o out.pb.gz", &script) else { return };
    let units = machine.sh("zcat out.pb.gz | strings | grep -o 'job[1-8].service' | sort -u");
    assert_eq!(units.lines().count(), 8, "{units}");
}
