//! What a wait is on, and who ends it.

use std::io::Write;

use fp_profile_tests::{Outcome, Running, Scratch, needs, wait_until, web_test};

use super::{WALKS, start};

/// Records into `out.pb.gz` while a workload that is `ready` goes on until it is `done`.
fn record_until_done(scratch: &Scratch, workload: &mut Running, options: &str) -> Outcome {
    scratch.sh("rm -f done");
    let profiler =
        scratch.start_recording(&format!("--wall -o out.pb.gz -p {} {options}", workload.pid()));
    workload.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    wait_until("the workload is done", || scratch.path("done").exists());
    profiler.interrupt()
}

/// The samples of `out.pb.gz` that have the label.
fn labelled(scratch: &Scratch, label: &str) -> Outcome {
    let report = r#"exec "$BIN" report --wall out.pb.gz -o out.folded --label "$1""#;
    scratch.spawn_with(report, [label]).finish()
}

fn samples_in(outcome: &Outcome, function: &str) -> u64 {
    outcome.count(|stack| stack.contains(&format!(";{function};")))
}

/// Each function of `wakers objects` has the object that it lists, and is the only one that has.
fn assert_objects(scratch: &Scratch) {
    let objects = scratch.read("objects.txt");
    let objects = Vec::from_iter(objects.lines().map(|line| line.split_once(' ').unwrap()));
    assert!(objects.len() >= 13, "{objects:?}");
    for (function, object) in objects.into_iter().filter(|&(_, object)| object != "-") {
        let outcome = labelled(scratch, &format!("waits_on={object}"));
        assert!(samples_in(&outcome, function) > 0, "{function}\n{outcome}");
        // The peer waits on a pipe of its own.
        outcome.assert_none(|stack| !stack.contains(function) || stack.ends_with("CPU]"));
    }
    // One thread polls this pipe among others, and it has taken the number that another still reads.
    let silent = labelled(scratch, &format!("waits_on={}", scratch.read("silent.txt")));
    silent.failed(1, &["no samples match"]);
}

#[test]
fn an_open_wait_names_its_peer_file_pipe_or_lock() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("wakers");
    let workload = start(&scratch, "./wakers objects");
    scratch.record(&format!("--wall -d 0.2 -o out.pb.gz -p {}", workload.pid()));
    assert_objects(&scratch);
    labelled(&scratch, "ended_by_process=peer").failed(1, &["no samples match"]);

    let dump = scratch.sh(&format!("$BIN dump --pid {}", workload.pid()));
    let objects = scratch.read("objects.txt");
    let peer = objects.lines().find_map(|line| line.strip_prefix("on_poll ")).unwrap();
    assert!(dump.contains(&format!("on {peer}")), "{dump}");
}

#[test]
fn an_ended_wait_names_its_object_and_the_function_of_a_waker_in_the_target() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("wakers");
    for (walk, target) in WALKS.into_iter().zip(["--subprocesses", ""]) {
        let mut workload = start(&scratch, "./wakers objects");
        record_until_done(&scratch, &mut workload, &format!("{walk} {target}"));
        assert_objects(&scratch);
        let [by_peer, by_answer, by_release] =
            ["process=peer", "function=answer", "function=release"]
                .map(|label| labelled(&scratch, &format!("ended_by_{label}")));
        assert!(samples_in(&by_release, "on_mutex") > 0, "{by_release}");
        by_release.assert_none(|stack| !stack.contains("on_mutex"));
        labelled(&scratch, "ended_by_function=interrupt").failed(1, &["no samples match"]);
        // Under load, the kernel may leave a packet to another thread, which is rightly not named.
        let over_ip = ["on_tcp", "on_accepted", "on_udp", "on_poll", "on_select", "on_epoll"];
        assert!(over_ip.iter().any(|function| samples_in(&by_peer, function) > 0), "{by_peer}");
        for function in ["on_local", "on_pipe", "on_poll_two", "on_reused", "on_flock", "on_fcntl"]
        {
            assert!(samples_in(&by_peer, function) > 0, "{function}\n{by_peer}");
            let is_named = samples_in(&by_answer, function) > 0;
            assert_eq!(is_named, !target.is_empty(), "{function}\n{by_answer}");
        }
    }
}

#[test]
fn waiting_for_a_mutex_goes_to_its_holder_and_a_sleep_to_no_bystander() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("wakers");
    // On one CPU, most timers interrupt the bystander.
    let on_one_cpu = "taskset -c $(taskset -pc $$ | grep -o '[0-9]*$')";
    let mut workload = start(&scratch, &format!("{on_one_cpu} ./wakers locks"));
    let all = record_until_done(&scratch, &mut workload, "");
    assert!(all.waiting_in("hold_red", "sleep") >= 10, "{all}");
    let attributed = labelled(&scratch, "ended_by_process=wakers");
    attributed.assert_none(|stack| stack.ends_with("sleep]") || stack.ends_with("CPU]"));
    for colour in ["red", "blue"] {
        let (waiter, by_holder) = (
            format!("wait_for_{colour}"),
            labelled(&scratch, &format!("ended_by_function=hold_{colour}")),
        );
        let [right, attributed] =
            [&by_holder, &attributed].map(|it| it.waiting_in(&waiter, "lock"));
        println!(
            "{colour}: {right} of {attributed}, and {} in all",
            all.waiting_in(&waiter, "lock")
        );
        assert!(right >= 10 && 100 * right >= 99 * attributed, "{right} of {attributed}\n{all}");
        by_holder.assert_none(|stack| stack.contains("wait_for_") && !stack.contains(&waiter));
    }
}

#[test]
#[ignore = "starts a JVM twice; `cargo xtask test --full` runs it"]
fn a_contended_monitor_is_ended_by_its_holder() {
    needs!(root, "java", "javac");
    let scratch = Scratch::default();
    scratch.sh("javac -d . $W/Monitor.java");
    for mode in ["-Xint", "-Xcomp -XX:-TieredCompilation -XX:CompileOnly=Monitor::hold"] {
        let mut workload = start(&scratch, &format!("java {mode} Monitor >/dev/null"));
        record_until_done(&scratch, &mut workload, "");
        let by_holder = labelled(&scratch, "ended_by_function=Monitor.hold");
        assert!(by_holder.count(|stack| stack.contains("Monitor.enter")) >= 10, "{by_holder}");
    }
}

#[test]
fn in_the_viewer_a_wait_leads_to_its_waker() {
    needs!(root, "gcc", "chromium");
    let Some(test) = web_test("wakers.ts") else { return };
    let scratch = Scratch::default();
    scratch.build("wakers");
    let mut workload = start(&scratch, "./wakers locks");
    record_until_done(&scratch, &mut workload, "-o out.html");
    scratch.sh(&test);
}
