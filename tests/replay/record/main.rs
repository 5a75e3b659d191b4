//! usage: record-walks RUNTIME TOOL...
//!
//! Records a snapshot for each version's `TOOL`. It holds a thread of a program whose calls are all
//! known again and again, and walks it each time, while `fp-profile --wall` samples the same stops.

#![expect(clippy::unwrap_used, reason = "test support: a panic is a failed recording")]

mod check;
mod live;
mod selection;
mod threads;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::thread::sleep;
use std::time::Duration;
use std::{env, fs};

use fp_profile_replay::{Reader, RecordedWalker, Snapshot, Stop};
use fp_profile_tests::truth::{Case, Program, Runtime, SLOWDOWN};
use fp_profile_tests::{Scratch, workload};

use self::check::SampleLog;
use self::live::LiveProcess;
use self::selection::Candidate;
use self::threads::Held;

/// The number of stops for each version, which its cases share.
const STOPS: usize = 300;
/// Four periods, so that each stop is sampled.
const HOLD: Duration = Duration::from_millis(2 * SLOWDOWN as u64);
const FREQUENCY: u32 = 1999 / SLOWDOWN;
const RUN: Duration = Duration::from_millis(1);
const OPTIONS: &str = "--wall --no-kernel --addresses --sample-log samples.log";
/// Besides the steady cases. Each has frames of another kind.
const MORE_CASES: [&str; 4] = ["collector-interpreted", "callbacks", "generators", "fibers"];

fn main() -> ExitCode {
    let (name, tools) = (env::args().nth(1).unwrap(), env::args_os().skip(2).map(PathBuf::from));
    let runtime = Runtime::named(&name).unwrap();
    let walker = match runtime {
        Runtime::Native | Runtime::Go => RecordedWalker::Native,
        Runtime::Python => RecordedWalker::Python,
        Runtime::Php => RecordedWalker::Php,
        Runtime::Ruby => RecordedWalker::Ruby,
        Runtime::Node => RecordedWalker::V8,
        Runtime::Jvm => RecordedWalker::HotSpot,
    };
    let (scratch, mut has_failed) = (Scratch::default(), false);
    for tool in tools {
        let name = snapshot_name(runtime, &tool);
        let program = Program::build(runtime, &tool, &scratch.path("go"));
        let (mut candidates, mut cases) = (Vec::new(), runtime.known_calls().cases());
        cases.retain(|case| case.is_steady() || MORE_CASES.contains(&&*case.name));
        for case in &cases {
            for result in record(&scratch, &program, case, walker, STOPS / cases.len()) {
                match result {
                    Ok(candidate) => candidates.push(candidate),
                    Err(fault) => {
                        eprintln!("{name}, {}: {fault}", case.name);
                        has_failed = true;
                    }
                }
            }
        }
        let (checked, stops) = (candidates.len(), selection::most_varied(candidates));
        let (kept, bytes) = (stops.len(), Snapshot::write(&name, walker, stops));
        println!("{name}: kept {kept} of {checked} checked stops, in {} KiB", bytes / 1024);
    }
    if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// Leaves out the stops whose stack is not whole, or has no listed function.
fn record(
    scratch: &Scratch,
    program: &Program,
    case: &Case,
    walker: RecordedWalker,
    turns: usize,
) -> Vec<Result<Candidate, String>> {
    let Some(target) = program.warm_up(case) else { return Vec::new() };
    let repair = if matches!(walker, RecordedWalker::V8 | RecordedWalker::HotSpot) {
        ""
    } else {
        "--repair"
    };
    let profiler =
        scratch.start_recording(&format!("-F {FREQUENCY} {OPTIONS} {repair} -p {}", target.pid()));
    let pid = target.0.id();
    let process = LiveProcess::open(pid, profiler.process.0.id(), &private_texts(program, pid));
    let (source, mut stops) = (|key| process.read(key), Vec::new());
    for turn in 0..turns {
        sleep(RUN);
        let Some(held) = Held::running_thread(pid, turn) else { continue };
        let (thread, reader) = (held.thread(), Reader::new(&source));
        let frames = walker.walk(&thread, &reader);
        let stop = Stop::new(thread, frames, reader.reads.take());
        let candidate = Candidate::new(stop, &reader.accesses.take(), &Reader::new(&source));
        sleep(HOLD);
        stops.push((candidate, held.release()));
    }
    profiler.interrupt();
    let log = SampleLog::parse(&scratch.read("samples.log"));
    let checked = stops.into_iter().filter_map(|(mut candidate, time)| {
        let sampled = log.stack_of(&candidate.stop.thread, time)?;
        let result = sampled.check(&candidate.stop.frames, walker, &program.calls)?;
        candidate.stop.checked_stack = sampled.to_string();
        Some(result.map(|()| candidate))
    });
    checked.collect()
}

/// The program's environment, and the folders that it has its files in.
fn private_texts(program: &Program, pid: u32) -> Vec<String> {
    let (tool, scripts) = (program.tool.parent().unwrap().into(), workload("truth"));
    let folders = [tool, scripts, fs::read_link(format!("/proc/{pid}/cwd")).unwrap()];
    let environment = fs::read_to_string(format!("/proc/{pid}/environ")).unwrap();
    let folders = folders.iter().map(|folder| folder.to_str().unwrap());
    folders.chain(environment.split('\0')).map(String::from).collect()
}

/// Such as `node-22`, `jvm-17-arm64` or `python-3.14t`.
fn snapshot_name(runtime: Runtime, tool: &Path) -> String {
    let (option, parts) = match runtime {
        Runtime::Python => ("-VV", 2),
        Runtime::Php => ("--version", 2),
        Runtime::Ruby => ("--version", 2),
        Runtime::Node | Runtime::Jvm => ("--version", 1),
        Runtime::Native | Runtime::Go => return runtime.name().into(),
    };
    let said = String::from_utf8(Command::new(tool).arg(option).output().unwrap().stdout).unwrap();
    let numbers = said.split(|it: char| !it.is_ascii_digit()).filter(|it| !it.is_empty());
    let version = Vec::from_iter(numbers.take(parts)).join(".");
    let build = if said.contains("free-threading") { "t" } else { "" };
    let arch = if cfg!(target_arch = "aarch64") { "-arm64" } else { "" };
    format!("{}-{version}{build}{arch}", runtime.name())
}
