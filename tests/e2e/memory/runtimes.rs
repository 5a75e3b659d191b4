//! Memory in Go, which is read, and in the interpreters, whose frames the probes' stacks have.

use std::collections::BTreeMap;
use std::net::TcpListener;

use fp_profile_tests::{
    Outcome, Running, Scratch, Stepped, needs, other_versions, peer, wait_until, workload,
};

use super::{assert_near, figure, first_rows};
use crate::GO_CACHE;

/// The bytes of each stack below `main.main`, which the two profiles end differently.
fn from_main(outcome: &Outcome) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for stack in &outcome.stacks {
        if let Some((_, rest)) = stack.user().split_once(";main.main;main.") {
            *sums.entry(rest.replace("_[i]", "")).or_default() += stack.samples;
        }
    }
    sums
}

fn go_equals_its_own_profile(scratch: &Scratch, go: &str) {
    scratch.sh(&format!("{GO_CACHE} {go} build -ldflags='-s -w' -o leak $W/leak.go"));
    let outcome = Stepped::start(scratch, "./leak").record_step(scratch, "");
    let theirs =
        scratch.run("$BIN report heap.pprof -o out.folded --summary summary.json").succeeded();
    assert!(from_main(&theirs)["leak;main.inlined"] > 50 << 20, "{theirs}");
    assert_eq!(from_main(&outcome), from_main(&theirs), "{go}");
    assert_eq!(figure(&outcome, "live_bytes"), figure(&theirs, "live_bytes"), "{go}");
    assert_eq!(outcome.summary["memory"]["slowdown_percent"], 0.0);
    assert!(first_rows(&outcome)[1].contains("leak.go:16"), "{outcome}");
}

#[test]
fn a_stripped_go_program_has_the_figures_of_its_own_heap_profile() {
    needs!(root, "go");
    go_equals_its_own_profile(&Scratch::default(), "go");
}

#[test]
#[ignore = "needs a full run's Go versions"]
fn the_oldest_and_the_newest_go_have_them_too() {
    needs!(root);
    let scratch = Scratch::default();
    other_versions("go")
        .iter()
        .for_each(|go| go_equals_its_own_profile(&scratch, go.to_str().unwrap()));
}

#[test]
fn a_go_program_whose_linker_has_turned_the_profile_off_gets_a_note() {
    needs!(root, "go");
    let scratch = Scratch::default();
    scratch.sh(&format!("grep -v pprof $W/leak.go >off.go; {GO_CACHE} go build off.go"));
    let outcome = Stepped::start(&scratch, "./off").record_step(&scratch, "");
    assert!(outcome.stderr.contains("off keeps no heap profile"), "{outcome}");
    assert_eq!(outcome.samples(), 0);
    assert!(figure(&outcome, "unattributed_bytes") > 0, "{outcome}");
}

#[test]
fn each_interpreter_has_its_own_function_and_says_where_the_rest_is() {
    needs!(root, "ruby", "php");
    let scratch = Scratch::default();
    let python = "import os\nkept = []\ndef leak(): kept.append(b'x' * len(kept) + b'y' * 50000)\n\
        def step(): os.write(1, b'\\n'), os.read(0, 1)\n\
        step()\nfor _ in range(200): leak()\nsmall = [(it,) for it in range(300000)]\nstep()\n";
    let ruby = "$kept = []\n\ndef leak = $kept << 'y' * 50_000\n\
        def step = (STDOUT.syswrite(\"\\n\"); STDIN.sysread(1))\nstep\n200.times { leak }\nstep\n";
    let php = "<?php\n$kept = [];\nfunction leak($size) { $GLOBALS['kept'][] = str_repeat('y', $size); }\n\
        function step() { echo \"\\n\"; fgets(STDIN); }\nstep();\nfor ($i = 0; $i < 200; $i++) leak(50000);\nstep();\n";
    for (command, file, source) in [
        ("/usr/bin/python3", "a.py", python),
        ("ruby", "a.rb", ruby),
        ("USE_ZEND_ALLOC=0 php", "a.php", php),
    ] {
        std::fs::write(scratch.path(file), source).unwrap();
        let outcome =
            Stepped::start(&scratch, &format!("{command} {file}")).record_step(&scratch, "");
        let in_leak = outcome.count(|stack| stack.contains(&format!("leak ({file})")));
        assert_near(in_leak, 200 * 50_000, 2, &outcome);
        assert!(first_rows(&outcome)[1].contains(&format!("{file}:3")), "{outcome}");
        assert_eq!(outcome.stderr.contains("PYTHONMALLOC=malloc"), file == "a.py", "{outcome}");
    }
}

#[test]
#[ignore = "needs a full run's servers"]
fn fastapi_has_the_leaking_line_first_and_memray_agrees() {
    needs!(root, "curl");
    let Some(uvicorn) = peer("uvicorn") else { return };
    let (scratch, python) = (Scratch::default(), uvicorn.with_file_name("python"));
    let python = python.display();
    std::fs::copy(workload("servers/catalog.py"), scratch.path("catalog.py")).unwrap();
    for (route, line) in [("page", 20), ("score", 28)] {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let get = |range: &str| {
            format!("curl -sf --noproxy '*' 'http://127.0.0.1:{port}/{route}/{range}' >/dev/null")
        };
        let serve = |under: &str| {
            let script = format!(
                "exec {python} {under} -m uvicorn catalog:app --port {port} --log-level error"
            );
            let server = Running::start(scratch.command("sh").args(["-c", &script]));
            wait_until("it answers", || scratch.run(&get("0")).code == Some(0));
            server
        };
        let server = serve("");
        let profiler = scratch
            .start_recording(&format!("--memory --lines --max-slowdown 9999 -p {}", server.pid()));
        scratch.sh(&get("[1-1500]"));
        let outcome = profiler.interrupt();
        let place = format!("catalog.py:{line}");
        assert!(first_rows(&outcome)[1].contains(&place), "{outcome}");
        drop(server);

        let mut server = serve("-m memray run -q -f -o memray.bin");
        scratch.sh(&get("[1-1500]"));
        server.signal(rustix::process::Signal::INT);
        server.0.wait().unwrap();
        let theirs = scratch.sh(&format!(
            "{python} -c \"import memray
leaks = memray.FileReader('memray.bin').get_leaked_allocation_records()
own = lambda it: next((line for _, file, line in it.stack_trace() if file.endswith('catalog.py')), 0)
print(sum(it.size for it in leaks if own(it) == {line}))\""
        ));
        let ours = outcome.count(|stack| stack.contains(&format!("{place})")));
        println!("{place}: {ours} bytes, and memray {theirs}");
        assert_near(ours, theirs.trim().parse().unwrap(), 3, &outcome);
    }
}
