//! Go, from its own function table.

use std::path::Path;

use fp_profile_tests::{Running, Scratch, needs, other_versions, workload};

use super::{assert_is_found, assert_known_shares, attach, line_of, start};

const STRIPPED: &str = "-ldflags='-s -w'";
use crate::GO_CACHE;

fn build(scratch: &Scratch, go: &Path, name: &str, flags: &str) {
    let variables = format!("{GO_CACHE} GOPATH=$PWD/path CGO_ENABLED=1 CC=gcc");
    let (program, source) = (name.trim_start_matches("truth/"), workload(&format!("{name}.go")));
    scratch.sh(&format!("{variables} '{}' build {flags} -o {program} {source:?}", go.display()));
}

fn check_shares(go: &Path, flags: &str) {
    let scratch = Scratch::default();
    build(&scratch, go, "shares", flags);
    let process = start(&scratch, "./shares");
    let outcome = attach(&scratch, &process, "", 2.0);
    assert_known_shares(&outcome, "main.main", |name| format!("main.(*worker).{name}"));
    assert_is_found(&scratch, &outcome, "Go");
    let whole = ";main.(*worker).work;main.inlined_[i];main.leaf";
    outcome.assert_none(|stack| stack.ends_with(";main.leaf") && !stack.ends_with(whole));
    // Go 1.20 hides the caller of this closure, which captures nothing.
    let closure = ";runtime.systemstack;runtime.gcMarkDone.func1";
    outcome.assert_none(|stack| {
        stack.contains(closure) && !stack.contains(&format!(";runtime.gcMarkDone{closure}"))
    });
    let line = format!(
        "main.inlined (shares.go:{})_[i];main.leaf",
        line_of("shares.go", "the inlined call")
    );
    attach(&scratch, &process, "--lines", 0.2).assert_share(10, |stack| stack.contains(&line));
}

#[test]
fn a_program_without_a_gnu_build_id_loses_no_name_to_an_upgrade() {
    needs!(root, "go");
    let scratch = Scratch::default();
    // An older Go knows no such flag, and writes no GNU id anyway.
    scratch.sh(&format!(
        "build() {{ {GO_CACHE} GOPATH=$PWD/path go build $1 -o shares $W/shares.go; }}
        build -ldflags=-B=none || build ''"
    ));
    let process = start(&scratch, "./shares");
    let profiler = scratch.start_recording(&format!("-F 999 -p {}", process.pid()));
    scratch.sh("rm shares");
    process.let_run(0.6);
    let outcome = profiler.interrupt();
    outcome.assert_share(50, |stack| stack.contains(";main.main;"));
    outcome.assert_none(|stack| stack.contains("[shares]"));
}

fn check_cgo(go: &Path) {
    let scratch = Scratch::default();
    build(&scratch, go, "cgo", "");
    let process = start(&scratch, "./cgo");
    let from_go = "cgo;runtime.goexit;runtime.main;main.main;";
    let outcome = attach(&scratch, &process, "--repair --no-inline", 0.3);
    for leaf in [";c_leaf", ";main.goLeaf"] {
        let is_whole =
            |stack: &str| stack.starts_with(from_go) && stack.contains(";runtime.asmcgocall;_cgo_");
        outcome.assert_share(10, |stack| stack.ends_with(leaf));
        outcome.assert_none(|stack| stack.ends_with(leaf) && !is_whole(stack));
    }
    // The C has no frame pointers.
    let outcome = attach(&scratch, &process, "--no-inline", 0.2);
    let is_called_by_c = |stack: &str| stack.contains(";c_leaf") || stack.contains(";crosscall2;");
    outcome.assert_share(80, is_called_by_c);
    outcome.assert_none(|stack| is_called_by_c(stack) && !stack.contains(";["));
}

fn check_assembly(go: &Path) {
    let scratch = Scratch::default();
    build(&scratch, go, "truth/calls", STRIPPED);
    let process = Running::start(scratch.command("./calls").args(["crypto", "600"]));
    process.let_run(0.05);
    let [repaired, plain] = ["--repair", ""].map(|mode| attach(&scratch, &process, mode, 0.4));
    for (caller, function) in [
        (";main.main;main.crypto;main.withMD5;", "md5.block"),
        // Signing uses it too.
        (";main.main;main.crypto;main.with", "sha512.blockAVX2"),
        (";main.main;main.crypto;main.withP256;", ";p256MulInternal"),
    ] {
        let is_whole = |stack: &str| stack.contains(caller) && !stack.contains(";[");
        repaired.assert_share(2, |stack| stack.ends_with(function));
        repaired.assert_none(|stack| stack.ends_with(function) && !is_whole(stack));
        plain.assert_share(2, |stack| stack.ends_with(function));
        plain.assert_none(|it| it.ends_with(function) && !is_whole(it) && !it.contains(";["));
    }
    assert!(plain.culprits()[0]["fix"].as_str().unwrap().contains("assembly"), "{plain}");
}

/// `compile` is the start of a command that is given the flags for a profile, and then the source.
fn check_hot_call_is_inlined(compile: &str, with_profile: &str) {
    let scratch = Scratch::default();
    build(&scratch, Path::new("go"), "hot_call", STRIPPED);
    let process = Running::start(&mut scratch.command("./hot_call"));
    process.let_run(0.05);
    scratch.run(&format!("$BIN -p {} -d 0.5 -o cpu.pb.gz", process.pid()));
    drop(process);
    let inlined_on = |flag: &str| {
        let said = scratch.sh(&format!("{compile} {flag} $W/hot_call.go 2>&1"));
        let calls = said.lines().filter(|line| line.ends_with("inlining call to mix"));
        Vec::from_iter(calls.map(|line| line.split(':').nth(1).unwrap().parse::<usize>().unwrap()))
    };
    let [hot, cold] = ["the hot call", "the cold call"].map(|it| line_of("hot_call.go", it));
    assert_eq!(inlined_on(""), [0; 0]);
    let inlined = inlined_on(with_profile);
    assert!(inlined.contains(&hot) && !inlined.contains(&cold), "{inlined:?}");
}

#[test]
fn the_compiler_inlines_the_call_that_a_profile_shows_to_be_hot() {
    needs!(root, "go");
    check_hot_call_is_inlined(
        &format!("{GO_CACHE} go tool compile -p main -m"),
        "-pgoprofile cpu.pb.gz",
    );
}

#[test]
#[ignore = "compiles the runtime again"]
fn go_build_takes_a_profile() {
    needs!(root, "go");
    check_hot_call_is_inlined(
        &format!("{GO_CACHE} go build -o again -gcflags=-m"),
        "-pgo cpu.pb.gz",
    );
}

#[test]
fn assembly_that_borrows_the_frame_pointer_is_repaired() {
    needs!(root, "go");
    check_assembly(Path::new("go"));
}

#[test]
fn repair_crosses_each_instruction_of_a_prologue() {
    needs!(root, "go");
    let scratch = Scratch::default();
    build(&scratch, Path::new("go"), "truth/calls", STRIPPED);
    let process = Running::start(scratch.command("./calls").args(["garbage", "600"]));
    process.let_run(0.05);
    let outcome = attach(&scratch, &process, "--repair --no-inline", 1.0);
    outcome.assert_share(20, |stack| stack.contains(";main.main;main.garbage;main.plant"));
    let is_alone =
        |stack: &str| stack.matches(';').count() == 2 && stack.contains(";[unverified];");
    outcome.assert_none(|it| is_alone(it) && (it.contains(";main.") || it.contains(".mallocgc")));
}

#[test]
fn a_table_of_an_unknown_layout_gets_a_note_and_no_whole_stack() {
    needs!(root, "go");
    let scratch = Scratch::default();
    build(&scratch, Path::new("go"), "shares", "");
    // The runtime never reads the spare capacity of its slice of names, which no known layout has.
    scratch.sh(r#"module=0x$(nm shares | sed -n 's/ . runtime.firstmoduledata$//p')
        set -- $(readelf -lW shares | awk '$1 == "LOAD" { last = $2 " " $3 } END { print last }')
        printf 1 | dd of=shares bs=1 seek=$((module - $2 + $1 + 8 * 3 + 4)) conv=notrunc"#);
    let process = start(&scratch, "./shares");
    let outcome = attach(&scratch, &process, "", 0.2);
    assert!(outcome.stderr.contains("whose frames cannot be read"), "{outcome}");
    // A sample in a prologue has lost its caller too, which is a worse verdict.
    outcome.assert_verdict("unverified", 90);
    let verdicts = &outcome.summary["verdicts"];
    assert!(verdicts["complete"] == 0 && verdicts["repaired"] == 0, "{outcome}");
    outcome.assert_share(50, |stack| stack.contains(";main.main;"));
}

#[test]
fn a_stripped_program_has_its_shares_lines_and_inlined_calls() {
    needs!(root, "go");
    check_shares(Path::new("go"), STRIPPED);
}

#[test]
fn a_stack_goes_on_through_c_where_that_can_be_proved() {
    needs!(root, "go", "gcc");
    check_cgo(Path::new("go"));
}

#[test]
#[ignore = "a full run has the other versions"]
fn the_oldest_and_the_newest_version_work_in_each_kind_of_file() {
    needs!(root, "gcc");
    for go in other_versions("go") {
        for flags in
            [STRIPPED, "-buildmode=pie", "-buildmode=pie -ldflags='-s -w -linkmode=external'"]
        {
            check_shares(&go, flags);
        }
        check_cgo(&go);
        check_assembly(&go);
    }
}
