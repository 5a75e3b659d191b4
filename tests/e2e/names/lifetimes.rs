//! Processes, threads and libraries that come and go.

use std::fs;
use std::process::Stdio;

use fp_profile_tests::{Running, Scratch, Steal, is_full_run, needs, wait_until};

use super::{attach, start, twins};

#[test]
fn exec_keeps_the_pid_and_changes_every_name() {
    needs!(root, "gcc");
    // Not position-independent, so that both have their code at the same addresses.
    let scratch = twins("-no-pie");
    let outcome = scratch.record("-F 999 -- ./alpha 0.5 ./omega 1");
    let is_right =
        |stack: &str, name| stack.starts_with(name) && stack.contains(&format!(";main;{name}"));
    outcome.assert_share(98, |stack| is_right(stack, "alpha") || is_right(stack, "omega"));
    outcome.assert_share(25, |stack| is_right(stack, "alpha"));
    outcome.assert_none(|stack| stack.contains("alpha") && stack.contains("omega"));
}

#[test]
fn short_lived_children_are_named_after_they_are_gone() {
    needs!(root, "gcc");
    let scratch = twins("-no-pie -static");
    let pairs = if is_full_run() { 1000 } else { 40 };
    let script = format!("for i in $(seq {pairs}); do ./alpha 0.05 & ./omega 0.05; wait; done");
    let outcome = scratch.record(&format!("-F 499 --no-inline -- sh -c '{script}'"));
    // The rest is the shell, and the kernel's work in fork, exec and exit.
    let in_main =
        outcome.count(|stack| stack.contains(";main;alpha") || stack.contains(";main;omega"));
    assert!(in_main as f64 > 0.98 * 499.0 * 0.1 * f64::from(pairs) - 100.0, "{outcome}");
    outcome.assert_none(|stack| stack.contains("alpha") && stack.contains("omega"));
}

#[test]
fn a_reused_pid_gets_its_own_names() {
    needs!(root, "gcc", "unshare");
    let scratch = twins("-no-pie");
    // The next pid can be chosen in a PID namespace of our own, with the profiler inside it.
    let run = "echo 499 > /proc/sys/kernel/ns_last_pid; ./$name 0.1 & echo $!; wait";
    let script = format!("for name in $(yes alpha omega | head -8); do {run}; done");
    let under = "UNDER='unshare --pid --fork --mount-proc'";
    let outcome =
        scratch.run(&format!("{under}; profile -F 999 -- bash -c '{script}'")).succeeded();
    // The symbolizer may take that pid as it starts, and then the next one is reused.
    assert!(
        outcome.stdout.lines().all(|pid| ["500", "501", "502"].contains(&pid)),
        "{}",
        outcome.stdout
    );
    outcome.assert_share(45, |stack| stack.contains(";main;alpha"));
    outcome.assert_share(45, |stack| stack.contains(";main;omega"));
    outcome.assert_none(|stack| stack.contains("alpha") && stack.contains("omega"));
}

#[test]
fn a_library_that_takes_anothers_place_has_its_own_names() {
    needs!(root, "gcc");
    let scratch = twins("-shared -fPIC");
    scratch.build("lifetimes");
    scratch.sh("mv alpha libalpha.so; mv omega libomega.so");
    let outcome = scratch.record("-F 999 --no-inline -- ./lifetimes plugins");
    outcome.assert_share(98, |stack| {
        stack.ends_with("with_alpha;call;alpha") || stack.ends_with("with_omega;call;omega")
    });
    outcome.assert_none(|stack| stack.contains("alpha") && stack.contains("omega"));
}

#[test]
fn threads_are_named_after_the_first_one_has_gone() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("lifetimes");
    let is_right = |stack: &str| stack.starts_with("lifetimes;") && stack.ends_with(";brief");
    scratch.record("-F 499 -- ./lifetimes threads 1.5").assert_share(98, is_right);
    attach(&scratch, &start(&scratch, "./lifetimes threads 60"), "").assert_share(98, is_right);
}

#[test]
fn missed_mapping_records_cost_names_but_never_give_wrong_ones() {
    needs!(root, "gcc");
    let scratch = twins("-no-pie");
    scratch.sh("mkfifo go");
    let script =
        "read word < go; for i in $(seq 1500); do /bin/true; done; exec ./alpha 0.3 ./omega 60";
    let workload = Running::start(scratch.command("taskset").args(["1", "sh", "-c", script]));
    let profiler = scratch.start_recording(&format!("-F 499 -p {}", workload.pid()));
    profiler.process.pause();
    scratch.sh("echo > go");
    wait_until("the last exec", || {
        fs::read(format!("/proc/{}/comm", workload.pid())).unwrap() == b"omega\n"
    });
    let steal = Steal::from_now();
    profiler.process.signal(rustix::process::Signal::CONT);
    workload.let_run(1.0);
    let outcome = profiler.interrupt();
    assert!(outcome.stderr.contains("records were missed"), "{outcome}");
    let named_omega = outcome.count(|stack| stack.contains(";main;omega"));
    steal.assert_cpu_time(named_omega as f64 / 499.0, 1.0, 0.2);
    outcome.assert_none(|stack| {
        stack.contains(";main;alpha") || (stack.starts_with("alpha") && stack.contains("omega"))
    });
}

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn a_parallel_build_is_all_in_known_files() {
    needs!(root, "gcc", "make");
    let scratch = Scratch::default();
    let files = if is_full_run() { 300 } else { 150 };
    scratch.sh(&format!(
        "for i in $(seq {files}); do cp $W/wide.c f$i.c; done; echo 'all:' f{{1..{files}}}.o > Makefile"
    ));
    let steal = Steal::from_now();
    let outcome = scratch.record("-F 499 --no-inline -- bash -c 'make -s -j2 CFLAGS=-O2; times'");
    let seconds = |time: &str| {
        let (minutes, seconds) = time.trim_end_matches('s').split_once('m').unwrap();
        60.0 * minutes.parse::<f64>().unwrap() + seconds.parse::<f64>().unwrap()
    };
    let expected = 499.0 * outcome.stdout.split_whitespace().map(seconds).sum::<f64>();
    let is_user = |frame: &&String| {
        !frame.ends_with("_[k]")
            && !["[truncated]", "[unverified]", "[caller missing]", "[too deep]"]
                .contains(&frame.as_str())
    };
    let frames = |is_counted: fn(&&String) -> bool| -> u64 {
        let count = |stack: &fp_profile_tests::Stack| {
            stack.frames[1..].iter().filter(is_user).filter(is_counted).count() as u64
                * stack.samples
        };
        outcome.stacks.iter().map(count).sum()
    };
    let (all, unknown) =
        (frames(|_| true), frames(|frame| frame.starts_with('[') && frame.ends_with(']')));
    println!(
        "{} samples of {expected:.0} expected; {unknown} of {all} user frames in no known file",
        outcome.samples()
    );
    steal.assert_cpu_time(outcome.samples() as f64 / 499.0, expected / 499.0, 0.05);
    assert!(unknown * 20 <= all, "{outcome}");
}

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn descriptors_and_memory_stay_flat_over_many_binaries() {
    needs!(root, "gcc");
    let scratch = twins("-static-pie");
    let per_round = if is_full_run() { 2500 } else { 600 };
    scratch.sh("strip -g alpha; mkfifo go done");
    let round = format!("for i in $(seq {per_round}); do cp alpha p$i; ./p$i 0.004; rm p$i; done");
    let script = format!("while read word < go; do {round}; echo > done; done");
    let profiler = scratch
        .spawn(&format!("ulimit -n 1024; profile -v -F 499 -- sh -c '{script}'"))
        .once_sampling();
    let agent = profiler.process.pid();
    let after_round = || {
        scratch.sh("echo > go; read word < done");
        let pids = format!("{agent} $(pgrep -P $(pgrep -P {agent} -x fp-launcher))");
        let measure = |each: &str| -> u64 {
            let counts = scratch.sh(&format!("for pid in {pids}; do {each}; done"));
            counts.split_whitespace().map(|count| count.parse::<u64>().unwrap()).sum()
        };
        // The 64 most recent files stay open, with three descriptors each.
        wait_until("files are let go", || measure("ls /proc/$pid/fd | wc -l") < 300);
        measure("awk '/RssAnon/ { print $2 }' /proc/$pid/status")
    };
    let (first, second) = (after_round(), after_round());
    let outcome = profiler.interrupt();
    println!("heap after each round: {first} KiB, {second} KiB");
    assert!(second < first + first / 4 + 4096);
    let named = outcome.count(|stack| stack.contains(";main;alpha"));
    let unnamed = outcome.count(|stack| {
        stack.starts_with('p') && (stack.contains(";[p") || stack.contains("[unknown]"))
    });
    assert!(named > per_round && unnamed * 50 <= named, "{named} named, {unnamed} not\n{outcome}");
}

#[test]
fn forks_and_renames_do_not_copy_a_process_s_mappings() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("lifetimes");
    let mut process =
        Running::start(scratch.command("./lifetimes").arg("mappings").stdin(Stdio::piped()));
    wait_until("it has its mappings", || scratch.path("ready").exists());
    let profiler = scratch.start_recording(&format!("--no-inline -p {}", process.pid()));
    process.0.stdin.take();
    let peak =
        profiler.finish().succeeded().summary["overhead"]["peak_rss_bytes"].as_u64().unwrap();
    // Each of 600 copies would take a megabyte.
    assert!(peak < 80 << 20, "{peak}");
}
