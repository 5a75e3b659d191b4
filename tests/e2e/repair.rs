//! `--repair`: whole stacks through code without frame pointers.

use std::process::Stdio;

use fp_profile_tests::{Outcome, Running, Scratch, needs, python, wait_until};

use crate::real_programs::redis_under_load;

const WHOLE: &str = ";main;caller;bridge;callee";
const CLOBBER: &str = "-fomit-frame-pointer -DCLOBBER";

fn start(scratch: &Scratch, command: &str, warm_up: f64) -> Running {
    let script = format!("exec {command} < /dev/null > /dev/null 2>&1");
    let process = Running::start(scratch.command("bash").args(["-c", &script]));
    process.let_run(warm_up);
    process
}

fn repair(scratch: &Scratch, process: &Running, cpu_seconds: f64) -> Outcome {
    let profiler =
        scratch.start_recording(&format!("--repair -F 999 --no-inline -p {}", process.pid()));
    process.let_run(cpu_seconds);
    profiler.interrupt()
}

#[test]
fn a_frameless_main_has_the_root_that_frame_pointers_give() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    let hottest = ["$FP", "-fomit-frame-pointer"].map(|flags| {
        scratch.sh(&format!("gcc -O2 {flags} $W/chain.c $W/bridge.c -fno-inline -o chain"));
        let outcome = repair(&scratch, &start(&scratch, "./chain 60", 0.05), 0.2);
        outcome.assert_share(95, |stack| stack.ends_with(WHOLE));
        scratch.sh("sort -rnk2 out.folded | sed 's/ .*//; q'")
    });
    assert_eq!(hottest[0], hottest[1]);
}

#[test]
fn broken_builds_get_the_intact_stack_and_keep_their_culprit() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    for (flags, effect) in [("-fomit-frame-pointer", "skips"), (CLOBBER, "truncates")] {
        scratch.build_chain(flags);
        let outcome = repair(&scratch, &start(&scratch, "./chain 60", 0.05), 1.0);
        outcome.assert_verdict("repaired", 99);
        outcome.assert_share(99, |stack| stack.ends_with(WHOLE));
        let top = &outcome.culprits()[0];
        assert_eq!([&top["function"], &top["effect"]], ["bridge", effect]);
    }
}

#[test]
fn a_new_process_is_honest_until_its_whole_tables_are_there() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build_chain(CLOBBER);
    let outcome =
        scratch.record("--repair --whole-tables -F 999 -- sh -c './chain 0.5; ./chain 0.5'");
    outcome.assert_verdict("repaired", 90);
    outcome.assert_none(|stack| {
        stack.ends_with(";callee")
            && !stack.ends_with(WHOLE)
            && stack != "chain;[truncated];bridge;callee"
    });
}

#[test]
fn awkward_frames_are_crossed() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.sh("gcc -O2 -fomit-frame-pointer -pthread $W/shapes.c -o shapes");
    for shape in ["prologue", "realigned", "signalled", "kernel", "vdso", "thread"] {
        let outcome =
            repair(&scratch, &start(&scratch, &format!("./shapes {shape} 60"), 0.05), 0.5);
        outcome.assert_whole(shape);
        let root = if shape == "thread" { ";worker".into() } else { format!(";main;run;{shape}") };
        outcome.assert_share(98, |stack| stack.contains(&root));
    }
    let deep = repair(&scratch, &start(&scratch, "./shapes deep 60", 0.05), 0.3);
    deep.assert_verdict("too_deep", 95);
    deep.assert_share(95, |stack| stack.matches(";recurse").count() > 1000);
}

#[test]
#[ignore = "slow"]
fn subroutines_without_a_calling_convention_are_crossed_or_marked() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("subroutines");
    for (name, expected) in [
        ("sparing", ";outer;caller;call_sparing;sparing"),
        ("spilling", ";outer;caller;call_spilling;spilling"),
        ("misleading", ";[truncated];call_misleading;misleading"),
        ("jumping", ";[truncated];call_jumping;sparing"),
        ("in_callers_frame", ";[unverified];in_callers_frame"),
        ("in_red_zone", ";outer;caller;call_in_red_zone;in_red_zone"),
    ] {
        let command = format!("./subroutines {name}");
        let repaired = repair(&scratch, &start(&scratch, &format!("{command} 60"), 0.05), 0.3);
        repaired.assert_share(98, |stack| stack.ends_with(expected));
        for outcome in [repaired, scratch.record(&format!("-F 999 -- {command} 0.1"))] {
            outcome.assert_none(|stack| stack.contains(";outer;call_"));
        }
    }
}

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn real_programs_reach_their_start() {
    needs!(root, "redis-server", "redis-benchmark", "python3.11", "rustc");
    let scratch = Scratch::default();
    let redis = redis_under_load(&scratch);
    repair(&scratch, &redis.0, 1.5).assert_whole("Redis");
    drop(redis);
    let python = start(&scratch, "/usr/bin/python3.11 $W/stacks.py 60 callbacks", 0.5);
    repair(&scratch, &python, 1.0).assert_whole("Debian's Python");
    drop(python);
    scratch.sh("rustc -O -C force-frame-pointers=no $W/sorting.rs");
    let rust = repair(&scratch, &start(&scratch, "./sorting", 0.1), 1.0);
    rust.assert_whole("Rust");
    rust.assert_verdict("repaired", 90);
}

#[test]
fn the_service_is_whole_and_every_culprit_is_named() {
    needs!(root);
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    let service = start(&scratch, &format!("{} $W/service.py 600", python.display()), 1.5);
    let outcome = repair(&scratch, &service, 3.0);
    outcome.assert_whole("service.py");
    let blamed = outcome.culprits().iter().map(|culprit| culprit["samples"].as_u64().unwrap());
    assert!(blamed.sum::<u64>() > outcome.samples(), "{outcome}");
    let tables = outcome.summary["overhead"]["repair_table_bytes"].as_u64().unwrap();
    assert!((1..4_000_000).contains(&tables), "{tables}");
}

#[test]
fn unused_tables_make_room_and_a_file_without_room_is_named() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build_chain(CLOBBER);
    let needed =
        |outcome: &Outcome| outcome.summary["overhead"]["repair_table_bytes"].as_u64().unwrap();
    let cap = needed(&scratch.record("--repair --whole-tables -- ./chain 0.3"));

    // Each copy is another file, which stays open while its samples wait.
    scratch.sh("for n in 1 2 3; do mkdir $n; cp chain libbridge.so $n; done");
    scratch.build("in_turn");
    let capped = scratch.record(&format!(
        "--repair --whole-tables -F 999 --table-bytes {} -- ./in_turn 0.3 [123]/chain",
        cap + 4096
    ));
    capped.assert_verdict("repaired", 80);
    assert!(needed(&capped) <= cap + 4096);

    let starved = scratch.record("--repair --whole-tables --table-bytes 1 -- ./chain 0.3");
    starved.assert_verdict("truncated", 90);
    assert!(starved.stderr.contains("its table found no room"), "{starved}");
}

#[test]
fn a_table_that_found_no_room_is_loaded_once_there_is_some() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build_chain(CLOBBER);
    scratch.sh("mkdir copy; cp chain libbridge.so copy");
    let running = start(&scratch, "./chain 60", 0.05);
    let alone = scratch.record(&format!("--repair --whole-tables -d 0.2 -p {}", running.pid()));
    drop(running);
    let cap = &alone.summary["overhead"]["repair_table_bytes"];

    let first = start(&scratch, "./chain 60", 0.05);
    let mut second = Running::start(
        scratch.command("sh").args(["-c", "read line; exec copy/chain 60"]).stdin(Stdio::piped()),
    );
    let pids = format!("{},{}", first.pid(), second.pid());
    // The shell's table needs room too, until its exec.
    let profiler = scratch
        .start_recording(&format!("--repair --whole-tables -F 999 --table-bytes {cap} -p {pids}"));
    first.pause();
    second.0.stdin.take();
    wait_until("a table is refused", || scratch.read("stderr").contains("no unwind table for"));
    second.let_run(0.05);
    drop(first);
    second.let_run(0.8);
    profiler.interrupt().assert_share(75, |stack| stack.ends_with(WHOLE));
}

#[test]
fn rules_are_reclaimed_and_no_file_takes_them_all() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    // The frame has a size, and so a rule, that no other file has.
    scratch.build_chain(&format!(
        "{CLOBBER} -mpreferred-stack-boundary=12 -mincoming-stack-boundary=12"
    ));
    scratch.sh(r#"printf '#include <unistd.h>\nint main(int n, char **file) { while (access(file[1], F_OK)); }' > main.c
        for n in 0 1 2 3 4; do
            seq $((5000 * n + 100)) $((5000 * n + 5099)) | sed 's/.*/.cfi_startproc; nop; .cfi_def_cfa_offset &*8; ret; .cfi_endproc/' > rules.s
            gcc -z noexecstack main.c rules.s -o many$n
        done"#);
    let profiler = scratch.start_recording(
        "--repair --whole-tables -F 999 -- sh -c 'for n in many?; do ./$n $n.end; done; ./chain 1'",
    );
    for n in 0..5 {
        wait_until("the table is made", || scratch.read("stderr").contains(&format!("/many{n}: ")));
        scratch.sh(&format!("touch many{n}.end"));
    }
    let outcome = profiler.finish().succeeded();
    let repaired = outcome.count(|stack| stack.ends_with(WHOLE));
    assert!(repaired > outcome.count(|it| it.ends_with("[truncated];bridge;callee")), "{outcome}");
    assert!(outcome.stderr.contains("many0 was only partly repaired"), "{outcome}");
    assert!(!outcome.stderr.contains("found no room"), "{outcome}");
}

#[test]
fn a_process_whose_memory_is_gone_blames_nobody() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("lifetimes");
    let outcome = scratch.record("--repair -F 999 --no-inline -- ./lifetimes exits");
    let is_exit = |name: &str| name.to_lowercase().ends_with("_exit");
    assert!(outcome.count(is_exit) >= 10, "{outcome}");
    assert!(
        !outcome.culprits().iter().any(|it| is_exit(it["function"].as_str().unwrap())),
        "{outcome}"
    );
}

#[test]
fn walks_that_would_outlast_the_period_are_cut_short_and_every_tick_is_counted() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("deep");
    let record = |hertz: u32, least_ticks: u64| {
        let outcome = scratch.record(&format!("--repair -F {hertz} --no-inline -- ./deep 1.5"));
        let ticks = outcome.samples() + outcome.summary["lost"].as_u64().unwrap();
        assert!(ticks > least_ticks, "{ticks} ticks in 1.5 s\n{}", outcome.stderr);
        (outcome, ticks)
    };
    // Even a fast machine misses several ticks in a row here, of which the last may go uncounted.
    record(19_999, 25_000);
    let (outcome, ticks) = record(9999, 14_000);
    assert!(
        outcome.summary["notes"][0].as_str().unwrap().contains("cut short"),
        "{}",
        outcome.stderr
    );
    // How many of the deep ticks are skipped, rather than cut short, depends on the machine's speed.
    let cut = outcome.count(|it| it.starts_with("deep;[too deep];") && it.ends_with(";at_depth"));
    let lost = ticks - outcome.samples();
    assert!(10 * cut >= ticks && 10 * (cut + lost) >= 3 * ticks, "{outcome}");
    outcome.assert_none(|stack| {
        stack.contains(";odd;") && !stack.contains(";main;") && !stack.contains(";[")
    });
}
