//! Generated code, named by `/tmp/perf-PID.map`.

use fp_profile_tests::{Outcome, Scratch, needs, python};

/// Gives the command a `/tmp` and pids of its own, as a container has. It then runs in `/`.
fn contained(scratch: &Scratch, prepare: &str, command: &str) -> Outcome {
    let enter = "unshare --mount --pid --fork sh -ec";
    let script = format!("sh $W/private_tmp.sh; {prepare}; exec {command}");
    scratch.record(&format!("-F 499 --no-inline --no-python -- {enter} '{script}'"))
}

fn generated(prepare: &str) -> Outcome {
    let scratch = Scratch::default();
    scratch.build("lifetimes");
    contained(&scratch, prepare, "./lifetimes jit")
}

#[test]
fn a_growing_map_with_bad_lines_is_read_as_the_target_sees_it() {
    needs!(root, "gcc", "unshare");
    let outcome = generated("true");
    for name in ["first", "second"] {
        outcome.assert_share(45, |stack| {
            stack.ends_with(&format!(";main;generate;{name} method_[j]"))
        });
    }
    outcome.assert_verdict("complete", 95);
}

#[test]
fn a_program_that_ran_outside_first_has_its_map_read_inside() {
    needs!(root, "gcc", "unshare");
    let scratch = Scratch::default();
    scratch.build("lifetimes");
    // So no new file makes the agent look at the new root.
    let outside = "./lifetimes nothing; mount --version; unshare --version";
    for case in ["jit", "jit-thread"] {
        let inside = format!("sh $W/private_tmp.sh; exec ./lifetimes {case}");
        scratch.sh(&format!("echo \"{outside}; unshare --mount sh -ec '{inside}'\" >both"));
        let outcome = scratch.record("-F 499 --no-inline --no-python -- sh both");
        outcome.assert_share(70, |stack| stack.ends_with(" method_[j]"));
    }
}

#[test]
fn a_map_that_cannot_be_trusted_is_not_read() {
    needs!(root, "gcc", "unshare");
    for prepare in [
        "touch /tmp/perf-1.map; chown 65534 /tmp/perf-1.map; chmod 1755 /tmp",
        "mkfifo /tmp/perf-1.map",
    ] {
        let outcome = generated(prepare);
        outcome.assert_share(95, |stack| stack.ends_with(";main;generate;[jit]_[j]"));
        assert!(outcome.stderr.contains("write a perf map"), "{}", outcome.stderr);
    }
}

/// Nearly all samples that have generated code in them have every such frame named.
#[track_caller]
fn assert_jit_is_named(outcome: &Outcome, hot: &str) {
    let (generated, nameless) = (
        outcome.count(|stack| stack.contains("_[j]")),
        outcome.count(|stack| stack.contains("[jit]")),
    );
    assert!(nameless * 50 <= generated, "{outcome}");
    outcome.assert_share(60, |stack| {
        stack.split(';').any(|frame| frame.contains(hot) && frame.ends_with("_[j]"))
    });
}

#[test]
fn a_perf_map_does_not_rename_the_functions_that_the_walker_has_read() {
    needs!(root, "node", "unshare");
    let scratch = Scratch::default();
    scratch.sh("cp $W/hot.js .");
    let outcome = contained(&scratch, "cp hot.js /tmp; cd /tmp", "node --perf-basic-prof hot.js 2");
    outcome.assert_share(60, |stack| stack.contains(";hotLoop (hot.js)"));
    assert_eq!(outcome.summary["hottest_javascript"][0]["function"], "hotLoop");
}

/// Only its name says that the library is a JVM's, so the kernel does not walk it.
#[test]
fn a_stack_that_a_jvm_names_afterwards_is_not_called_whole() {
    needs!(root, "gcc", "unshare");
    let scratch = Scratch::default();
    scratch.build("lifetimes");
    scratch.sh("gcc -shared -x c /dev/null -o libjvm.so");
    let outcome = contained(&scratch, "true", "env LD_PRELOAD=./libjvm.so ./lifetimes jit");
    outcome.assert_share(90, |it| it.contains(";[unverified];") && it.ends_with(" method_[j]"));
    outcome.assert_verdict("unverified", 90);
}

#[test]
fn python_trampolines_have_names() {
    needs!(root, "unshare");
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    scratch.sh("cp $W/service.py .");
    let command = format!("{} -X perf service.py 2 pure", python.display());
    assert_jit_is_named(&contained(&scratch, "cp service.py /tmp; cd /tmp", &command), "py::fib");
}

#[test]
fn code_in_a_shared_mapping_is_named_while_its_file_changes() {
    needs!(root, "gcc", "unshare");
    let scratch = Scratch::default();
    scratch.build("lifetimes");
    for case in ["jit-memfd", "jit-file"] {
        let outcome = contained(&scratch, "true", &format!("./lifetimes {case}"));
        outcome.assert_share(70, |stack| stack.ends_with(";generate;shared method_[j]"));
    }
}

#[test]
#[ignore = "a long run; `cargo xtask test --full` runs it"]
fn unnamed_code_does_not_keep_equal_stacks_apart() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("lifetimes");
    let outcome = scratch.record("-F 19999 --no-inline --no-kernel -- ./lifetimes jit-unnamed 7");
    assert!(outcome.samples() > 110_000 && outcome.stacks.len() < 200, "{outcome}");
    outcome.assert_none(|stack| stack.contains("[rare stacks]"));
}
