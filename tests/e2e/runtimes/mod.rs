//! Go, Ruby, Node, the JVM and other JIT compilers, each started without flags before we attach.

mod go;
mod jitdump;
mod jvm;
mod namesakes;
pub mod node;
mod php;
mod ruby;
mod source_maps;
mod unread;

use std::fs::File;

use fp_profile_tests::{Outcome, Running, Scratch, Stack, wait_until};

/// Returns once the command has said that it is ready, and has warmed up.
fn start(scratch: &Scratch, command: &str) -> Running {
    let mut shell = scratch.command("bash");
    shell
        .args(["-c", &format!("exec {command}")])
        .stdout(File::create(scratch.path("said")).unwrap());
    let process = Running::start(&mut shell);
    wait_until("it is ready", || {
        assert!(!process.has_exited(), "{command} has exited");
        scratch.read("said").contains("ready")
    });
    process.let_run(0.3);
    process
}

fn attach(scratch: &Scratch, process: &Running, options: &str, cpu_seconds: f64) -> Outcome {
    let profiler = scratch.start_recording(&format!("-F 3999 -p {} {options}", process.pid()));
    process.let_run(cpu_seconds);
    profiler.interrupt()
}

/// The stack without the marks of inlined frames, which depend on what the compiler has chosen.
fn plain(stack: &str) -> String {
    stack.replace("_[i]", "")
}

#[track_caller]
fn assert_whole_and_named(outcome: &Outcome) {
    let is_stand_in = |frame: &str| {
        ["[jit]", "[unknown]", "[unverified]", "[truncated]", "[caller missing]", "[too deep]", "[inlined calls missing]"]
            .iter()
            .any(|text| frame.starts_with(text))
            // Debian strips the launcher, whose `main` waits for the JVM, and all of Ruby.
            || (frame.contains("+0x") && !frame.starts_with("java+") && !frame.starts_with("libruby-"))
    };
    // Node 20 does not record which inlined function has started a collection.
    let is_node_20 = outcome.summary["runtimes"][0]["version"] == "with V8 11.3";
    let is_excused = |stack: &str| {
        is_node_20
            && stack.contains("missing];Builtins_CEntry")
            && stack.contains("Runtime_Allocate")
    };
    outcome.assert_share(98, |stack| is_excused(stack) || !stack.split(';').any(is_stand_in));
}

/// `frame` gives the frame of a function of `shares`. `caller` is that of all three.
#[track_caller]
fn assert_known_shares(outcome: &Outcome, caller: &str, frame: impl Fn(&str) -> String) {
    assert_whole_and_named(outcome);
    let below = |name| format!(";{caller};{};{}", frame(name), frame("work"));
    // V8 collects in whichever of them allocates last, in too few pauses for those to even out.
    let is_in = |name, stack: &str| {
        plain(stack).contains(&below(name)) && !stack.contains("CollectGarbage")
    };
    let samples = ["alpha", "beta", "gamma"].map(|name| outcome.count(|it| is_in(name, it)));
    let all = samples.iter().sum::<u64>();
    let shares = samples.map(|samples| 100.0 * samples as f64 / all as f64);
    println!("{shares:.1?} of {all} samples, {}", outcome.summary["runtimes"][0]["version"]);
    let is_near = |(share, known): (f64, f64)| (share - known).abs() <= 2.0;
    assert!(shares.into_iter().zip([50.0, 30.0, 20.0]).all(is_near), "{shares:?}\n{outcome}");
    outcome.assert_none(|stack| {
        let stack = plain(stack);
        stack.contains(&format!(";{}", frame("work")))
            && !stack.contains(";[")
            && !["alpha", "beta", "gamma"].iter().any(|name| stack.contains(&below(name)))
    });
}

/// The workloads keep making functions with a number, which are called by `hostN` for its remainder
/// by 3. A stale name would break that, or have a neighbour with another number.
#[track_caller]
fn assert_no_stale_name(outcome: &Outcome, prefixes: [&str; 2]) {
    let numbers_after = |stack: &str, prefix: &str| {
        let digits =
            stack.split(prefix).skip(1).map(|it| it.split(|c: char| !c.is_ascii_digit()).next());
        Vec::from_iter(digits.filter_map(|digits| digits?.parse::<u64>().ok()))
    };
    let mut seen = std::collections::BTreeSet::new();
    for stack in outcome.stacks.iter().map(Stack::user) {
        let numbers = prefixes.map(|prefix| numbers_after(&stack, prefix)).concat();
        let (Some(&number), hosts) = (numbers.first(), numbers_after(&stack, "host")) else {
            continue;
        };
        assert!(
            numbers.iter().all(|&it| it == number) && hosts.iter().all(|&it| it == number % 3),
            "{stack}"
        );
        seen.insert(number);
    }
    assert!(seen.len() >= 10, "only {} new functions were sampled\n{outcome}", seen.len());
}

/// The runtime is in both summaries, and in what `doctor` prints.
#[track_caller]
fn assert_is_found(scratch: &Scratch, outcome: &Outcome, name: &str) {
    let found = &outcome.summary["runtimes"][0];
    assert!(found["name"] == name && found["supported"] == true, "{found}");
    let [version, file] = ["version", "file"].map(|key| found[key].as_str().unwrap());
    assert!(outcome.stderr.contains(&format!("Runtimes: {name} {version}\n")), "{outcome}");
    let doctor = scratch.sh("$BIN doctor");
    assert!(doctor.contains(&format!("{name} {version}, in {file}, is supported")), "{doctor}");
}

/// The number of the workload's line that has `comment`.
fn line_of(workload: &str, comment: &str) -> usize {
    let source = std::fs::read_to_string(fp_profile_tests::workload(workload)).unwrap();
    1 + source.lines().position(|line| line.contains(comment)).unwrap()
}
