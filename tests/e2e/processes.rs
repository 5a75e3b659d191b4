//! `--processes`: which one of many processes of one name.

use std::fs;

use fp_profile_tests::{Running, Scratch, needs};

#[test]
fn a_build_names_its_slowest_source_file() {
    needs!(root, "g++", "make");
    let scratch = Scratch::default();
    // So many options that the command line does not fit a frame's name.
    let options = String::from_iter((0..200).map(|number| format!(" -DOPTION_{number}")));
    fs::write(scratch.path("Makefile"), format!("CXXFLAGS ={options}\nall: a.o slow.o z.o\n"))
        .unwrap();
    scratch.sh("echo '#include <regex>' > slow.cpp; echo '#include <cstdio>' | tee a.cpp > z.cpp");
    let outcome = scratch.record("-F 499 --no-inline --processes -o in.pb.gz -- make -s");
    let slowest = outcome.stderr.lines().skip_while(|&line| line != "Processes").nth(1).unwrap();
    assert!(slowest.contains("cc1plus (pid ") && slowest.contains(" slow.cpp "), "{outcome}");
    assert!(slowest.chars().count() <= 100);
    assert!(
        outcome.summary["processes"][0]["command_line"].as_str().unwrap().contains(" slow.cpp ")
    );
    let is_compiling = |stack: &str, file| {
        stack.starts_with("cc1plus (pid ") && stack.split(';').next().unwrap().contains(file)
    };
    outcome.assert_share(50, |stack| is_compiling(stack, " slow.cpp "));
    assert!(outcome.count(|stack| is_compiling(stack, " z.cpp ")) > 0, "{outcome}");

    let recorded = scratch.read("out.folded");
    scratch.sh("$BIN report --processes in.pb.gz -o again.folded; $BIN report --comm cc1plus in.pb.gz -o plain.folded -o plain.pb.gz");
    assert_eq!(scratch.read("again.folded"), recorded);
    assert!(scratch.read("plain.folded").lines().all(|line| line.starts_with("cc1plus;")));
    assert!(!scratch.sh("zcat plain.pb.gz").contains("slow.cpp"));
}

#[test]
fn a_command_line_is_recorded_only_with_the_flag() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build_chain("$FP");
    let running = Running::start(scratch.command("./chain").args(["60", "s3cret"]));
    running.let_run(0.05);
    for target in ["-- ./chain 0.2 s3cret".into(), format!("-d 0.3 -p {}", running.pid())] {
        for flag in ["", "--processes"] {
            scratch.record(&format!("{flag} -o out.svg -o out.pb.gz {target}"));
            let files = scratch.sh("zcat out.pb.gz > out.pb; grep -l s3cret out.folded out.pb out.svg summary.json || true");
            assert_eq!(
                files.lines().count(),
                if flag.is_empty() { 0 } else { 4 },
                "{target}: {files}"
            );
        }
    }
}

#[test]
fn each_program_of_one_pid_has_its_own_command_line() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build_chain("$FP");
    // The shell is replaced about when its command line is read.
    let script = r#"for n in $(seq 100); do sh -c "exec ./chain 0.005 run$n"; done"#;
    fs::write(scratch.path("script"), script).unwrap();
    let outcome = scratch.record("-F 4999 --no-inline --processes -- sh script");
    let process = |stack: &str| stack.split(';').next().unwrap().to_owned();
    outcome.assert_none(|stack| stack.starts_with("sh (") && process(stack).contains("): ./chain"));
    outcome.assert_none(|stack| stack.starts_with("chain (") && process(stack).contains("): sh"));
    outcome.assert_share(40, |stack| {
        stack.starts_with("chain (") && process(stack).contains("): ./chain 0.005 run")
    });
}

#[test]
fn each_sample_has_the_title_of_its_time() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("retitled");
    // The arguments are shorter than a sample's copy, longer, and at the very end of the stack.
    for (flags, room) in [("--", 30), ("--wall --", 400), ("-- env -i", 30)] {
        let room = "x".repeat(room);
        let outcome = scratch.record(&format!("-F 999 --processes {flags} ./retitled 0.2 {room}"));
        let waits = flags.contains("--wall").then_some((";await_client", "idle"));
        for (function, title) in
            [(";run_select", "SELECT"), (";run_update", "UPDATE")].into_iter().chain(waits)
        {
            let title = format!("): backend: ann {title};");
            assert!(outcome.count(|stack| stack.contains(function)) > 10, "{outcome}");
            outcome.assert_none(|stack| stack.contains(function) && !stack.contains(&title));
        }
    }
}
