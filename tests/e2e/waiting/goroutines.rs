//! Parked goroutines.

use std::io::Write;
use std::net::TcpStream;
use std::path::Path;

use fp_profile_tests::{Outcome, Scratch, needs, other_versions, wait_until, workload};

use super::start;
use crate::GO_CACHE;

const STRIPPED: &str = "-ldflags='-s -w'";
const ROOT: &str = ";[goroutines];runtime.goexit;";

fn build(scratch: &Scratch, go: &Path, name: &str, flags: &str) {
    let (go, cgo) =
        (go.display(), u8::from(name.contains("callback") || flags.contains("external")));
    scratch.sh(&format!(
        "{GO_CACHE} GOPATH=$PWD/path CGO_ENABLED={cgo} CC=gcc '{go}' build {flags} -o {name} $W/{name}.go"
    ));
}

/// Records until the goroutines have been read, which a loaded machine may put off.
fn record(scratch: &Scratch, arguments: &str, has_enough: impl Fn(&Outcome) -> bool) -> Outcome {
    let mut outcome = None;
    wait_until("the goroutines have been read", || {
        has_enough(outcome.insert(scratch.record(&format!("--wall {arguments}"))))
    });
    outcome.unwrap()
}

fn line_of(comment: &str) -> usize {
    let source = std::fs::read_to_string(workload("parked.go")).unwrap();
    1 + source.lines().position(|line| line.ends_with(comment)).unwrap()
}

fn check_each_wait(scratch: &Scratch) {
    let process = start(scratch, "./parked still 0");
    let arguments = format!("-d 0.3 -p {}", process.pid());
    let has_goroutines = |outcome: &Outcome| outcome.count(|it| it.contains("[goroutines]")) > 0;
    let outcome = record(scratch, &arguments, has_goroutines);
    // Every round finds the same, so all counts are multiples of one goroutine's.
    let one = outcome.waiting_in("main.sleeps", "sleep");
    assert!(one > 0 && !outcome.stderr.contains("cannot be read"), "{outcome}");
    for (frames, reason, goroutines) in [
        ("main.sends;main.inlinedSend_[i];runtime.chansend1", "channel", 1),
        ("main.receives;runtime.chanrecv1", "channel", 1),
        ("main.selects;runtime.selectgo", "channel", 1),
        ("main.locks", "lock", 3),
        ("main.locksToRead", "lock", 1),
        ("main.awaitsGroup", "condition", 1),
        ("main.awaitsCondition", "condition", 1),
        ("runtime.forcegchelper", "condition", 1),
        ("main.accepts", "network", 1),
        ("main.readsPipe", "poll", 1),
    ] {
        let found = outcome.waiting_in(&format!("[goroutines];runtime.goexit;{frames}"), reason);
        assert_eq!(found, goroutines * one, "{frames}\n{outcome}");
    }
    let is_deep = |stack: &str| stack.contains(";[goroutines];[too deep];main.descends;");
    assert_eq!(outcome.count(is_deep), one, "{outcome}");
    assert_eq!(outcome.summary["verdicts"]["too_deep"], one, "{outcome}");
    outcome.assert_none(|it| it.contains("[goroutines]") && !it.contains(ROOT) && !is_deep(it));
    outcome.assert_none(|it| it.contains("[goroutines]") && it.contains("main.inSystemCall"));

    let of_goroutines = outcome.count(|stack| stack.contains("[goroutines]"));
    let of_tasks = outcome.summary["waiting_tasks"].as_object().unwrap().values();
    assert_eq!(of_tasks.map(|it| it.as_u64().unwrap()).sum::<u64>(), of_goroutines);
    let threads = (outcome.samples() - of_goroutines) as f64 / outcome.periods();
    let said = outcome.stderr.split_once(" threads on ").unwrap().0;
    let said: f64 = said.split_whitespace().last().unwrap().parse().unwrap();
    assert!((said - threads).abs() < 0.5, "{threads} threads\n{outcome}");

    let outcome = record(scratch, &format!("--lines {arguments}"), has_goroutines);
    for frames in [
        format!(";main.inlinedSend (parked.go:{})_[i];runtime.chansend1 ", line_of("the send")),
        format!(";main.faults (parked.go:{});runtime.sigpanic ", line_of("the fault")),
    ] {
        assert!(outcome.count(|stack| stack.contains(&frames)) > 0, "{frames}\n{outcome}");
    }
}

/// Returns how many samples were checked.
fn check_no_stack_is_mixed(scratch: &Scratch, seconds: f64) -> u64 {
    let process = start(scratch, "./parked restless");
    let is_checked = |stack: &str| {
        stack.contains("[goroutines]") && (stack.contains(".left;") || stack.contains(".right;"))
    };
    let arguments = format!("-F 4999 -d {seconds} -p {}", process.pid());
    let outcome = record(scratch, &arguments, |outcome| outcome.count(is_checked) > 0);
    outcome.assert_none(|stack| stack.contains("[goroutines]") && !stack.contains(ROOT));
    let is_legal = |stack: &str| {
        let Some((_, below)) = stack.split_once(";main.alternates;") else { return false };
        let frames = Vec::from_iter(below.split(';'));
        let levels = frames.iter().take_while(|&&frame| frame == frames[0]).count();
        // A goroutine can be preempted at any level, but only parks at the last.
        let is_preempted = ["[waiting: CPU]", "runtime.asyncPreempt"].contains(&frames[levels]);
        let is_family = |frame: &&str| ["main.left", "main.right"].contains(frame);
        is_family(&frames[0])
            && !frames[levels..].iter().any(is_family)
            && (levels == 40 || (levels < 40 && is_preempted))
    };
    outcome.assert_none(|stack| is_checked(stack) && !is_legal(stack));
    println!("{} checked, {} dropped", outcome.count(is_checked), outcome.summary["dropped_tasks"]);
    outcome.count(is_checked)
}

fn check_callback(scratch: &Scratch, go: &Path) {
    build(scratch, go, "parked_in_callback", STRIPPED);
    let process = start(scratch, "./parked_in_callback");
    let is_parked = |stack: &str| stack.contains("[goroutines]") && stack.contains("time.Sleep");
    let outcome =
        record(scratch, &format!("-d 0.3 -p {}", process.pid()), |it| it.count(is_parked) > 0);
    let is_marked = |stack: &str| {
        stack.contains(&format!("{ROOT}runtime.main;main.main;"))
            && stack.contains(";runtime.cgocall;[caller missing];runtime.cgocallback;")
    };
    outcome.assert_none(|stack| is_parked(stack) && !is_marked(stack));
    assert!(outcome.summary["verdicts"]["skipped"].as_u64() >= Some(outcome.count(is_parked)));
}

#[test]
fn each_wait_of_a_stripped_program_has_its_reason_and_no_stack_is_mixed() {
    needs!(root, "go");
    let scratch = Scratch::default();
    build(&scratch, Path::new("go"), "parked", STRIPPED);
    check_each_wait(&scratch);
    check_no_stack_is_mixed(&scratch, 0.5);
}

#[test]
#[ignore = "a full run has the other versions"]
fn each_version_and_kind_of_file_has_its_goroutines() {
    needs!(root, "go", "gcc");
    for go in other_versions("go").into_iter().chain(["go".into()]) {
        let scratch = Scratch::default();
        for flags in ["-buildmode=pie -ldflags='-s -w -linkmode=external'", STRIPPED] {
            build(&scratch, &go, "parked", flags);
            check_each_wait(&scratch);
        }
        assert!(check_no_stack_is_mixed(&scratch, 5.0) > 0);
        check_callback(&scratch, &go);
    }
}

#[test]
#[ignore = "a runtime is given two seconds to start"]
fn a_list_that_cannot_be_found_gets_a_note() {
    needs!(root, "go");
    let scratch = Scratch::default();
    build(&scratch, Path::new("go"), "parked", STRIPPED);
    // The runtime never reads this name.
    scratch.sh("LC_ALL=C sed -i 's/runtime.allgadd/runtime.unknown/' parked");
    let process = start(&scratch, "./parked still 0");
    let outcome = record(&scratch, &format!("-d 3 -p {}", process.pid()), |outcome| {
        outcome.stderr.contains("the parked goroutines of Go")
    });
    outcome.assert_none(|stack| stack.contains("[goroutines]"));
}

#[test]
#[ignore = "takes 300 MB"]
fn a_hundred_thousand_goroutines_are_all_counted() {
    needs!(root, "go");
    let scratch = Scratch::default();
    build(&scratch, Path::new("go"), "parked", STRIPPED);
    let process = start(&scratch, "./parked still 100000");
    let one = |outcome: &Outcome| outcome.waiting_in("main.sleeps", "sleep");
    let crowd = |outcome: &Outcome| outcome.waiting_in("main.crowd", "channel");
    // The last of them may not have parked yet.
    record(&scratch, &format!("-d 2 -p {}", process.pid()), |outcome| {
        one(outcome) > 0 && crowd(outcome) == 100_000 * one(outcome)
    });
}

#[test]
#[ignore = "compiles net/http"]
fn the_handlers_of_a_stripped_service_are_its_first_wait() {
    needs!(root, "go");
    let scratch = Scratch::default();
    build(&scratch, Path::new("go"), "orders", STRIPPED);
    let name = format!("orders{}", std::process::id());
    scratch.sh(&format!("mv orders {name}"));
    let _process = start(&scratch, &format!("./{name}"));
    let _clients = [(); 4].map(|()| {
        let mut client = TcpStream::connect(scratch.read("ready")).unwrap();
        client.write_all(b"GET /order?tea HTTP/1.1\r\nHost: shop\r\n\r\n").unwrap();
        client
    });
    wait_until("the handlers are stuck", || scratch.read("stuck").lines().count() == 4);
    let outcome = record(&scratch, &format!("-d 1 --name {name}"), |outcome| {
        outcome.waiting_in("main.(*Store).Put", "channel") > 0
    });
    let first = &outcome.summary["waits"][0];
    assert!(first["function"] == "main.(*Store).Put" && first["reason"] == "channel", "{outcome}");
}
