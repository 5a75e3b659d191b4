//! `fp-profile dump`, on programs whose threads are blocked for good.

mod java;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::CommandExt;

use fp_profile_tests::{Running, Scratch, needs, wait_until};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

const IN_NAMESPACE: &str = "unshare --pid --fork --kill-child";

/// A command and its descendants, which end with the test.
struct Workload(Running);

impl Workload {
    fn start(scratch: &Scratch, command: &str) -> Self {
        scratch.sh("rm -f ready");
        let mut shell = scratch.command("bash");
        Self(Running::start(shell.args(["-c", &format!("exec {command}")]).process_group(0)))
    }

    /// Returns once there are that many threads, and none of them has run between two looks.
    fn blocked(scratch: &Scratch, command: &str, threads: usize) -> Self {
        let workload = Self::start(scratch, command);
        wait_until("the workload is ready", || scratch.path("ready").exists());
        let look = || {
            let status =
                |tid| fs::read_to_string(format!("/proc/{tid}/status")).unwrap_or_default();
            let is_telling =
                |line: &&str| line.starts_with("State:") || line.contains("ctxt_switches");
            let of_thread = |tid| String::from_iter(status(tid).lines().filter(is_telling));
            Vec::from_iter(workload.tids().into_iter().map(of_thread))
        };
        wait_until("all threads are blocked", || {
            let first = look();
            first.len() == threads
                && first.iter().all(|it| it.contains("sleeping"))
                && first == look()
        });
        workload
    }

    fn pid(&self) -> u64 {
        self.0.0.id().into()
    }

    fn tids(&self) -> Vec<u64> {
        let (mut pids, mut tids) = (vec![self.pid().to_string()], Vec::new());
        while let Some(pid) = pids.pop() {
            for task in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
                tids.push(task.file_name().to_str().unwrap().parse().unwrap());
                let children = fs::read_to_string(task.path().join("children")).unwrap_or_default();
                pids.extend(children.split_whitespace().map(String::from));
            }
        }
        tids.sort_unstable();
        tids
    }

    /// Also checks that every thread appears exactly once.
    #[track_caller]
    fn dump(&self, scratch: &Scratch) -> Dump {
        let dump = Dump::of(scratch, &format!("-s --pid {}", self.pid()));
        let threads = dump.stacks().flat_map(|stack| items(&stack["threads"]));
        let mut tids = Vec::from_iter(threads.map(|thread| thread["tid"].as_u64().unwrap()));
        tids.sort_unstable();
        assert_eq!(tids, self.tids(), "{:#}", dump.0);
        dump
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.0.0), Signal::KILL).unwrap();
    }
}

struct Dump(Value);

impl Dump {
    #[track_caller]
    fn of(scratch: &Scratch, target: &str) -> Self {
        Self(serde_json::from_str(&scratch.sh(&format!("$BIN dump --json {target}"))).unwrap())
    }

    fn stacks(&self) -> impl Iterator<Item = &Value> {
        items(&self.0["stacks"])
    }

    #[track_caller]
    fn of_thread(&self, name: &str) -> &Value {
        let has = |stack: &&Value| items(&stack["threads"]).any(|thread| thread["name"] == name);
        self.stacks().find(has).unwrap_or_else(|| panic!("no thread {name} in {:#}", self.0))
    }

    #[track_caller]
    fn in_function(&self, start: &str) -> &Value {
        let is_wanted = |frame: &Value| frame.as_str().unwrap().starts_with(start);
        let stack = self.stacks().find(|stack| items(&stack["frames"]).any(is_wanted));
        stack.unwrap_or_else(|| panic!("no {start} in {:#}", self.0))
    }

    /// One field of each thread, for each of the `deadlocks` or the `other_cycles`.
    fn cycles(&self, kind: &str, field: &str) -> Value {
        let of_cycle = |cycle| {
            let mut values = Vec::from_iter(items(cycle).map(|it| it[field].clone()));
            values.sort_by_key(Value::to_string);
            Value::from(values)
        };
        items(&self.0[kind]).map(of_cycle).collect()
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[test]
fn two_threads_that_cross_their_mutexes_are_a_deadlock_at_the_top() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("holders");
    let workload = Workload::blocked(&scratch, "./holders deadlock", 8);
    let dump = workload.dump(&scratch);
    assert_eq!(dump.cycles("deadlocks", "function"), json!([["audit", "transfer"]]));
    assert_eq!(dump.cycles("deadlocks", "pid"), json!([[workload.pid(), workload.pid()]]));
    let (teller, auditor) = (dump.of_thread("teller"), dump.of_thread("auditor"));
    assert_eq!(teller["holder"]["tid"], auditor["threads"][0]["tid"]);
    assert_eq!(auditor["holder"]["tid"], teller["threads"][0]["tid"]);
    assert!(dump.stacks().take(2).all(|stack| [teller, auditor].contains(&stack)));
    assert_eq!(teller["state"], "lock");
    assert!(["complete", "repaired"].contains(&teller["verdict"].as_str().unwrap()), "{teller}");
    let pool = dump.of_thread("pool");
    assert_eq!((&pool["count"], &pool["holder"]), (&json!(5), &Value::Null));

    let command =
        format!("$BIN dump --fail-on-deadlock --pid {} || echo status $?", workload.pid());
    let text = scratch.sh(&command);
    let line = scratch.sh("grep -n 'the line of transfer' $W/holders.c | cut -d: -f1");
    assert!(text.starts_with("Deadlock of 2 threads\n") && text.ends_with("status 3\n"), "{text}");
    assert!(text.contains(&format!("(teller) at transfer (holders.c:{})", line.trim())), "{text}");
    assert!(text.contains("\n5 threads, waiting: "), "{text}");
}

#[test]
fn a_cycle_with_a_way_out_is_no_deadlock() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("holders");
    for (case, threads, functions) in
        [("timed", 8, ["audit", "transfer"]), ("flock-and-thread", 3, ["lock_file"; 2])]
    {
        let dump =
            Workload::blocked(&scratch, &format!("./holders {case}"), threads).dump(&scratch);
        assert_eq!(dump.0["deadlocks"], json!([]), "{case}");
        assert_eq!(dump.cycles("other_cycles", "function"), json!([functions]), "{case}");
    }
}

/// The names in the deadlocks, and in the other cycles.
fn cycles_of(scratch: &Scratch, case: &str, threads: usize) -> Value {
    let dump = Workload::blocked(scratch, &format!("./holders {case}"), threads).dump(scratch);
    scratch.sh("rm -f a.lock b.lock");
    json!([dump.cycles("deadlocks", "name"), dump.cycles("other_cycles", "name")])
}

#[test]
fn a_mutex_that_is_locked_twice_is_a_deadlock_only_if_no_thread_can_unlock_it() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("holders");
    assert_eq!(cycles_of(&scratch, "relock", 1), json!([[["holders"]], []]));
    assert_eq!(cycles_of(&scratch, "relock-robust", 2), json!([[["holders"]], []]));

    let workload = Workload::blocked(&scratch, "./holders semaphore", 2);
    let text = scratch.sh(&format!("$BIN dump --fail-on-deadlock --pid {}", workload.pid()));
    assert!(text.starts_with("A cycle of waits") && !text.contains("Deadlock"), "{text}");
    scratch.sh(&format!("kill -USR1 {}", workload.pid()));
    wait_until("the waiter has gone on", || scratch.path("posted").exists());
}

#[test]
fn an_alarm_that_would_free_another_process_makes_a_cycle_no_deadlock() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("holders");
    let both = json!([["child", "holders"]]);
    assert_eq!(cycles_of(&scratch, "alarm", 2), json!([[], both]));
    assert_eq!(cycles_of(&scratch, "cancelled-alarm", 2), json!([both, []]));
}

#[test]
#[ignore = "rarer kinds of cycle"]
fn an_alarm_frees_the_robust_mutexes_of_another_process_and_no_thread_of_its_own() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("holders");
    let both = json!([["child", "holders"]]);
    assert_eq!(cycles_of(&scratch, "robust", 2), json!([both, []]));
    assert_eq!(cycles_of(&scratch, "robust-alarm", 2), json!([[], both]));
    assert_eq!(cycles_of(&scratch, "deadlock-alarm", 8), json!([[["auditor", "teller"]], []]));
}

/// `without_owner` are the kinds of mutex for which this C library keeps none.
fn check_each_kind_of_mutex(compiler: &str, without_owner: &[&str]) {
    let scratch = Scratch::default();
    scratch.sh(&format!("{compiler} -O2 -g $FP -pthread $W/holders.c -o holders"));
    let workload = Workload::blocked(&scratch, &format!("{IN_NAMESPACE} ./holders kinds"), 11);
    let dump = workload.dump(&scratch);
    let main = &dump.of_thread("holders")["pid"];
    let mutexes = ["normal", "recursive", "checked", "robust", "inheriting", "shared"];
    for name in mutexes.into_iter().filter(|it| !without_owner.contains(it)) {
        let stack = dump.of_thread(name);
        assert_eq!(&stack["holder"]["tid"], main, "{name} with {compiler}: {stack:#}");
    }
    for name in ["semaphore", "condition", "look-alike"].iter().chain(without_owner) {
        assert_eq!(dump.of_thread(name)["holder"], Value::Null, "{name} with {compiler}");
    }
    assert_eq!(&dump.of_thread("unshare")["holder"]["pid"], main);
    assert_eq!(dump.0["deadlocks"], json!([]));
}

#[test]
fn each_kind_of_mutex_has_its_holder_in_a_pid_namespace_and_no_other_futex_has_one() {
    needs!(root, "gcc", "unshare");
    check_each_kind_of_mutex("gcc", &[]);
}

#[test]
#[ignore = "more C libraries"]
fn the_mutexes_of_a_static_program_and_of_musl_have_their_holders() {
    needs!(root, "gcc", "musl-gcc", "unshare");
    check_each_kind_of_mutex("gcc -static", &[]);
    check_each_kind_of_mutex("musl-gcc", &["normal", "shared"]);
}

#[test]
fn two_processes_that_cross_their_file_locks_are_a_deadlock() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("holders");
    for (case, lock) in [("flock", "flock"), ("ofd", "OFD lock")] {
        let workload = Workload::blocked(&scratch, &format!("./holders {case}"), 2);
        let dump = workload.dump(&scratch);
        assert_eq!(dump.cycles("deadlocks", "function"), json!([["lock_file", "lock_file"]]));
        let (child, file) = (dump.of_thread("child"), scratch.path("a.lock"));
        assert_eq!(child["holder"]["pid"], workload.pid());
        assert_eq!(child["on"], format!("{lock} on {}", file.canonicalize().unwrap().display()));
    }
}

#[test]
fn a_holder_outside_the_target_has_a_pid_and_a_name_and_no_stack() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("holders");
    for case in ["posix", "pipe"] {
        let workload = Workload::blocked(&scratch, &format!("./holders {case}"), 2);
        let child = workload.tids().into_iter().find(|&tid| tid != workload.pid()).unwrap();
        let dump = Dump::of(&scratch, &format!("--pid {child}"));
        let holder = json!({"pid": workload.pid(), "tid": null, "name": "holders", "function": null, "line": null});
        assert_eq!(dump.of_thread("child")["holders"], json!([holder]), "{case}");
        assert_eq!((dump.stacks().count(), &dump.0["deadlocks"]), (1, &json!([])));
    }
}

#[test]
#[ignore = "more kinds of deadlock"]
fn a_deadlock_is_followed_through_pipes_and_children() {
    needs!(root, "gcc", "flock");
    let scratch = Scratch::default();
    scratch.build("holders");
    let dump = Workload::blocked(&scratch, "./holders pipe", 2).dump(&scratch);
    assert_eq!(dump.cycles("deadlocks", "name"), json!([["child", "holders"]]));

    // The process that has taken the first lock has exited, and the shell holds it.
    let script = "bash -c 'exec 8>a 9>a; flock 8; : >ready; flock 9; true'";
    let dump = Workload::blocked(&scratch, script, 2).dump(&scratch);
    assert_eq!(dump.cycles("deadlocks", "name"), json!([["bash", "flock"]]));
    let dump = Workload::blocked(&scratch, &script.replace("flock 9", "flock -w 9999 9"), 2)
        .dump(&scratch);
    assert_eq!(dump.cycles("other_cycles", "name"), json!([["bash", "flock"]]));
}

#[test]
fn a_deadlock_is_followed_through_a_join() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("holders");
    let workload = Workload::blocked(&scratch, "./holders join", 3);
    let dump = workload.dump(&scratch);
    let (joiner, joined) = (dump.in_function("join"), dump.in_function("want"));
    assert_eq!(joiner["holder"]["tid"], joined["threads"][0]["tid"], "{:#}", dump.0);
    assert_eq!(dump.cycles("deadlocks", "name"), json!([["holders", "holders"]]));
    assert_eq!(dump.of_thread("look-alike")["holder"], Value::Null);
}

#[test]
#[ignore = "rarer kinds of cycle"]
fn a_cycle_is_a_deadlock_only_if_that_is_proved_and_a_known_miss_has_a_note() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("holders");
    let cycles = |dump: &Dump| ["deadlocks", "other_cycles"].map(|kind| dump.cycles(kind, "name"));
    let (none, both) = (json!([]), json!([["child", "holders"]]));
    for (case, threads, expected) in [
        ("upgrade", 2, [&both, &none]),
        ("two-readers", 3, [&both, &none]),
        ("one-reader", 3, [&none, &both]),
        ("watchdog", 2, [&none, &both]),
        ("idle-join", 2, [&none, &none]),
    ] {
        let dump =
            Workload::blocked(&scratch, &format!("./holders {case}"), threads).dump(&scratch);
        assert_eq!(cycles(&dump).each_ref(), expected, "{case}: {:#}", dump.0);
        scratch.sh("rm -f a.lock b.lock");
    }

    // A dump may meet the main thread in its handler.
    let workload = Workload::start(&scratch, "./holders signals");
    wait_until("the workload is ready", || scratch.path("ready").exists());
    wait_until("a dump has the cycle and its note", || {
        let dump = workload.dump(&scratch);
        cycles(&dump) == [json!([]), json!([["auditor", "holders"]])]
            && dump.0["notes"].to_string().contains("its threads ran in between")
    });

    let workload = Workload::blocked(&scratch, "./holders deadlock", 8);
    let has_note = || workload.dump(&scratch).0["notes"].to_string().contains("stopped or frozen");
    assert!(!has_note());
    kill_process_group(Pid::from_child(&workload.0.0), Signal::STOP).unwrap();
    wait_until("a dump has the note", has_note);
}

#[test]
fn the_gil_has_its_holder_and_tasks_are_counted() {
    needs!(root, "python3.11");
    let scratch = Scratch::default();
    let workload = Workload::start(&scratch, "/usr/bin/python3.11 $W/gil_deadlock.py");
    // Nothing in the process can say that it has deadlocked, and a waiter for the GIL never rests.
    let take = || Dump::of(&scratch, &format!("--pid {}", workload.pid()));
    let mut dump = None;
    wait_until("a dump has the deadlock", || dump.insert(take()).0["deadlocks"] != json!([]));
    let dump = dump.unwrap();
    let (waiter, holder) = (dump.in_function("want_gil"), dump.in_function("keep_gil"));
    assert_eq!((&waiter["state"], &waiter["on"]), (&json!("GIL"), &json!("the GIL")));
    assert_eq!(waiter["holder"]["tid"], workload.pid());
    assert_eq!(holder["holder"]["tid"], waiter["threads"][0]["tid"]);
    let tasks = dump.in_function("await_reply");
    assert_eq!((&tasks["count"], &tasks["frames"][0]), (&json!(3), &json!("[tasks]")));
}

#[test]
fn a_wait_on_a_socket_names_its_peer() {
    needs!(root, "python3.11");
    let scratch = Scratch::default();
    let script = "import socket; server = socket.create_server(('127.0.0.1', 0)); \
                  client = socket.create_connection(server.getsockname()); \
                  open('port', 'w').write(str(server.getsockname()[1])); open('ready', 'w'); client.recv(1)";
    let workload = Workload::blocked(&scratch, &format!("/usr/bin/python3.11 -c \"{script}\""), 1);
    let stack = &workload.dump(&scratch).0["stacks"][0];
    let peer = format!("127.0.0.1:{}", scratch.read("port"));
    assert!(stack["on"].as_str().is_some_and(|on| on.contains(&peer)), "{peer}: {stack:#}");
}

/// Returns the functions of all the stacks.
fn check_busy_program(dumps: usize) -> BTreeSet<String> {
    let scratch = Scratch::default();
    scratch.build("holders");
    let workload = Workload::start(&scratch, "./holders busy");
    wait_until("the workload is ready", || scratch.path("ready").exists());
    let mut functions = BTreeSet::new();
    for _ in 0..dumps {
        let dump = workload.dump(&scratch);
        let cycles = [&dump.0["deadlocks"], &dump.0["other_cycles"]];
        assert_eq!(cycles, [&json!([]); 2], "{:#}", dump.0);
        let holders = dump.stacks().flat_map(|stack| items(&stack["holders"]));
        holders.for_each(|holder| assert_eq!(holder["name"], "contender", "{:#}", dump.0));
        let frames = dump.stacks().flat_map(|stack| items(&stack["frames"]));
        functions.extend(frames.map(|frame| frame.as_str().unwrap().to_owned()));
    }
    functions
}

#[test]
fn each_thread_of_a_busy_program_appears_once() {
    needs!(root, "gcc");
    assert!(check_busy_program(1).contains("rest"));
}

#[test]
#[ignore = "takes minutes"]
fn a_busy_program_has_no_deadlock_in_a_thousand_dumps() {
    needs!(root, "gcc");
    let functions = check_busy_program(1000);
    assert!(functions.contains("compute") && functions.contains("contend"), "{functions:?}");
}

#[test]
fn a_dump_needs_a_target_that_exists() {
    needs!(root);
    let scratch = Scratch::default();
    let said =
        scratch.sh("$BIN dump 2>&1 || echo status $?; $BIN dump -p 4194304 2>&1 || echo status $?");
    let (without, missing) = said.split_once("status 2\n").unwrap();
    assert!(without.contains("--pid"), "{said}");
    assert!(missing.contains("4194304") && missing.ends_with("status 1\n"), "{said}");
}

#[test]
#[ignore = "builds a Go program"]
fn goroutines_with_one_stack_are_one_group() {
    needs!(root, "go");
    let scratch = Scratch::default();
    scratch.sh(&format!("{} CGO_ENABLED=0 go build -o parked $W/parked.go", crate::GO_CACHE));
    let workload = Workload::start(&scratch, "./parked still 1000");
    wait_until("the workload is ready", || scratch.path("ready").exists());
    let dump = Dump::of(&scratch, &format!("--pid {}", workload.pid()));
    let (crowd, sender) = (dump.in_function("main.crowd"), dump.in_function("main.sends"));
    assert_eq!((&crowd["count"], &crowd["frames"][0]), (&json!(1000), &json!("[goroutines]")));
    assert_eq!((&sender["count"], &sender["state"]), (&json!(1), &json!("channel")));
}
