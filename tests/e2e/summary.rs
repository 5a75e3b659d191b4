//! The summary that people read.

use std::fs;

use fp_profile_tests::{Outcome, Running, Scratch, needs, python, wait_until, workload};

use crate::flame_graph::{RED, graph};

/// The first word of each row under the heading that starts so, after the row's shares.
fn rows<'a>(outcome: &'a Outcome, heading: &str) -> Vec<&'a str> {
    let section = outcome.stderr.lines().skip_while(|line| !line.contains(heading)).skip(1);
    let rows = section.take_while(|line| line.contains('%'));
    rows.map(|row| row.rsplit_once("%  ").unwrap().1.trim()).collect()
}

#[test]
fn the_service_fits_a_screen_and_is_whole_with_repair() {
    needs!(root);
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    let service = Running::start(scratch.command(python).arg(workload("service.py")).arg("600"));
    service.let_run(2.0);
    let record =
        |flags| scratch.record(&format!("{flags} -F 299 -d 3 -o out.svg -p {}", service.pid()));

    let usual = record("");
    let lines = Vec::from_iter(usual.stderr.lines());
    assert!(lines.len() <= 30 && lines.iter().all(|it| it.chars().count() <= 100), "{usual}");
    assert!(
        lines[0].contains(" cores for 3.") && lines[..5].concat().contains("--repair"),
        "{usual}"
    );
    let fixes = Vec::from_iter(lines.iter().filter(|line| line.contains("fix: ")));
    assert!(fixes.iter().all(|fix| usual.stderr.matches(**fix).count() == 1) && !fixes.is_empty());
    let usual = graph(&scratch.read("out.svg"));
    assert!(usual.colours.values().any(|colour| colour == RED));
    assert!(usual.colours.contains_key("dumps (json/__init__.py)"), "{:?}", usual.colours.keys());

    let repaired = record("-r");
    // The same bound as in `repair.rs`.
    let is_whole =
        ["\n100% of the stacks are whole", "\n99."].iter().any(|it| repaired.stderr.contains(it));
    assert!(is_whole && !repaired.stderr.contains("--repair"), "{repaired}");
    assert_eq!(repaired.stderr.matches("Repair got past").count(), 1, "{repaired}");
    let still_broken =
        repaired.culprits().iter().filter(|it| it["repaired_samples"] != it["samples"]);
    let red = graph(&scratch.read("out.svg")).tooltips.into_iter().filter(|it| it.1 == RED);
    assert!(repaired.culprits().len() > 50 && red.count() <= still_broken.count());
}

#[test]
fn the_command_that_it_suggests_gives_whole_stacks() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build_chain("-fomit-frame-pointer -DCLOBBER");
    scratch.sh("ln -s $BIN fp; ln -s chain 'a chain'");
    let broken = scratch.run("./fp record --processes -- './a chain' 0.5").stderr;
    let command = broken.lines().nth(2).unwrap().strip_prefix("For whole stacks, run: ").unwrap();
    assert_eq!(command, "./fp record --repair --processes -- './a chain' 0.5");
    let repaired = scratch.run(command).stderr;
    assert!(repaired.contains("Repair got past") && !repaired.contains("--repair"), "{repaired}");

    let discreet = scratch.run("./fp -- ./chain 0.3 s3cret").stderr;
    assert!(discreet.contains("same command with --repair") && !discreet.contains("s3cret"));

    // The full form names the file by its path, and says what the function does to the stack.
    let full = scratch.record("-v -- ./chain 0.3").stderr;
    let path = scratch.path("libbridge.so").display().to_string();
    assert!(full.contains(&path) && full.contains("bridge truncates") && !broken.contains(&path));
}

#[test]
fn whole_tasks_do_not_hide_broken_threads() {
    needs!(root, "python3.11");
    let scratch = Scratch::default();
    // Debian's Python has no frame pointers, so without repair the thread's stack is always truncated.
    let script = "import asyncio, signal\n\
                  async def park(): await asyncio.Event().wait()\n\
                  async def main():\n    \
                      tasks = [asyncio.create_task(park()) for _ in range(1000)]\n    \
                      await asyncio.sleep(0); open('ready', 'w'); signal.pause()\n\
                  asyncio.run(main())";
    let process = Running::start(scratch.command("/usr/bin/python3.11").args(["-c", script]));
    wait_until("the tasks are parked", || scratch.path("ready").exists());
    let command =
        format!("profile --wall --no-repair -d 0.5 --min-complete 90 -p {}", process.pid());
    let complete =
        |outcome: &Outcome, field: &str| outcome.summary[field]["complete"].as_u64().unwrap();
    let mut gated = None;
    wait_until("a recording has the thread and the tasks", || {
        let outcome = gated.insert(scratch.run(&command));
        complete(outcome, "verdicts") >= 1000 && outcome.stderr.contains(" in threads")
    });
    let gated = gated.unwrap();
    assert_eq!((gated.code, complete(&gated, "thread_verdicts")), (Some(3), 0), "{gated}");
    for words in ["\n0% of the stacks are whole in threads (", ", and 100% in tasks", "Only 0.0%"] {
        assert!(gated.stderr.contains(words), "{gated}");
    }
}

#[test]
fn functions_have_self_and_total_shares_and_top_sets_the_rows() {
    let scratch = Scratch::default();
    let stacks =
        "app;main;walk;walk 30\napp;main;walk;visit.cold 20\napp;main;visit 40\njob;sum 10\n";
    fs::write(scratch.path("in.folded"), stacks).unwrap();
    let report =
        |flags| scratch.run(&format!("$BIN report in.folded --summary summary.json {flags}"));
    let usual = report("");
    assert!(usual.stderr.contains(" 60.0%   60.0%  visit\n 30.0%   50.0%  walk\n"), "{usual}");
    assert!(usual.stderr.contains("\nThe input does not say which stacks are whole\n"), "{usual}");
    assert_eq!(rows(&usual, "Processes"), ["app", "job"]);
    assert_eq!(usual.summary["hottest"][1]["total_samples"], 50);
    assert_eq!(rows(&report("--top 1"), "Function"), ["visit"]);
    assert_eq!(rows(&report("--full-names"), "Function"), ["visit", "walk", "visit.cold", "sum"]);
    report("--top 0").failed(2, &["above zero"]);
}

#[test]
fn lines_stand_under_their_function_and_cores_are_given() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("shapes");
    let outcome = scratch.record("-F 499 --lines --top 1 -o in.pb.gz -- ./shapes leaf 0.5");
    let rows = rows(&outcome, "Function");
    assert!(rows[0] == "frameless  shapes" && rows[1].starts_with("shapes.c:"), "{outcome}");
    let cores = outcome.samples() as f64 / 499.0 / outcome.summary["duration_s"].as_f64().unwrap();
    assert!((outcome.summary["cores"].as_f64().unwrap() - cores).abs() < 1e-9);
    assert!(outcome.stderr.starts_with(&format!("{cores:.2} cores for ")), "{outcome}");

    let diff = scratch.run("$BIN diff in.pb.gz in.pb.gz");
    let used = outcome.stderr.split_once(':').unwrap().0;
    let cpu = format!("CPU: {used} before, {used} after");
    assert!(
        diff.stdout.starts_with(&cpu)
            && graph(&scratch.read("diff.svg")).subtitle.starts_with(&cpu)
    );
}

#[test]
fn an_option_without_effect_gets_a_note() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build_chain("$FP");
    let unused = |outcome: Outcome| {
        let notes = outcome.summary["notes"].as_array().unwrap().iter();
        Vec::from_iter(
            notes.filter_map(|it| Some(it.as_str()?.split_once(" has no effect")?.0.to_owned())),
        )
    };
    let recorded =
        scratch.record("-s --interpreter-frames --threads -o in.pb.gz -o in.folded -- ./chain 0.2");
    assert_eq!(unused(recorded), ["--subprocesses", "--interpreter-frames"]);
    let report = |input| {
        scratch.run(&format!("$BIN report --threads --processes --summary summary.json {input}"))
    };
    assert_eq!(unused(report("in.pb.gz".into())), [""; 0]);
    assert_eq!(unused(report("in.folded".into())), ["--threads", "--processes"]);
    assert_eq!(
        unused(report(format!("--store {:?}", crate::released::Release::ALL[0].path("store")))),
        ["--threads"]
    );
}

#[test]
fn the_hint_is_for_the_runtime_that_was_sampled() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("lifetimes");
    let hints = ["--perf-basic-prof", "Compiler.perfmap"];
    // Stand-ins for unsupported versions: a supported one has its frames named, and needs no hint.
    for (runtime, expected) in [("node", [true, false]), ("java", [false, true])] {
        scratch.sh(&format!("cp lifetimes {runtime}"));
        let outcome = scratch.record(&format!("-- ./{runtime} jit-unnamed 0.5"));
        assert_eq!(hints.map(|hint| outcome.stderr.contains(hint)), expected, "{outcome}");
    }
    // Repair cannot fix a JVM's stacks.
    for (process, is_jvm) in [("java", true), ("app", false)] {
        scratch.sh(&format!("echo '{process};[truncated];stub;work 9' > in.folded"));
        let summary = scratch.run("$BIN report in.folded").stderr;
        let advice = ["PreserveFramePointer", "--repair"].map(|it| summary.contains(it));
        assert_eq!(advice, [is_jvm, !is_jvm], "{summary}");
    }
    // No flag brings back what a runtime has not recorded.
    for process in ["java", "app"] {
        scratch.sh(&format!("echo '{process};main;[inlined calls missing];copy 9' > in.folded"));
        let summary = scratch.run("$BIN report in.folded").stderr;
        let advice = ["100.0% may lack only inlined calls", "PreserveFramePointer", "--repair"];
        assert_eq!(advice.map(|it| summary.contains(it)), [true, false, false], "{summary}");
    }
}
