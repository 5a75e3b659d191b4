//! `--wall` on this guest's kernel and architecture.

use std::fs;

use fp_profile_tests::{Running, wait_until};

use crate::checks::{Checks, FEWEST_SAMPLES};
use crate::machine::{Machine, QUICK, WHILE, is_linux_5_10};

fn start_deadlocked(machine: &Machine, command: &str) -> Running {
    let process = machine.start(&format!("rm -f ready; exec {command} deadlock"));
    let asleep = format!("cat /proc/{}/task/*/stat | grep -c ') S ' || true", process.pid());
    wait_until("both threads sleep", || {
        machine.path("ready").exists() && machine.sh(&asleep).trim() == "2"
    });
    process
}

#[test]
fn each_wait_has_its_stack_and_its_reason_or_else_one_note() {
    let machine = Machine::enter();
    let outcome =
        machine.record(&format!("{QUICK} --wall -- /workloads/waits shares 2 </dev/null"));
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let notes = outcome.summary["notes"].as_array().unwrap();
    let kernel_notes =
        notes.iter().filter(|it| it.as_str().unwrap().contains("this kernel")).count();
    assert_eq!(kernel_notes, usize::from(!release.starts_with("6.18.")), "{outcome}");
    if is_linux_5_10() {
        outcome.assert_notes_once("have the reason `other`");
        assert!(outcome.waiting_in("read", "other") >= FEWEST_SAMPLES, "{outcome}");
        return;
    }
    for (phase, reason) in [
        ("sleep", "sleep"),
        ("mutex", "lock"),
        ("pipe", "pipe"),
        ("socket", "network"),
        ("child", "child"),
    ] {
        let callers = format!("work;in_{phase}");
        assert!(outcome.waiting_in(&callers, reason) >= FEWEST_SAMPLES, "{phase}\n{outcome}");
        let is_right = |stack: &str| {
            [reason, "CPU", "other"].iter().any(|it| stack.ends_with(&format!(": {it}]")))
        };
        outcome.assert_none(|stack| {
            stack.contains(&callers) && stack.contains("[waiting") && !is_right(stack)
        });
    }
}

#[test]
fn a_deadlock_shows_for_a_pid_a_cgroup_and_the_whole_host() {
    let machine = Machine::enter();
    machine.change("mkdir /sys/fs/cgroup/hung", "rmdir /sys/fs/cgroup/hung");
    let hung = start_deadlocked(&machine, "/workloads/waits");
    fs::write("/sys/fs/cgroup/hung/cgroup.procs", hung.pid()).unwrap();
    for target in [&format!("--pid {}", hung.pid()), "--cgroup /hung", "--all --no-inline"] {
        let outcome = machine.record(&format!("{QUICK} --wall -d 1 {target}"));
        if !target.contains("--all") {
            outcome.assert_only(&["waits"]);
        }
        if is_linux_5_10() {
            assert!(
                outcome.count(|stack| stack == "waits;[unverified];[waiting: other]") >= 299,
                "{outcome}"
            );
            continue;
        }
        for callers in ["main;audit", "transfer"] {
            assert!(outcome.waiting_in(callers, "lock") >= 200, "{outcome}");
        }
        outcome.assert_none(|stack| stack.starts_with("waits;") && stack.matches(";[").count() > 1);
    }
    if !is_linux_5_10() {
        machine.change("echo 1 >/sys/fs/cgroup/hung/cgroup.freeze", ":");
        wait_until("it is frozen", || {
            machine.sh("cat /sys/fs/cgroup/hung/cgroup.events").contains("frozen 1")
        });
        let outcome = machine.record("--wall -d 0.5 --cgroup /hung");
        assert_eq!(outcome.summary["waiting"]["stopped"], outcome.samples(), "{outcome}");
        assert!(
            outcome.in_kernel(|name| name == "get_signal") > 0 || cfg!(target_arch = "aarch64"),
            "{outcome}"
        );
    }
}

#[test]
fn python_shows_its_deadlock_and_its_gil() {
    let machine = Machine::enter();
    let python = start_deadlocked(&machine, "python3.11 -S /workloads/waits.py");
    let outcome = machine.record(&format!("{QUICK} --wall -d 1 -p {}", python.pid()));
    if is_linux_5_10() {
        return outcome.assert_none(|stack| stack.contains("waits.py"));
    }
    for function in ["audit (waits.py)", "transfer (waits.py)"] {
        assert!(outcome.waiting_in(function, "lock") >= 200, "{outcome}");
    }
    let python = machine.start("rm ready; exec python3.11 -S /workloads/waits.py gil");
    python.let_run(WHILE);
    wait_until("Python spins", || machine.path("ready").exists());
    let profiler = machine.start_recording(&format!("{QUICK} --wall -p {}", python.pid()));
    python.let_run(2.0 * WHILE);
    let outcome = profiler.interrupt();
    for function in ["first (waits.py)", "second (waits.py)"] {
        assert!(outcome.waiting_in(function, "GIL") >= FEWEST_SAMPLES, "{outcome}");
        assert!(outcome.summary["gil_holders"].to_string().contains(function), "{outcome}");
    }
    assert_eq!(outcome.waiting_in("blocked (waits.py)", "GIL"), 0);
}

#[test]
fn a_throttled_cgroup_waits_for_a_cpu() {
    let machine = Machine::enter();
    machine.change(
        "cd /sys/fs/cgroup; echo +cpu >cgroup.subtree_control; mkdir slow",
        "cd /sys/fs/cgroup; rmdir slow; echo -cpu >cgroup.subtree_control",
    );
    let alpha = machine.spin_after("echo $$ >/sys/fs/cgroup/slow/cgroup.procs", "alpha");
    machine.sh("echo 25000 100000 >/sys/fs/cgroup/slow/cpu.max");
    let profiler = machine.start_recording(&format!("{QUICK} --wall --cgroup /slow"));
    alpha.let_run(WHILE);
    let outcome = profiler.interrupt();
    let share = outcome.summary["waiting"]["CPU"].as_f64().unwrap() / outcome.periods();
    assert!(outcome.waiting_in("main", "CPU") >= FEWEST_SAMPLES, "{outcome}");
    assert!((0.6..0.9).contains(&share), "{share}\n{outcome}");
}

#[test]
fn it_works_inside_a_pid_namespace() {
    let machine = Machine::enter();
    let outcome = machine.run(&format!("UNDER='unshare --pid --fork --mount-proc'; profile {QUICK} --wall -d 2 -- /workloads/waits deadlock")).succeeded();
    let reason = if is_linux_5_10() { "other" } else { "lock" };
    assert!(outcome.summary["waiting"][reason].as_u64().unwrap() >= 299, "{outcome}");
    assert!(
        is_linux_5_10() || outcome.waiting_in("main;audit", "lock") >= FEWEST_SAMPLES,
        "{outcome}"
    );
}

#[test]
fn a_wait_names_its_object_and_its_waker() {
    let machine = Machine::enter();
    machine.change("ip link set lo up", ":");
    for mode in ["objects", "locks"] {
        machine.sh("rm -f ready done go; mkfifo go");
        let workload = machine.start(&format!("exec /workloads/wakers {mode} <>go"));
        wait_until("the workload is ready", || machine.path("ready").exists());
        let target = format!("--subprocesses -p {}", workload.pid());
        let profiler = machine.start_recording(&format!("{QUICK} --wall -o {mode}.pb.gz {target}"));
        machine.sh("echo >go");
        wait_until("the workload is done", || machine.path("done").exists());
        profiler.interrupt();
    }
    let labelled = |mode: &str, label: &str| {
        machine
            .run(&format!("exec $BIN report --wall {mode}.pb.gz -o out.folded --label '{label}'"))
    };
    if is_linux_5_10() {
        labelled("locks", "ended_by_process=wakers").failed(1, &["no samples match"]);
        return;
    }
    let objects = machine.read("objects.txt");
    let objects = objects.lines().filter_map(|line| line.split_once(' '));
    for (function, object) in objects.filter(|&(_, object)| object != "-") {
        let outcome = labelled("objects", &format!("waits_on={object}"));
        assert!(outcome.count(|stack| stack.contains(function)) > 0, "{function}\n{outcome}");
    }
    // Under emulation, the walkers have time for only some of the wakers of one burst.
    let by_peer = labelled("objects", "ended_by_process=peer");
    assert!(by_peer.waiting_in("on_pipe", "pipe") > 0, "{by_peer}");
    let by_red = labelled("locks", "ended_by_function=hold_red");
    assert!(by_red.waiting_in("wait_for_red", "lock") > 0, "{by_red}");
    by_red.assert_none(|stack| stack.contains("wait_for_blue"));
    labelled("locks", "ended_by_process=wakers").assert_none(|stack| stack.ends_with("sleep]"));
}

#[test]
fn a_parked_goroutine_has_its_stack_and_its_reason() {
    let machine = Machine::enter();
    machine.change("ip link set lo up", ":");
    let parked = machine.start("rm -f ready; exec /workloads/parked still 0");
    wait_until("the goroutines are parked", || machine.path("ready").exists());
    let outcome = machine.record(&format!("--wall -d 1 -p {}", parked.pid()));
    for (function, reason) in [("sends", "channel"), ("locks", "lock"), ("sleeps", "sleep")] {
        let frames = format!("[goroutines];runtime.goexit;main.{function}");
        assert!(outcome.waiting_in(&frames, reason) > 0, "{function}\n{outcome}");
    }
}

#[test]
fn dump_finds_a_deadlock_or_says_what_the_kernel_lacks() {
    let machine = Machine::enter();
    let hung = start_deadlocked(&machine, "/workloads/waits");
    let dump = machine.run(&format!("exec $BIN dump --fail-on-deadlock --pid {}", hung.pid()));
    if is_linux_5_10() {
        return assert!(dump.stderr.contains("5.15"), "{dump}");
    }
    assert!(dump.code == Some(3) && dump.stdout.contains("Deadlock of 2 threads"), "{dump}");
}
