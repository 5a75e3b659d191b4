//! Suspended asyncio tasks.

use std::collections::BTreeMap;

use fp_profile_tests::{Running, Scratch, needs, other_pythons, python, wait_until};

use super::{assert_threads, start, table};

#[track_caller]
fn assert_chains(python: &str) {
    let scratch = Scratch::default();
    let process = start(&scratch, &format!("{python} $W/tasks.py"));
    let outcome = scratch.record(&format!("--wall -F 999 -d 2 -p {}", process.pid()));
    let chain = |frames: &[String]| {
        Vec::from_iter(frames.iter().filter_map(|it| it.split(' ').next())).join(" ")
    };
    let tasks = outcome.stacks.iter().filter(|it| it.frames[1] == "[tasks]");
    let mut chains = BTreeMap::from_iter(
        tasks.map(|it| (chain(&it.frames[2..it.frames.len() - 1]), it.samples)),
    );
    for (chain, tasks) in [
        ("main", 1.0),
        ("plain forever", 4.0),
        ("iterates rows forever", 1.0),
        ("enters _AsyncGeneratorContextManager.__aenter__ connection forever", 1.0),
        ("wraps forever", 1.0),
        ("delegates legacy forever", 1.0),
        ("traced forever", 2.0),
        ("slotted forever", 1.0),
        ("stepped Stepped.__await__ forever", 1.0),
        ("concealed [unverified]", 1.0),
        ("in_python_task Future.__await__", 2.0),
    ] {
        assert_threads(&outcome, chains.remove(chain).unwrap_or(0), tasks, tasks / 20.0);
    }
    let cut = outcome.count(|stack| stack.contains(";concealed (tasks.py);[unverified];"));
    assert!(outcome.summary["verdicts"]["unverified"].as_u64().unwrap() >= cut, "{outcome}");
    chains.remove("changes left left_inner sleep __sleep0");
    chains.remove("changes right right_inner sleep __sleep0");
    // A thread can lose its CPU just as it resumes or suspends a task, whose stack then hides what it awaits.
    chains.remove("changes [unverified]");
    assert!(chains.is_empty(), "torn chains: {chains:#?}");
    assert!(outcome.summary["dropped_tasks"].as_u64().unwrap() > 0, "{outcome}");
    assert!(outcome.stderr.contains("the stack changed while it was read"), "{outcome}");
}

#[test]
fn every_kind_of_chain_is_whole_and_none_is_torn() {
    needs!(root, "python3.11");
    let Some(python) = python() else { return };
    assert_chains(python.to_str().unwrap());
    assert_chains("/usr/bin/python3.11");
    Scratch::default().run("profile --tasks -- true").failed(2, &["required"]);
    let outcome = Scratch::default().record("--wall --tasks -- sleep 0.1");
    assert!(outcome.stderr.contains("--tasks has no effect"), "{outcome}");
}

#[test]
#[ignore = "needs four more interpreters"]
fn chains_on_the_versions_between() {
    needs!(root);
    other_pythons().iter().for_each(|python| assert_chains(python.to_str().unwrap()));
}

#[test]
fn a_slow_endpoint_of_uvicorn_awaits_its_back_end() {
    needs!(root, "curl");
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    let run = |script: String| Running::start(scratch.command("bash").args(["-c", &script]));
    let python = python.display();
    let _inventory = run(format!("exec {python} $W/shop.py"));
    let shop = run(format!(
        "exec {python} -m uvicorn --app-dir $W --uds shop.sock --lifespan off --log-level error shop:app"
    ));
    wait_until("both listen", || {
        scratch.path("shop.sock").exists() && scratch.path("inventory.sock").exists()
    });
    let profiler = scratch.start_recording(&format!("--wall -p {}", shop.pid()));
    let answers = scratch.sh("for i in 1 2 3 4 5; do curl -s --retry 9 --retry-all-errors --unix-socket shop.sock localhost/{health,checkout}; done");
    assert_eq!(answers, "ok\n3\n".repeat(5));
    let outcome = profiler.interrupt();
    let chain = "app (shop.py);checkout (shop.py);ask_inventory (shop.py);StreamReader.readline (streams.py)";
    // Five requests of a fifth of a second each.
    assert!(outcome.waiting_in(chain, "await") >= 90, "{outcome}");
    outcome.assert_none(|stack| stack.contains("[tasks]") && stack.contains("health"));
    assert!(
        table(&outcome, "Longest waits").iter().any(|row| row.contains("ask_inventory (shop.py)")),
        "{outcome}"
    );
}

#[test]
fn a_hundred_thousand_tasks_are_all_found_even_by_a_recording_that_ends_first() {
    needs!(root);
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    let process = start(&scratch, &format!("{} $W/tasks.py 100000", python.display()));
    let outcome = scratch.record(&format!("--wall -F 999 -d 0.2 -p {}", process.pid()));
    let samples = outcome.waiting_in("plain (tasks.py)", "await");
    assert!(samples > 0 && samples.is_multiple_of(100_000), "{outcome}");
    assert_eq!(outcome.summary["dropped_tasks"], 0, "{outcome}");
}

#[test]
#[ignore = "slow"]
fn a_slow_reading_of_many_tasks_stands_for_all_the_time_until_the_next() {
    needs!(root);
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    let process = start(&scratch, &format!("{} $W/tasks.py 5000", python.display()));
    let outcome = scratch.record(&format!("--wall -d 3 -o tasks.pb.gz -p {}", process.pid()));
    assert_threads(&outcome, outcome.waiting_in("plain (tasks.py)", "await"), 5000.0, 250.0);

    scratch.record(&format!("--wall --no-tasks -d 0.2 -o threads.pb.gz -p {}", process.pid()));
    let diff = scratch.run("$BIN diff threads.pb.gz tasks.pb.gz");
    assert!(diff.stdout.contains("100.0   100.0    +0.0  waiting: poll"), "{}", diff.stdout);
    assert!(diff.stderr.contains("only one has asyncio tasks"), "{diff}");
}
