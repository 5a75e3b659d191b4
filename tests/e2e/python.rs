//! Python frames, held against the stacks that the workload writes down with `traceback`.

use std::collections::{HashMap, HashSet};
use std::process::Stdio;

use fp_profile_tests::{
    Outcome, Running, Scratch, needs, other_pythons, python, wait_until, workload,
};

const STACKS: &str = "$W/stacks.py 0.4";
const DEBIAN: &str = "/usr/bin/python3.11";

fn python_frames(stack: &str) -> Vec<&str> {
    let is_python = |frame: &&str| frame.contains(".py:") || frame.contains(" (<");
    stack.split(';').filter(is_python).collect()
}

/// Attaches once the script has started, so that every sample is in Python code or its callees.
fn record(scratch: &Scratch, command: &str, options: &str) -> Outcome {
    record_at(999, scratch, command, options)
}

fn record_at(frequency: u32, scratch: &Scratch, command: &str, options: &str) -> Outcome {
    scratch.sh("rm -f ready truth");
    let mut shell = scratch.command("bash");
    let mut process =
        Running::start(shell.args(["-c", &format!("exec {command}")]).stdin(Stdio::piped()));
    wait_until("the script is ready", || scratch.path("ready").exists());
    let profiler = scratch.start_recording(&format!(
        "-F {frequency} --lines --no-inline {options} -p {}",
        process.pid()
    ));
    process.0.stdin.take();
    profiler.finish().succeeded()
}

#[track_caller]
fn assert_true_stacks(scratch: &Scratch, outcome: &Outcome) {
    let truth = scratch.read("truth");
    let truth: HashSet<_> = truth.lines().collect();
    let roots: HashSet<_> = truth.iter().filter_map(|stack| stack.split(':').next()).collect();
    let callers_of_burn = |stack: &str| {
        let frames = python_frames(stack);
        let burn = frames.iter().position(|frame| frame.starts_with("burn ("))?;
        Some(frames[..burn].join(";"))
    };
    let is_marked = |stack: &str| stack.contains("[Python frames missing]");
    outcome.assert_none(|stack| {
        !is_marked(stack)
            && callers_of_burn(stack).is_some_and(|callers| !truth.contains(&*callers))
    });
    let is_full = |stack: &str| {
        let root = python_frames(stack).first().and_then(|frame| frame.split(':').next());
        !is_marked(stack) && root.is_some_and(|root| roots.contains(root))
    };
    // An exit has no Python frames, and what it and a fork's page faults cost varies by machine.
    let (mut full, mut in_user_mode) = (0, 0);
    for stack in outcome.stacks.iter().filter(|stack| stack.user() == stack.frames.join(";")) {
        in_user_mode += stack.samples;
        full += if is_full(&stack.user()) { stack.samples } else { 0 };
    }
    println!("{full} of {in_user_mode} samples in user mode have their full Python stack");
    assert!(100 * full >= 99 * in_user_mode, "under 99% have their full Python stack\n{outcome}");
    outcome.assert_share(85, |stack| callers_of_burn(stack).is_some());
}

/// At 999 Hz these walks would take about the share of the CPU at which they are cut short.
#[track_caller]
fn assert_deep_stack(scratch: &Scratch, python: &str, options: &str) {
    let outcome = record_at(199, scratch, &format!("{python} $W/stacks.py 0.5 recursion"), options);
    let truth = scratch.read("truth");
    let in_burn = |stack: &str| stack.contains(";burn (");
    let is_true = |stack: &str| python_frames(stack).join(";").starts_with(truth.trim());
    assert_eq!(truth.matches(";recursion (").count(), 501);
    outcome.assert_none(|stack| in_burn(stack) && !is_true(stack));
    outcome.assert_share(85, in_burn);
}

#[track_caller]
fn assert_every_shape(python: &str) {
    let scratch = Scratch::default();
    let outcome = record(&scratch, &format!("{python} {STACKS}"), "");
    print!("{python}: ");
    assert_true_stacks(&scratch, &outcome);
    for name in ["Größe.計算.<locals>.𐌰𐌱", "releases_the_gil", "second_resumer", ".step", ".child"]
    {
        outcome.assert_share(4, |stack| stack.contains(&format!("{name} (stacks.py:")));
    }
    assert_deep_stack(&scratch, python, "");

    // Each job runs for five samples, so a name with many more has been lent.
    let mut jobs = HashMap::<_, u64>::new();
    for stack in &outcome.stacks {
        if let Some(job) = stack.frames.iter().find(|frame| frame.starts_with("job_")) {
            *jobs.entry(job).or_default() += stack.samples;
        }
    }
    assert!(jobs.len() >= 75 && jobs.values().all(|&samples| samples < 20), "{jobs:?}");
}

#[test]
fn every_shape_of_stack_on_the_newest_and_the_oldest_version() {
    needs!(root, "python3.11");
    let Some(python) = python() else { return };
    assert_every_shape(python.to_str().unwrap());
    assert_every_shape(DEBIAN);
}

#[test]
#[ignore = "needs four more interpreters"]
fn every_shape_of_stack_on_the_versions_between() {
    needs!(root);
    other_pythons().iter().for_each(|python| assert_every_shape(python.to_str().unwrap()));
}

#[test]
#[ignore = "slow"]
fn the_jit_and_repair_change_no_python_frame() {
    needs!(root);
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    let python = python.display();
    scratch.sh(&format!("PYTHON_JIT=1 {python} -c 'import sys; assert sys._jit.is_enabled()'"));
    for (environment, options) in [("PYTHON_JIT=1", ""), ("", "--repair")] {
        let python = format!("env {environment} {python}");
        assert_true_stacks(&scratch, &record(&scratch, &format!("{python} {STACKS}"), options));
        assert_deep_stack(&scratch, &python, options);
    }
}

#[test]
fn in_a_container_and_under_x_perf_nothing_appears_twice() {
    needs!(root, "unshare");
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    let script = format!("{} -X perf {STACKS} names threads callbacks", python.display());
    scratch.sh(&format!("echo 'sh $W/private_tmp.sh; exec {script}' > inside"));
    // The container's process is already running, so it has to be named.
    let mut shell = scratch.command("unshare");
    shell.args(["--mount", "--pid", "--fork", "--kill-child", "sh", "inside"]);
    let mut runtime = Running::start(shell.stdin(Stdio::piped()));
    wait_until("the script is ready", || scratch.path("ready").exists());
    let pid = scratch.sh(&format!("pgrep -P {}", runtime.pid()));
    let profiler = scratch.start_recording(&format!("-F 999 --lines --no-inline -p {pid}"));
    runtime.0.stdin.take();
    let outcome = profiler.finish().succeeded();
    assert_true_stacks(&scratch, &outcome);
    // A trampoline that is the leaf has no Python frame yet, or no longer, so nothing is doubled.
    outcome.assert_none(|stack| stack.rsplit(';').skip(1).any(|frame| frame.starts_with("py::")));
}

#[test]
fn an_embedded_interpreter_stands_under_its_program_with_or_without_a_hook() {
    needs!(root, "gcc", "python3.11-config");
    let scratch = Scratch::default();
    scratch.sh(
        "gcc -O2 $FP $W/embedded.c $(python3.11-config --includes --ldflags --embed) -o embedded",
    );
    for environment in ["", "HOOK=1"] {
        let command = format!("env {environment} ./embedded {STACKS} names callbacks");
        assert_true_stacks(&scratch, &record(&scratch, &command, ""));
        let repaired = record(&scratch, &command, "--repair");
        assert_true_stacks(&scratch, &repaired);
        repaired.assert_share(99, |stack| {
            stack
                .split_once("<module>")
                .is_some_and(|(above, _)| above.contains(";main;run_plugin;"))
        });
    }
}

#[test]
fn the_service_has_ten_equal_stages_and_a_callback_from_rust() {
    needs!(root);
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    let outcome =
        scratch.record(&format!("-F 999 --no-inline -- {} $W/service.py 5", python.display()));
    let serving =
        outcome.count(|stack| stack.contains(";<module> (service.py);serve (service.py)"));
    for stage in "pure json pydantic lxml numpy blas sqlite zlib hashlib crypto".split(' ') {
        let samples =
            outcome.count(|stack| stack.contains(&format!("serve (service.py);stage_{stage} ")));
        let share = 100.0 * samples as f64 / serving as f64;
        println!("{stage}: {share:.1}%");
        assert!((share - 10.0).abs() <= 1.5, "{stage} has {share}%\n{outcome}");
    }
    let is_callback = |stack: &str| stack.contains(";check_name (service.py)");
    assert!(outcome.count(is_callback) > 0);
    outcome.assert_none(|stack| {
        is_callback(stack)
            && !stack.contains(";stage_pydantic (service.py);_pydantic_core")
            && !stack.contains(";[")
    });
    outcome.assert_share(5, |stack| stack.contains(";stage_zlib (service.py);[truncated];"));
    assert_eq!(outcome.summary["python"][0]["keeps_frame_pointers"], true);
    assert!(outcome.summary["hottest_python"].to_string().contains("stage_zlib"));
}

#[test]
fn flags_show_forwarding_frames_or_leave_python_out() {
    needs!(root);
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    let command = format!("{} {STACKS} callbacks", python.display());
    let between = |stack: &str, name| {
        stack
            .split_once(";callbacks (")
            .and_then(|(_, rest)| rest.split_once(".key ("))
            .is_some_and(|(native, _)| native.contains(name))
    };
    let usual = record(&scratch, &command, "");
    usual.assert_share(95, |stack| {
        between(stack, "list_sort") && !between(stack, "_PyFunction_Vectorcall")
    });
    record(&scratch, &command, "--interpreter-frames")
        .assert_share(95, |stack| between(stack, "_PyFunction_Vectorcall"));
    let native = record(&scratch, &command, "--no-python");
    native.assert_share(90, |stack| stack.contains("_PyEval_EvalFrameDefault"));
    native.assert_none(|stack| stack.contains("stacks.py"));
}

#[test]
fn an_unknown_version_gets_native_stacks_and_one_note() {
    needs!(root, "python3.11", "gdb");
    let scratch = Scratch::default();
    scratch.sh(&format!(
        "cp {DEBIAN} python3; gdb -batch -write -ex 'set {{int}}&Py_Version = 0x036300f0' python3"
    ));
    let outcome = record(&scratch, &format!("./python3 {STACKS} names"), "");
    outcome.assert_none(|stack| stack.contains("stacks.py"));
    assert_eq!(outcome.stderr.matches("Python 3.99.0, whose frames").count(), 1, "{outcome}");
}

/// Copies Python 3.15, and makes one word of its `_Py_DebugOffsets` equal to the word before.
const MISPLACE: &str = "
import struct, sys
data = bytearray(open(sys.executable, 'rb').read())
at = data.index(b'xdebugpy' + struct.pack('<Q', sys.hexversion)) + 8 * int(sys.argv[1])
data[at : at + 8] = data[at - 8 : at]
open('python3', 'wb').write(data)
";
const NATIVE_THREAD_ID_WORD: usize = 31;
const QUALNAME_WORD: usize = 50;

#[test]
fn an_interpreter_that_is_not_laid_out_as_its_version_says_is_refused() {
    needs!(root, "python3.11", "gdb");
    let Some(python) = python() else { return };
    let (scratch, home) = (Scratch::default(), python.ancestors().nth(2).unwrap().display());
    let misplace = |word| scratch.sh(&format!("{} misplace.py {word}", python.display()));
    std::fs::write(scratch.path("misplace.py"), MISPLACE).unwrap();
    let assert_refused = |outcome: Outcome| {
        assert!(outcome.samples() > 20, "{outcome}");
        outcome.assert_none(|stack| stack.contains(".py"));
        assert_eq!(outcome.stderr.matches("laid out otherwise").count(), 1, "{outcome}");
    };

    // The file gives these two away, even if the process has gone.
    scratch.sh(&format!(
        "cp {DEBIAN} python3; gdb -batch -write -ex 'set {{int}}&Py_Version = 0x030c00f0' python3"
    ));
    assert_refused(record(&scratch, &format!("./python3 {STACKS} names"), ""));
    let command = format!("env PYTHONHOME={home} ./python3");
    misplace(QUALNAME_WORD);
    assert_refused(record(&scratch, &format!("{command} {STACKS} names"), ""));

    misplace(NATIVE_THREAD_ID_WORD);
    let spin = format!("exec {command} -c 'open(\"spins\", \"w\")\nwhile True: pass'");
    let process = Running::start(scratch.command("bash").args(["-c", &spin]));
    wait_until("the script spins", || scratch.path("spins").exists());
    assert_refused(scratch.record(&format!("-F 999 -d 0.3 -p {}", process.pid())));
}

/// The native frames between two Python frames, in the stacks that have both.
fn native_between<'a>(stack: &'a str, caller: &str, callee: &str) -> Option<&'a str> {
    let (_, rest) = stack.split_once(&format!(";{caller} ("))?;
    Some(rest.split_once(&format!(";{callee} ("))?.0)
}

#[track_caller]
fn assert_throw_is_in_order(python: &str) {
    let scratch = Scratch::default();
    std::fs::copy(workload("truth/calls.py"), scratch.path("calls.py")).unwrap();
    for (case, thrower, chain) in [
        ("cancellation", "Handle._run", ["outermost", "middle", "innermost"]),
        ("throwing", "throwing", ["outer_relay", "inner_relay", "catching"]),
    ] {
        let command = format!("{python} calls.py {case} 0.5");
        let outcome = scratch.record(&format!("-F 1999 --repair --no-inline -- {command}"));
        let [outer, middle, inner] = chain;
        let is_in_handler = |stack: &str| {
            native_between(stack, inner, "left").is_some()
                && native_between(stack, thrower, outer).is_some()
                && native_between(stack, outer, middle).is_some()
                && native_between(stack, middle, inner).is_some()
        };
        let whole = outcome.count(|stack| is_in_handler(stack) && !stack.contains("missing]"));
        assert!(whole >= 20, "{command}\n{outcome}");
        outcome.assert_none(|stack| {
            let below = stack.split_once(&format!(";{outer} (")).map_or("", |(_, below)| below);
            ["task_step", "task_wakeup", "_asyncio", "functools_reduce"]
                .iter()
                .any(|resumer| below.split(inner).next().unwrap().contains(resumer))
                && is_in_handler(stack)
        });
    }
}

#[test]
fn generators_that_pass_an_exception_on_stand_below_the_code_that_throws_it() {
    needs!(root, "python3.11");
    let Some(python) = python() else { return };
    assert_throw_is_in_order(python.to_str().unwrap());
    assert_throw_is_in_order(DEBIAN);
}

#[test]
#[ignore = "needs four more interpreters"]
fn throw_on_the_versions_between() {
    needs!(root);
    other_pythons().iter().for_each(|python| assert_throw_is_in_order(python.to_str().unwrap()));
}

#[test]
fn a_stack_that_lacks_python_frames_is_not_whole() {
    needs!(root);
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    let script = "import sys, time
sys.setrecursionlimit(2000)
def descend(depth):
    while not depth and time.process_time() < 0.5: pass
    depth and descend(depth - 1)
descend(1500)";
    let outcome = scratch.record(&format!("-F 199 --repair -- {} -c '{script}'", python.display()));
    let marked = outcome.count(|stack| stack.contains("[Python frames missing]"));
    let with = |verdict| outcome.summary["verdicts"][verdict].as_u64().unwrap();
    assert!(marked > 50, "{outcome}");
    assert!(with("complete") + with("repaired") + marked <= outcome.samples(), "{outcome}");
}

#[track_caller]
fn assert_each_thread_has_its_own_frames(python: &str) {
    let scratch = Scratch::default();
    scratch.sh("gcc -O2 $FP -shared -fPIC $W/thread_states.c -o thread_states.so");
    for case in ["subinterpreter", "state", "fork"] {
        for maker in ["main", "thread"] {
            let command = format!("{python} $W/thread_states.py {case} {maker}");
            println!("{command}");
            let outcome = scratch.record(&format!("-F 499 --threads --no-inline -- {command}"));
            for (name, other) in [("maker", "heir"), ("heir", "maker")] {
                let is_on = |stack: &str| stack.split(';').nth(1) == Some(name);
                outcome
                    .assert_none(|stack| is_on(stack) && stack.contains(&format!(";on_{other} (")));
                let own = outcome.count(|it| is_on(it) && it.contains(&format!(";on_{name} (")));
                assert!(own > 150 && 10 * own > 8 * outcome.count(is_on), "{name}\n{outcome}");
            }
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_thread_state_shows_on_the_thread_that_runs_it() {
    needs!(root, "gcc");
    let Some(python) = python() else { return };
    assert_each_thread_has_its_own_frames(python.to_str().unwrap());
}

#[test]
#[ignore = "needs four more interpreters"]
fn a_thread_state_shows_on_the_thread_that_runs_it_in_older_versions() {
    needs!(root, "gcc", "python3.11");
    let others = other_pythons();
    let others = others.iter().map(|python| python.to_str().unwrap());
    others.chain([DEBIAN]).for_each(assert_each_thread_has_its_own_frames);
}

#[test]
fn a_greenlet_has_no_callers_but_its_own() {
    needs!(root);
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    for (library, mode) in [("greenlet", ""), ("greenlet", "--repair"), ("gevent", "--repair")] {
        let command = format!("{} $W/greenlets.py {library}", python.display());
        let outcome = scratch.record(&format!("-F 999 --no-inline {mode} -- {command}"));
        let is_in_task = |stack: &str| stack.contains(";task (greenlets.py)");
        let is_from_start = |stack: &str| {
            stack.split(';').nth(1).is_some_and(|root| root.contains("::inner_bootstrap("))
        };
        outcome.assert_share(50, |stack| is_in_task(stack) && is_from_start(stack));
        outcome.assert_none(|stack| stack.contains("::inner_bootstrap(") && !is_from_start(stack));
        outcome.assert_none(|stack| is_in_task(stack) && stack.contains(";<module> "));
        outcome.assert_none(|stack| {
            stack.contains(";slp_switch") && !stack.contains(";[unverified];")
        });
    }
}
