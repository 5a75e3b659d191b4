//! The reasons that frames settle, and a target that is starved.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use fp_profile_tests::{
    Outcome, Running, Scratch, comes_true, needs, other_pythons, other_versions, python, workload,
};

/// The functions of `source` that do not wait for the reason that their names start with.
fn wrong_functions(outcome: &Outcome, source: &str) -> Vec<String> {
    let source = fs::read_to_string(workload(source)).unwrap();
    let words = source.split(|it: char| !it.is_alphanumeric() && it != '_');
    let functions = BTreeSet::from_iter(words.filter_map(|word| {
        let (reason, rest) = word.split_once('_')?;
        (["lock", "condition", "sleep"].contains(&reason) && !rest.is_empty())
            .then_some((word, reason))
    }));
    assert!(functions.len() >= 7, "{functions:?}");
    let is_wrong = |&(function, reason): &(&str, &str)| {
        let is_it = |frame: &str| {
            frame.split(' ').next().unwrap().rsplit(['.', ':']).next() == Some(function)
        };
        let is_in = |stack: &str| stack.split(';').any(is_it);
        let right = outcome.count(|it| is_in(it) && it.ends_with(&format!("[waiting: {reason}]")));
        right == 0 || right != outcome.count(is_in)
    };
    functions.into_iter().filter(is_wrong).map(|(function, _)| function.into()).collect()
}

/// The threads block for good, so a recording is only repeated while they are on their way there.
#[track_caller]
fn assert_reasons(scratch: &Scratch, source: &str, command: &str, threads: usize) -> Outcome {
    let process = Running::start(scratch.command("bash").args(["-c", &format!("exec {command}")]));
    let blocked = format!("grep -ls futex /proc/{}/task/*/wchan | wc -l", process.pid());
    let mut last = None;
    comes_true(|| {
        if scratch.sh(&blocked).trim().parse::<usize>().unwrap() < threads {
            return false;
        }
        let outcome = scratch.record(&format!("--wall -d 0.1 -p {}", process.pid()));
        wrong_functions(last.insert(outcome), source).is_empty()
    });
    let outcome = last.expect("the threads have not blocked");
    assert_eq!(wrong_functions(&outcome, source), [""; 0], "{command}\n{outcome}");
    outcome
}

#[test]
fn glibc_tells_a_lock_from_a_condition_with_its_symbols_and_without() {
    needs!(root, "gcc", "objcopy");
    let scratch = Scratch::default();
    scratch.build("reasons");
    assert_reasons(&scratch, "reasons.c", "./reasons", 10);
    scratch.sh("objcopy -S -R .note.gnu.build-id -R .gnu_debuglink $(gcc -print-file-name=libc.so.6) libc.so.6");
    let stripped = assert_reasons(&scratch, "reasons.c", "env LD_LIBRARY_PATH=. ./reasons", 10);
    assert!(
        stripped.count(|it| it.contains(";condition_semaphore;libc.so.6+0x")) > 0,
        "{stripped}"
    );
}

#[test]
#[ignore = "three more compilers; `cargo xtask test --full` runs it"]
fn so_do_musl_and_the_libraries_of_rust_and_cpp() {
    needs!(root, "musl-gcc", "g++", "rustc");
    let scratch = Scratch::default();
    for (source, compiler, threads) in [
        ("reasons.c", "musl-gcc -static -O2", 10),
        ("reasons.cpp", "g++ -std=c++20 -O2 -g", 7),
        ("reasons.rs", "rustc -O", 8),
    ] {
        scratch.sh(&format!("{compiler} $W/{source} -o reasons"));
        assert_reasons(&scratch, source, "./reasons", threads);
    }
}

#[track_caller]
fn assert_python(python: &Path) {
    let command = format!("{} $W/reasons.py", python.display());
    assert_reasons(&Scratch::default(), "reasons.py", &command, 9);
}

#[test]
fn pythons_lock_is_a_lock_although_it_is_a_semaphore() {
    needs!(root);
    python().iter().for_each(|python| assert_python(python));
}

#[track_caller]
fn assert_java(java: &Path) {
    let scratch = Scratch::default();
    scratch.sh("javac -J-XX:TieredStopAtLevel=1 --release 11 -d . $W/Reasons.java");
    let command = format!("{} -cp . Reasons", java.display());
    let outcome = assert_reasons(&scratch, "Reasons.java", &command, 20);
    assert_eq!(outcome.waiting_in("Reasons.main", "lock"), 0, "{outcome}");
}

#[test]
fn the_jvm_parks_alike_for_a_monitor_a_queue_and_a_sleep_and_they_differ() {
    needs!(root, "javac");
    assert_java(Path::new("java"));
}

#[test]
#[ignore = "needs the other versions of Python and the JDK"]
fn the_other_versions_have_the_same_reasons() {
    needs!(root, "python3.11", "javac");
    assert_python(Path::new("/usr/bin/python3.11"));
    other_pythons().iter().for_each(|python| assert_python(python));
    other_versions("java").iter().for_each(|java| assert_java(java));
}

fn spin(scratch: &Scratch) -> Running {
    Running::start(scratch.command("taskset").args(["-c", "0", "./alpha", "600"]))
}

#[track_caller]
fn assert_starved(scratch: &Scratch, process: &Running, words: &str) {
    process.let_run(0.02);
    for mode in ["", "--wall"] {
        let outcome = scratch.run(&format!("profile {mode} -F 999 -d 0.5 -p {}", process.pid()));
        let said = &outcome.stderr;
        assert!(said.contains("target waited for a CPU") && said.contains(words), "{outcome}");
        assert!(!said.contains("idle"), "{outcome}");
    }
}

#[test]
fn a_target_that_others_keep_from_the_cpu_is_not_called_idle() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.sh("gcc -O2 $FP -DSPIN=spin $W/alpha_beta.c -o alpha");
    let spinners = [(); 5].map(|()| spin(&scratch));
    assert_starved(&scratch, &spinners[0], "");
}

/// A cgroup's folder, whose files cannot be deleted.
struct RemovedAtEnd(PathBuf);

impl Drop for RemovedAtEnd {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

#[test]
#[ignore = "needs a cgroup with the CPU controller"]
fn a_throttled_target_has_its_limit_named() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.sh("gcc -O2 $FP -DSPIN=spin $W/alpha_beta.c -o alpha");
    let is_v1 = Path::new("/sys/fs/cgroup/cpu").exists();
    let (parent, file) = if is_v1 { ("cpu", "cpu.cfs_quota_us") } else { ("", "cpu.max") };
    let cgroup = tempfile::tempdir_in(Path::new("/sys/fs/cgroup").join(parent)).unwrap().keep();
    let cgroup = RemovedAtEnd(cgroup);
    fs::write(cgroup.0.join(file), "2000").unwrap();
    let process = spin(&scratch);
    fs::write(cgroup.0.join("cgroup.procs"), process.pid()).unwrap();
    assert_starved(&scratch, &process, "its cgroup's limit is 0.02 cores");
}
