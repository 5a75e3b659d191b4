//! Java's monitors and locks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fp_profile_tests::{Scratch, comes_true, needs, other_versions, wait_until};
use serde_json::{Value, json};

use super::{Dump, IN_NAMESPACE, Workload, items};

/// Each thread of `Locks.java` that wants a lock, with the lock and its holder.
const WAITS: [(&str, &str, Option<&str>); 14] = [
    ("monitor-a", "monitor of Locks$Ledger", Some("monitor-b")),
    ("monitor-b", "monitor of Locks$Account", Some("monitor-a")),
    ("lock-a", "ReentrantLock", Some("lock-b")),
    ("lock-b", "ReentrantLock", Some("lock-a")),
    ("mixed-a", "ReentrantReadWriteLock", Some("mixed-b")),
    ("mixed-b", "monitor of int[][]", Some("mixed-a")),
    ("notified", "monitor of long[]", Some("notifier")),
    ("notifier", "monitor of byte[]", Some("notified")),
    ("timed-a", "ReentrantLock", Some("timed-b")),
    ("timed-b", "ReentrantLock", Some("timed-a")),
    ("bystander", "monitor of Locks$Account", Some("monitor-a")),
    ("static", "monitor of Locks$Ledger[].class", Some("keeper")),
    ("reader", "ReentrantReadWriteLock", Some("keeper")),
    ("writer", "ReentrantReadWriteLock", None),
];

fn compiled() -> Scratch {
    let scratch = Scratch::default();
    scratch.sh("javac --release 11 -d . $W/Locks.java");
    scratch
}

fn start(scratch: &Scratch, java: &str, mode: &str) -> Workload {
    let workload = Workload::start(scratch, &format!("{java} -Xmx128m Locks {mode}"));
    wait_until("the JVM is ready", || scratch.path("ready").exists());
    workload
}

fn quoted(java: &Path) -> String {
    format!("'{}'", java.display())
}

fn all_versions() -> Vec<PathBuf> {
    [vec!["java".into()], other_versions("java")].concat()
}

fn accepts(scratch: &Scratch, java: &str) -> bool {
    scratch.sh(&format!("if {java} -version >/dev/null 2>&1; then echo yes; fi")).contains("yes")
}

/// The lock and the holder's name, by the name of each thread that waits for a Java lock.
fn waits(dump: &Dump) -> BTreeMap<&str, Value> {
    let is_java = |on: &str| on.starts_with("monitor") || on.starts_with("Reentrant");
    let mut waits = BTreeMap::new();
    for stack in dump.stacks() {
        for thread in items(&stack["threads"]).filter(|it| it["on"].as_str().is_some_and(is_java)) {
            let wait = json!([thread["on"], stack["holder"]["name"]]);
            waits.insert(thread["name"].as_str().unwrap_or_default(), wait);
        }
    }
    waits
}

fn cycles(dump: &Dump, kind: &str) -> Value {
    let mut all = Vec::from_iter(items(&dump.cycles(kind, "name")).cloned());
    all.sort_by_key(Value::to_string);
    all.into()
}

/// Takes dumps until `view` of one is `expected`, as a thread may still be on its way to its wait.
#[track_caller]
fn dump_with(
    scratch: &Scratch,
    workload: &Workload,
    view: impl Fn(&Dump) -> Value,
    expected: &Value,
) -> Dump {
    let take = || Dump::of(scratch, &format!("-s --pid {}", workload.pid()));
    let mut last = None;
    comes_true(|| view(last.insert(take())) == *expected);
    let dump = last.unwrap();
    assert_eq!(view(&dump), *expected, "{:#}", dump.0);
    dump
}

/// Neither `Object.wait` nor `Condition.await` is among the waits, though the keeper has their locks.
fn check_stuck(scratch: &Scratch, java: &str, mode: &str) -> (Workload, Dump) {
    println!("{java} {mode}");
    let workload = start(scratch, java, mode);
    let view =
        |dump: &Dump| json!([waits(dump), cycles(dump, "deadlocks"), cycles(dump, "other_cycles")]);
    let expected = json!([
        BTreeMap::from(WAITS.map(|(thread, lock, holder)| (thread, json!([lock, holder])))),
        [
            ["lock-a", "lock-b"],
            ["mixed-a", "mixed-b"],
            ["monitor-a", "monitor-b"],
            ["notified", "notifier"]
        ],
        [["timed-a", "timed-b"]],
    ]);
    let dump = dump_with(scratch, &workload, view, &expected);
    for name in ["in-wait", "in-await"] {
        assert_eq!(dump.of_thread(name)["holder"], Value::Null, "{:#}", dump.0);
    }
    (workload, dump)
}

#[test]
fn monitors_and_locks_have_their_holders_and_four_cycles_are_deadlocks() {
    needs!(root, "javac");
    check_stuck(&compiled(), "java", "moved");
}

#[test]
#[ignore = "needs other versions of Java"]
fn each_version_agrees_with_jstack() {
    needs!(root, "javac", "jstack");
    let scratch = compiled();
    for java in all_versions() {
        let (workload, dump) = check_stuck(&scratch, &quoted(&java), "stuck");
        let jstack = quoted(&java.with_file_name("jstack"));
        let report = scratch.sh(&format!("{jstack} {}", workload.pid()));
        let (lines, waits) = (Vec::from_iter(report.lines()), waits(&dump));
        let mut compared = 0;
        for paragraph in lines.windows(3) {
            if let Some((_, holder)) = paragraph[2].split_once("which is held by ") {
                let [waiter, holder] = [paragraph[0], holder].map(|it| it.trim_matches(['"', ':']));
                assert_eq!(waits[waiter][1], holder, "{report}");
                compared += 1;
            }
        }
        assert!(compared >= 8, "{report}");
    }
}

#[test]
#[ignore = "needs other versions of Java"]
fn holders_are_found_while_each_collector_moves_the_locks() {
    needs!(root, "javac", "unshare");
    let scratch = compiled();
    check_stuck(&scratch, &format!("{IN_NAMESPACE} java"), "stuck");
    for options in [
        "-XX:+UseG1GC",
        "-XX:+UseParallelGC -XX:-UseCompressedOops",
        "-XX:+UseSerialGC -XX:-UseCompressedClassPointers",
        "-XX:+UseShenandoahGC",
        "-XX:+UseCompactObjectHeaders",
        "-XX:LockingMode=1",
        "-XX:LockingMode=2",
    ] {
        let command =
            |java: PathBuf| format!("{} -XX:+UnlockExperimentalVMOptions {options}", quoted(&java));
        let commands = all_versions().into_iter().map(command);
        let commands = Vec::from_iter(commands.filter(|java| accepts(&scratch, java)));
        assert!(!commands.is_empty(), "no version has {options}");
        commands.iter().for_each(|java| drop(check_stuck(&scratch, java, "moving")));
    }
}

#[test]
#[ignore = "needs other versions of Java"]
fn under_zgc_a_lock_may_be_unknown_but_is_never_wrong() {
    needs!(root, "javac");
    let scratch = compiled();
    for java in all_versions() {
        let java = format!("{} -XX:+UnlockExperimentalVMOptions -XX:+UseZGC", quoted(&java));
        let workload = start(&scratch, &java, "moved");
        let has_deadlock = |dump: &Dump| {
            let monitors = json!(["monitor-a", "monitor-b"]);
            json!(items(&cycles(dump, "deadlocks")).any(|cycle| *cycle == monitors))
        };
        let dump = dump_with(&scratch, &workload, has_deadlock, &json!(true));
        for (thread, wait) in waits(&dump) {
            let (_, lock, holder) = WAITS.into_iter().find(|it| it.0 == thread).unwrap();
            assert!(wait[0] == lock || wait[0] == "monitor", "{java}: {thread} {wait}");
            assert!(wait[1] == json!(holder) || wait[1].is_null(), "{java}: {thread} {wait}");
        }
    }
}

#[test]
#[ignore = "needs other versions of Java"]
fn a_pinned_virtual_thread_deadlocks_as_its_carrier() {
    needs!(root, "javac");
    let scratch = compiled();
    let has_virtual_threads = |java: &PathBuf| {
        let mut javap = scratch.command(java.with_file_name("javap"));
        javap.arg("java.lang.VirtualThread").output().unwrap().status.success()
    };
    let versions = Vec::from_iter(all_versions().into_iter().filter(has_virtual_threads));
    assert!(!versions.is_empty(), "no version has virtual threads");
    for java in versions {
        let (workload, carrier) = (start(&scratch, &quoted(&java), "virtual"), "ForkJoinPool-1-");
        let view = |dump: &Dump| json!([cycles(dump, "deadlocks"), waits(dump).get("bystander")]);
        let expected = json!([[[carrier, "platform"]], ["ReentrantLock", carrier]]);
        let dump = dump_with(&scratch, &workload, view, &expected);
        assert!(dump.0["notes"].to_string().contains("parked virtual threads"), "{:#}", dump.0);
    }
}

#[test]
#[ignore = "takes minutes"]
fn a_busy_java_program_has_no_deadlock() {
    needs!(root, "javac");
    let scratch = compiled();
    for java in all_versions() {
        let (workload, mut holders) = (start(&scratch, &quoted(&java), "busy"), 0);
        for _ in 0..50 {
            let dump = Dump::of(&scratch, &format!("--pid {}", workload.pid()));
            let cycles = [&dump.0["deadlocks"], &dump.0["other_cycles"]];
            assert_eq!(cycles, [&json!([]); 2], "{:#}", dump.0);
            holders += waits(&dump).values().filter(|wait| wait[1].is_string()).count();
        }
        assert!(holders > 0, "{}", java.display());
    }
}
