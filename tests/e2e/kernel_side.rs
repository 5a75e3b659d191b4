//! The eBPF programs: their log, their loading, and the maps that all processes share.

use std::fs;

use fp_profile_tests::{Profiler, Running, Scratch, needs, wait_until};
use rustix::process::Signal;

/// What `/proc` says about each of the profiler's descriptors that is of this kind.
fn descriptors(profiler: &Profiler<'_>, kind: &str) -> Vec<String> {
    let folder = format!("/proc/{}", profiler.process.pid());
    let details = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry.ok()?;
        fs::read_link(entry.path()).ok()?.to_str()?.contains(kind).then_some(())?;
        fs::read_to_string(format!("{folder}/fdinfo/{}", entry.file_name().display())).ok()
    };
    fs::read_dir(format!("{folder}/fd")).unwrap().filter_map(details).collect()
}

fn wait_for_log(scratch: &Scratch, words: &str) {
    wait_until(&format!("the log has \"{words}\""), || scratch.read("stderr").contains(words));
}

#[test]
fn only_verbose_runs_load_the_log_and_it_says_why_a_walk_ended() {
    needs!(root, "gcc");
    let scratch = Scratch::default();
    scratch.build("lost_stack");
    let address_file = fs::File::create(scratch.path("address")).unwrap();
    let lost = Running::start(scratch.command("./lost_stack").arg("60").stdout(address_file));
    wait_until("the code is there", || scratch.read("address").ends_with('\n'));
    let (pid, address) = (lost.pid(), scratch.read("address"));
    let config = format!("store = {:?}\nrepair = true\npids = [{pid}]\n", scratch.path("store"));
    fs::write(scratch.path("config.toml"), config).unwrap();
    // The loop is within 16 bytes of the page's start.
    let address = address.strip_suffix("0\n").unwrap();
    let message = format!("pid {pid} (1 so far): gave up a walk at frame 1, {address}");
    for command in
        [&format!("record -r -p {pid}"), &format!("top -r -p {pid}"), "daemon --config config.toml"]
    {
        let [quiet, verbose] = ["", "-v"].map(|flag| {
            let profiler = scratch.spawn(&format!("exec $BIN {command} {flag}"));
            // The clocks are opened once the programs are loaded.
            wait_until("it samples", || !descriptors(&profiler, "[perf_event]").is_empty());
            let programs = descriptors(&profiler, "bpf-prog").len();
            if !flag.is_empty() {
                wait_for_log(&scratch, "no usable frame pointer");
                // Many walks have ended like this by now.
                let log = scratch.read("stderr");
                assert!(log.contains(&message), "{message}\n{log}");
                assert_eq!(log.matches("frame pointer\n").count(), 1, "{log}");
            }
            programs
        });
        assert_eq!(quiet + 1, verbose, "{command}");
    }
}

#[test]
fn a_process_cannot_rename_the_functions_of_another() {
    needs!(root, "/usr/bin/python3.11");
    let scratch = Scratch::default();
    scratch.sh("ln -s /usr/bin/python3.11 honest; ln -s /usr/bin/python3.11 forged");
    let run = |role| format!("./{role} $W/forged_key.py {role} 0.5");
    let outcome =
        scratch.record(&format!("-F 499 -- sh -c '{}; {}'", run("forged"), run("honest")));
    for (process, name) in [("honest;", ";the_honest_name_ ("), ("forged;", ";the_honåst_nemeß (")]
    {
        assert!(outcome.count(|it| it.starts_with(process) && it.contains(name)) > 50, "{outcome}");
        outcome.assert_none(|it| !it.starts_with(process) && it.contains(name));
    }
}

/// Fails each `bpf` call of the thread that loads the walkers, until the result is dropped.
fn fail_loading(scratch: &Scratch, profiler: &Profiler<'_>, error: &str) -> Running {
    let tasks = format!("/proc/{}/task", profiler.process.pid());
    let tid = scratch.sh(&format!("cd {tasks}; dirname $(grep -l walker-sync */comm)"));
    let arguments = format!("-qq -o trace -e trace=bpf -e inject=bpf:error={error} -p {tid}");
    let tracer = Running::start(scratch.command("strace").args(arguments.split_whitespace()));
    let status = format!("{tasks}/{}/status", tid.trim());
    wait_until("strace has attached", || {
        !fs::read_to_string(&status).unwrap().contains("TracerPid:\t0")
    });
    tracer
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_refused_walker_leaves_the_other_and_a_shortage_is_tried_again() {
    needs!(root, "strace", "node", "javac");
    let scratch = Scratch::default();
    scratch.sh("javac -d . $W/Nested.java; mkfifo HotSpot V8");
    let on_cue = |script| Running::start(scratch.command("bash").args(["-c", script]));
    let java = on_cue("read < HotSpot; exec java -XX:-UsePerfData Nested");
    let node = on_cue("read < V8; exec node $W/hot.js 60");
    let profiler = scratch.start_recording(&format!("-F 499 -p {},{}", java.pid(), node.pid()));
    for (error, runtime) in [("EACCES", "HotSpot"), ("ENOMEM", "V8")] {
        let mut tracer = fail_loading(&scratch, &profiler, error);
        scratch.sh(&format!("echo > {runtime}"));
        wait_for_log(&scratch, &format!("no walker for {runtime}"));
        tracer.signal(Signal::TERM);
        tracer.0.wait().unwrap();
    }
    java.pause();
    wait_for_log(&scratch, "tick_v8: ");
    node.let_run(0.5);
    let outcome = profiler.interrupt();
    assert!(outcome.count(|stack| stack.contains(";hotLoop (")) > 50, "{outcome}");
    let notes = Vec::from_iter(outcome.stderr.lines().filter(|line| line.starts_with("note:")));
    let has_note = |words: [&str; 2]| notes.iter().any(|it| words.iter().all(|w| it.contains(w)));
    assert!(has_note(["Node", "out of memory"]) && !has_note(["Node", "Linux 6.1"]), "{outcome}");
    assert!(has_note(["HotSpot walker", "Linux 6.1"]), "{outcome}");
}
