//! Waits of C programs, on Debian's libc.

use fp_profile_tests::{Running, Scratch, needs, wait_until};

use super::{WALKS, assert_threads, start, start_deadlocked, table};
use crate::service::Cgroup;

fn with_waits() -> Scratch {
    let scratch = Scratch::default();
    scratch.build("waits");
    scratch
}

#[test]
fn each_phase_has_its_share_and_its_reason() {
    needs!(root, "gcc");
    let scratch = with_waits();
    for walk in WALKS {
        let mut process = start(&scratch, "./waits shares 3");
        let profiler =
            scratch.start_recording(&format!("--wall {walk} -F 999 -p {}", process.pid()));
        process.0.stdin.take();
        let outcome = profiler.finish().succeeded();
        let truth = scratch.read("truth");
        let truth = Vec::from_iter(truth.lines().map(|line| line.split_once(' ').unwrap()));
        assert_eq!(truth.len(), 6, "{truth:?}");
        let all_seconds: f64 =
            truth.iter().map(|(_, seconds)| seconds.parse::<f64>().unwrap()).sum();
        let all = outcome.count(|stack| stack.contains(";work;in_")) as f64;
        let miss = (all - 999.0 * all_seconds).abs() - 0.03 * 999.0 * all_seconds;
        outcome.assert_no_miss(miss, &format!("{all} samples in {all_seconds} s"));
        for ((phase, seconds), reason) in
            truth.iter().zip(["", "sleep", "lock", "pipe", "network", "child"])
        {
            let (expected, phase_frame) =
                (100.0 * seconds.parse::<f64>().unwrap() / all_seconds, format!(";work;{phase}"));
            let share = 100.0 * outcome.count(|stack| stack.contains(&phase_frame)) as f64 / all;
            println!("{phase} {walk}: {share:.2}%, and truly {expected:.2}%");
            let miss = ((share - expected).abs() - 2.0) / 100.0 * all;
            outcome.assert_no_miss(miss, &format!("{phase}: {share}%, not {expected}%"));
            // Any phase can also be running, or waiting for a CPU.
            let is_blocked = |stack: &str| {
                stack.contains(&phase_frame)
                    && stack.ends_with(']')
                    && stack.contains("[waiting: ")
                    && !stack.ends_with("CPU]")
            };
            let (blocked, right) = (outcome.count(is_blocked), outcome.waiting_in(phase, reason));
            assert!(100 * (blocked - right) <= all as u64 / 5, "{phase}\n{outcome}");
            assert!(
                reason.is_empty() || 100.0 * right as f64 / all > expected / 2.0,
                "{phase}\n{outcome}"
            );
        }
        outcome.assert_whole(&format!("--wall {walk}"));
    }
}

#[test]
fn a_deadlock_from_before_we_attach_shows_both_stacks() {
    needs!(root, "gcc");
    let scratch = with_waits();
    let process = start_deadlocked(&scratch, "./waits deadlock");
    scratch
        .run(&format!("profile -d 0.2 -p {}", process.pid()))
        .failed(1, &["no samples", "--wall"]);
    for (options, mode) in [("--wall", "wall"), ("--off-cpu --walk-at-start", "off_cpu")] {
        let outcome = scratch.record(&format!("{options} -F 999 -d 0.5 -p {}", process.pid()));
        assert_eq!(outcome.summary["mode"], mode);
        for callers in ["main;audit;pthread_mutex_lock", "start_thread;transfer;pthread_mutex_lock"]
        {
            assert_threads(&outcome, outcome.waiting_in(callers, "lock"), 1.0, 0.05);
        }
        assert_eq!(outcome.summary["verdicts"]["repaired"], outcome.samples(), "{outcome}");
        assert!(
            outcome.stacks.iter().all(|it| it.frames.contains(&"do_futex_[k]".into())),
            "{outcome}"
        );
    }
    // libc has no frame pointers, and a waiting stack says so like any other.
    let outcome = scratch.record(&format!("--wall --no-repair -d 0.2 -p {}", process.pid()));
    outcome.assert_share(100, |stack| stack.contains(";[caller missing];"));
    assert!(outcome.stderr.contains("leave out --no-repair"), "{outcome}");
}

#[test]
fn a_wait_has_one_stack_whether_it_ends_or_not() {
    needs!(root, "gcc");
    let scratch = with_waits();
    let process = start(&scratch, "./waits pool 0");
    for walk in WALKS {
        let outcome = scratch.record(&format!("--wall {walk} -F 999 -d 0.7 -p {}", process.pid()));
        let polls = Vec::from_iter(outcome.stacks.iter().filter(|it| it.user().ends_with("poll]")));
        assert_eq!(polls.len(), 1, "{}", scratch.read("out.folded"));
        assert_threads(&outcome, outcome.samples(), 1.0, 0.03);
    }
}

#[track_caller]
fn assert_pool(threads: u32, seconds: u32) {
    let scratch = with_waits();
    let process = start(&scratch, &format!("./waits pool {threads}"));
    let outcome = scratch.record(&format!("--wall -d {seconds} -p {}", process.pid()));
    let threads = f64::from(threads);
    let waiting = outcome.waiting_in("wait_for_job", "condition");
    assert_threads(&outcome, waiting, threads, threads / 70.0);
    let rows = table(&outcome, "Longest waits");
    assert!(rows[0].contains("poll       slow_request, in poll"), "{outcome}");
    let pool = Vec::from_iter(rows.iter().filter(|row| row.contains("wait_for_job")));
    assert!(pool.iter().any(|row| row.ends_with("(never ran)")), "{outcome}");
    assert_eq!(outcome.summary["waits"][0]["function"], "slow_request");
    assert_eq!(outcome.summary["lost"], 0);
    assert!(!outcome.stderr.contains("left out"), "{outcome}");
}

#[test]
fn idle_threads_do_not_bury_the_one_that_matters() {
    needs!(root, "gcc");
    assert_pool(300, 2);
}

#[test]
#[ignore = "takes most of the machine's pids"]
fn twenty_thousand_threads_are_within_the_limit() {
    needs!(root, "gcc");
    assert_pool(20_000, 2);
}

#[test]
fn threads_past_the_limit_are_counted() {
    needs!(root, "gcc");
    let scratch = with_waits();
    let process = start(&scratch, "./waits pool 99");
    let outcome = scratch.record(&format!("--wall --max-threads 40 -d 1 -p {}", process.pid()));
    assert!(
        outcome.summary["notes"].to_string().contains("the waits of 60 threads are left out"),
        "{outcome}"
    );
    assert_threads(&outcome, outcome.samples(), 40.0, 2.0);
}

#[test]
fn a_rare_long_wait_among_short_ones_is_never_missed() {
    needs!(root, "gcc");
    let scratch = with_waits();
    for walk in WALKS {
        let outcome =
            scratch.record(&format!("--wall {walk} --sample-log log -- ./waits ping-pong 1 5"));
        let log = scratch.read("log");
        let weight = |line: &str| line.split(' ').nth(4).unwrap().parse::<u64>().unwrap();
        // A tenth of a second is 9 or 10 periods. Past its budget, the walk at the start gives no stack.
        let is_stall = |line: &&str| {
            weight(line) >= 9
                && (line.contains(";stall;") || (!walk.is_empty() && line.contains("[unverified]")))
        };
        assert!(log.lines().filter(is_stall).count() >= 5, "{outcome}");
        let seconds = outcome.summary["duration_s"].as_f64().unwrap();
        assert_threads(&outcome, outcome.samples(), 2.0, 0.2 + 0.1 / seconds);
    }
}

#[test]
fn reads_and_writes_wait_for_the_disk() {
    needs!(root, "gcc");
    let scratch = with_waits();
    // The temporary folder may be in memory.
    let file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let outcome = scratch.record(&format!("--off-cpu -F 999 -- ./waits disk 1 {:?}", file.path()));
    for function in ["store", "load"] {
        let blocked = outcome
            .count(|stack| stack.contains(&format!(";{function};")) && !stack.ends_with("CPU]"));
        let for_disk = outcome.waiting_in(function, "disk");
        assert!(for_disk >= 10 && 10 * for_disk >= 9 * blocked, "{function}\n{outcome}");
    }
    assert_eq!(outcome.summary["running"], 0);
}

#[test]
fn two_programs_on_one_cpu_each_wait_for_it_half_the_time() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.sh("gcc -O2 $FP -DSPIN=spin $W/alpha_beta.c -o alpha");
    let spin = || Running::start(scratch.command("taskset").args(["-c", "0", "./alpha", "600"]));
    let (ours, other) = (spin(), spin());
    ours.let_run(0.05);
    let outcomes =
        WALKS.map(|walk| scratch.record(&format!("--wall {walk} -F 999 -d 1 -p {}", ours.pid())));
    // A repeat of this test needs the CPU to itself.
    drop(other);
    ours.pause();
    for outcome in outcomes {
        assert_threads(&outcome, outcome.waiting_in("main", "CPU"), 0.5, 0.15);
        assert_threads(&outcome, outcome.samples(), 1.0, 0.1);
    }
    let outcome = scratch.record(&format!("--wall -d 0.2 -p {}", ours.pid()));
    assert_threads(&outcome, outcome.samples(), 1.0, 0.2);
    assert_eq!(outcome.summary["waiting"]["stopped"], outcome.samples(), "{outcome}");
}

#[test]
fn a_wait_that_nothing_explains_is_other_and_an_idle_target_gets_advice() {
    needs!(root, "gcc", "python3.11");
    let scratch = Scratch::default();
    let script = "import os; open('ready', 'w'); os.read(os.eventfd(0), 8)";
    let process = start(&scratch, &format!("python3.11 -c \"{script}\""));
    let outcome = scratch.record(&format!("--wall -F 999 -d 0.3 -p {}", process.pid()));
    outcome.assert_share(90, |stack| stack.ends_with("[waiting: other]"));
    let mostly_idle = scratch.record("-F 999 -- python3.11 -S -c 'import time; time.sleep(1)'");
    assert!(
        mostly_idle.stderr.contains("mostly idle. To see where it waits, add --wall"),
        "{mostly_idle}"
    );
}

/// The kernel misses the tracepoint for about one freed task in a thousand.
#[test]
#[ignore = "takes ten seconds"]
fn a_new_task_inherits_nothing_from_a_dead_one_at_its_address() {
    needs!(root, "gcc");
    let scratch = with_waits();
    scratch.sh("cp waits other");
    let other = Running::start(scratch.command("./other").args(["forks", "100000000"]));
    let outcome = scratch.record("--wall -F 999 -- ./waits forks 12000");
    assert!(!other.has_exited());
    assert!(outcome.count(|stack| stack.starts_with("waits;")) > 100, "{outcome}");
    outcome.assert_none(|stack| stack.starts_with("other;"));
    let is_first_wait =
        |it: &&fp_profile_tests::Stack| it.frames.contains(&"schedule_tail_[k]".into());
    let first_waits = Vec::from_iter(outcome.stacks.iter().filter(is_first_wait));
    assert!(!first_waits.is_empty(), "no new task waited for its first run\n{outcome}");
    assert!(first_waits.iter().all(|it| !it.user().ends_with("[waiting: other]")), "{outcome}");
}

#[test]
fn kernel_frames_outrank_a_descriptor_that_has_been_reused() {
    needs!(root, "gcc");
    let scratch = with_waits();
    let mut process = start(&scratch, "./waits transfers");
    let are_blocked = format!("cut -d' ' -f3 /proc/{}/task/*/stat | tr -d '\\n'", process.pid());
    wait_until("both threads read", || scratch.sh(&are_blocked) == "SS");
    process.0.stdin.take();
    let sockets = format!("ls -l /proc/{}/fd | grep -c socket", process.pid());
    wait_until("the number is a socket's", || scratch.sh(&sockets).trim() == "3");
    let outcome = scratch.record(&format!("--wall -F 999 -d 0.3 -p {}", process.pid()));
    assert_threads(&outcome, outcome.waiting_in("read_closed", "pipe"), 1.0, 0.1);
    assert_threads(&outcome, outcome.waiting_in("send_file", "network"), 1.0, 0.1);
}

#[test]
#[ignore = "slow"]
fn a_sleeping_process_that_is_moved_into_the_cgroup_is_found() {
    needs!(root, "gcc");
    let scratch = with_waits();
    let cgroup = Cgroup::new("moved");
    let process = start_deadlocked(&scratch, "./waits deadlock");
    let profiler = scratch.start_recording(&format!("--wall -d 5 --cgroup {}", cgroup.0.display()));
    cgroup.add(&process);
    let outcome = profiler.finish().succeeded();
    assert!(outcome.waiting_in("audit", "lock") > 0, "{outcome}");
}
