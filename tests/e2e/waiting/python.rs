//! Locks and the GIL.

use fp_profile_tests::{Scratch, needs, other_pythons, python};

use super::{WALKS, assert_threads, start, start_deadlocked, table};

#[track_caller]
fn assert_locks_and_gil(python: &str) {
    let scratch = Scratch::default();
    let process = start_deadlocked(&scratch, &format!("{python} $W/waits.py deadlock"));
    let outcome = scratch.record(&format!("--wall -F 999 -d 0.5 -p {}", process.pid()));
    for callers in
        ["deadlock (waits.py);audit (waits.py)", "Thread.run (threading.py);transfer (waits.py)"]
    {
        assert_threads(&outcome, outcome.waiting_in(callers, "lock"), 1.0, 0.05);
    }
    let has_gil = !scratch.sh(&format!("{python} -VV")).contains("free-threading");
    let process = start(&scratch, &format!("{python} $W/waits.py gil"));
    process.let_run(0.05);
    for walk in WALKS {
        let outcome = scratch.record(&format!("--wall {walk} -F 499 -d 1.5 -p {}", process.pid()));
        assert_threads(&outcome, outcome.waiting_in("blocked (waits.py)", "lock"), 1.0, 0.05);
        assert_eq!(outcome.waiting_in("blocked (waits.py)", "GIL"), 0);
        for function in ["first (waits.py)", "second (waits.py)"] {
            let (waiting, computing) = (
                outcome.waiting_in(function, "GIL"),
                outcome.count(|stack| stack.ends_with(function)),
            );
            let share = |waiting| 100.0 * waiting as f64 / (waiting + computing) as f64;
            println!(
                "{python} {walk}: {function} waits for the GIL {:.1}% of the time",
                share(waiting)
            );
            // On one CPU, a thread that drops the GIL is preempted before it can wait for it again.
            let at_most = waiting + outcome.waiting_in(function, "CPU");
            let is_half = share(waiting) > 20.0 && share(waiting) < 62.0 && share(at_most) > 38.0;
            assert!(if has_gil { is_half } else { share(waiting) < 0.1 }, "{outcome}");
            assert_eq!(
                outcome.summary["gil_holders"].to_string().contains(function),
                has_gil,
                "{outcome}"
            );
        }
    }
}

#[test]
fn a_lock_is_a_lock_and_the_gil_is_shared_on_the_newest_version() {
    needs!(root);
    let Some(python) = python() else { return };
    assert_locks_and_gil(python.to_str().unwrap());
}

#[test]
#[ignore = "needs five more interpreters"]
fn a_lock_is_a_lock_and_the_gil_is_shared_on_the_older_versions() {
    needs!(root, "python3.11");
    assert_locks_and_gil("/usr/bin/python3.11");
    other_pythons().iter().for_each(|python| assert_locks_and_gil(python.to_str().unwrap()));
}

#[test]
fn only_a_function_that_keeps_others_from_the_gil_is_named() {
    needs!(root, "python3.11");
    let scratch = Scratch::default();
    let process = start(&scratch, "python3.11 $W/waits.py holder");
    for options in ["--wall", "--off-cpu", "--wall --walk-at-start"] {
        let outcome = scratch.record(&format!("{options} -F 499 -d 1 -p {}", process.pid()));
        let holders = outcome.summary["gil_holders"].as_array().unwrap();
        let samples_of = |name: &str| {
            let holder = holders.iter().find(|it| it["function"] == name);
            holder.map_or(0, |it| it["samples"].as_u64().unwrap())
        };
        assert!(20 * samples_of("alone (waits.py)") < outcome.periods() as u64, "{outcome}");
        // A walk at the start of the sleep comes before anybody waits.
        if !options.contains("start") {
            let held = samples_of("keeps_the_gil (waits.py)");
            assert_threads(&outcome, held, 0.45, 0.15);
            // The sleep ends just as its waiter times out, and runs to block again.
            assert!(
                10 * held >= 9 * outcome.summary["waiting"]["GIL"].as_u64().unwrap(),
                "{outcome}"
            );
            assert!(table(&outcome, "Held the GIL")[0].contains("keeps_the_gil"), "{outcome}");
        }
    }
}

#[test]
fn a_holder_is_named_only_for_the_time_that_the_gil_is_wanted() {
    needs!(root, "python3.11");
    let outcome = Scratch::default().record("--wall -F 499 -- python3.11 $W/waits.py late");
    let holder = &outcome.summary["gil_holders"][0];
    let [held, wanted] =
        [&holder["samples"], &outcome.summary["waiting"]["GIL"]].map(|it| it.as_u64().unwrap());
    assert_eq!(holder["function"], "mostly_alone (waits.py)");
    assert!(held <= wanted + wanted / 2 && 2 * held >= wanted, "{outcome}");
}

#[test]
fn a_daemon_thread_keeps_its_python_frames_when_the_program_exits() {
    needs!(root);
    let Some(python) = python() else { return };
    let outcome =
        Scratch::default().record(&format!("--wall -- {} $W/waits.py exits", python.display()));
    assert!(outcome.waiting_in("blocked (waits.py)", "lock") >= 140, "{outcome}");
}
