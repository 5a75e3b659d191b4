//! `--name`. Each name holds this process's id, so that no test selects a stranger.

use std::process::{self, Stdio};

use fp_profile_tests::{Running, Scratch, needs, wait_until};

fn build_spinners(scratch: &Scratch) {
    scratch.sh("for n in alpha beta; do gcc -O2 $FP -DSPIN=in_$n $W/alpha_beta.c -o $n; done");
}

#[test]
fn a_script_is_found_with_its_old_and_new_workers() {
    needs!(root, "gcc", "setpriv");
    let (scratch, name) = (Scratch::default(), format!("server-{}.sh", process::id()));
    build_spinners(&scratch);
    let script = "tied='setpriv --pdeathsig KILL'; $tied ./alpha 600 & : > ready; read line
        $tied ./beta 0.3";
    std::fs::write(scratch.path(&name), script).unwrap();
    let mut server = Running::start(scratch.command("sh").arg(&name).stdin(Stdio::piped()));
    wait_until("the worker has started", || scratch.path("ready").exists());
    let profiler = scratch.start_recording(&format!("-F 499 --name {name} -o out.svg"));
    server.0.stdin.take();
    // The recording ends with the process of that name.
    let outcome = profiler.finish().succeeded();
    outcome.assert_share(10, |stack| stack.ends_with(";main;in_alpha"));
    outcome.assert_share(10, |stack| stack.ends_with(";main;in_beta"));
    assert!(scratch.read("out.svg").contains(&format!("CPU profile of {name}, ")));
}

#[test]
fn a_long_name_is_matched_in_full_also_when_its_file_is_gone_and_its_title_is_new() {
    needs!(root, "gcc");
    let (scratch, name) = (Scratch::default(), format!("w{}-with-a-long-name", process::id()));
    build_spinners(&scratch);
    scratch.build("retitled");
    scratch.sh(&format!("mv retitled {name}-east; mv beta {name}-west"));
    let start =
        |side| Running::start(scratch.command(format!("./{name}-{side}")).args(["600", "x"]));
    let running = ["east", "west"].map(start);
    running.iter().for_each(|it| it.let_run(0.02));
    scratch.sh(&format!("rm {name}-east"));
    for folder in ["", "./"] {
        let outcome = scratch.record(&format!("-F 999 -d 0.3 --name {folder}{name}-east"));
        outcome.assert_share(20, |stack| stack.ends_with(";run_select"));
        outcome.assert_none(|stack| stack.contains("in_beta"));
    }
    let top = scratch.run(&format!("$BIN top -F 499 -d 0.3 --name {name}-west"));
    assert!(
        top.stdout.contains("in_beta") && !top.stdout.contains("run_select"),
        "{}{top}",
        top.stdout
    );
    let similar = format!("similar names: {name}-east, {name}-west");
    scratch.run(&format!("profile --name {name}-eas")).failed(1, &["no running process", &similar]);
}

#[test]
fn neither_the_profiler_nor_what_has_started_it_is_selected() {
    needs!(root, "gcc");
    let (scratch, name) = (Scratch::default(), format!("own{}", process::id()));
    build_spinners(&scratch);
    scratch.sh(&format!("mkdir a b; ln -s $BIN a/{name}; cp /bin/sh b/{name}; mv alpha {name}"));
    let record =
        format!("a/{name} -F 999 -d 0.3 --summary summary.json -o out.folded --name {name}");
    scratch.run(&record).failed(1, &["no running process is named"]);
    let under_shell = format!("b/{name} -c '{record}; exit $?'");
    scratch.run(&under_shell).failed(1, &["has started fp-profile", "--pid"]);

    let other = Running::start(scratch.command(format!("./{name}")).arg("600"));
    other.let_run(0.02);
    let outcome = scratch.run(&under_shell).succeeded();
    outcome.assert_share(95, |stack| stack.ends_with(";main;in_alpha"));
    assert!(outcome.stderr.contains("has that name too, but is left out"), "{outcome}");
}
