//! Holds our stacks against those of elfutils' DWARF unwinder, at the very same instruction.
//!
//! The process is stopped at a random point and unwound. Then a jump to itself is written over its
//! next instruction, so that every sample finds it in just that state.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use fp_profile_tests::{Running, Scratch, is_full_run, needs, python, workload};
use rustix::process::Signal;

use crate::real_programs::redis_under_load;

const REPAIR: &str = "--repair";
const JUMP_TO_SELF: [u8; 2] = [0xeb, 0xfe];
/// `_start` and the two frames of the C library above `main`.
const START_UP_FRAMES: usize = 3;

#[derive(Debug)]
struct TrueFrame {
    address: u64,
    name: String,
    file: String,
}

/// Leaf first.
fn unwind(scratch: &Scratch, process: &Running) -> Vec<TrueFrame> {
    let listing = scratch.sh(&format!("eu-stack -1 -m -n 0 -p {} || true", process.pid()));
    let frame = |line: &str| {
        let (address, rest) = line.split_once(" 0x")?.1.split_at(16);
        let (name, file) = rest.rsplit_once(" - ")?;
        let name = name.trim().split('@').next()?.into();
        Some(TrueFrame { address: u64::from_str_radix(address, 16).ok()?, name, file: file.into() })
    };
    listing.lines().filter_map(frame).collect()
}

/// Our one stack of the main thread, leaf first. None if the process was not about to run.
fn sample_in_place(
    scratch: &Scratch,
    process: &Running,
    address: u64,
    options: &str,
) -> Option<Vec<String>> {
    let memory = File::options()
        .read(true)
        .write(true)
        .open(format!("/proc/{}/mem", process.pid()))
        .unwrap();
    let mut original = [0; 2];
    memory.read_exact_at(&mut original, address).unwrap();
    memory.write_all_at(&JUMP_TO_SELF, address).unwrap();
    process.signal(Signal::CONT);
    let outcome = scratch.run(&format!(
        "profile -F 999 -d 0.03 --no-inline --no-kernel --no-python --threads {options} -p {}",
        process.pid()
    ));
    process.pause();
    memory.write_all_at(&original, address).unwrap();
    // Another thread, such as jemalloc's, may run into the same jump.
    let stack = outcome
        .stacks
        .iter()
        .filter(|stack| stack.frames[1] == stack.frames[0])
        .max_by_key(|stack| stack.samples)
        .filter(|stack| stack.samples > 5)?;
    Some(stack.frames[2..].iter().rev().cloned().collect())
}

/// lld gives its stubs no unwind entry. elfutils then follows the frame pointer, past their caller.
fn is_bare_stub(scratch: &Scratch, ours: &str, theirs: &TrueFrame) -> bool {
    ours.ends_with("@plt")
        && scratch.sh(&format!("readelf -p .comment '{}'", theirs.file)).contains("Linker: LLD")
}

/// One function can have many names, and the two tools need not pick the same.
struct Aliases<'a> {
    scratch: &'a Scratch,
    listings: HashMap<String, String>,
}

impl Aliases<'_> {
    fn is_same(&mut self, ours: &str, theirs: &TrueFrame) -> bool {
        let file = theirs
            .file
            .rsplit('/')
            .next()
            .unwrap()
            .split(':')
            .next()
            .unwrap()
            .trim_matches(['[', ']']);
        if let Some((stem, _)) = ours.split_once("+0x").or_else(|| ours.split_once("@plt")) {
            return stem.trim_matches(['[', ']']) == file;
        }
        // They demangle differently, but agree on the last part of a Rust or C++ path.
        let last_part = ours
            .split(['(', '<'])
            .rfind(|part| part.contains("::"))
            .and_then(|path| path.rsplit("::").next());
        if ours == theirs.name.trim_start_matches("__vdso_")
            || ours == theirs.name
            || last_part.is_some_and(|_| theirs.name.contains("::") || theirs.name.starts_with('_'))
        {
            return true;
        }
        let listing = self.listings.entry(theirs.file.clone()).or_insert_with(|| {
            let debug = "/usr/lib/debug/.build-id/$(readelf -n $f | sed -n 's|.*Build ID: \\(..\\)|\\1/|p').debug";
            self.scratch.sh(&format!("f='{}'; nm $f {debug} 2>&- || true; nm -D $f || true", theirs.file))
        });
        let addresses = |name| {
            let lines =
                listing.lines().filter(move |line| line.split([' ', '@']).nth(2) == Some(name));
            lines.map(|line| &line[..16]).collect::<Vec<_>>()
        };
        addresses(ours).iter().any(|address| addresses(&theirs.name).contains(address))
    }

    /// Every frame of ours is true and in order, and frames are missing exactly where we say so.
    fn check(&mut self, ours: &[String], truth: &[TrueFrame]) -> bool {
        match (ours.split_first(), truth.split_first()) {
            (None, _) => truth.len() <= START_UP_FRAMES,
            (Some((marker, [])), _)
                if ["[truncated]", "[unverified]", "[too deep]"].contains(&&**marker) =>
            {
                !truth.is_empty()
            }
            (Some((marker, rest)), _) if marker == "[caller missing]" => {
                (1..truth.len()).any(|hidden| self.check(rest, &truth[hidden..]))
            }
            (Some((frame, rest)), Some((true_frame, above))) => {
                self.is_same(frame, true_frame) && self.check(rest, above)
            }
            (Some(_), None) => false,
        }
    }
}

/// Returns how often each kind of stack was compared.
fn compare(scratch: &Scratch, process: &Running, options: &str) -> BTreeMap<String, u32> {
    let mut aliases = Aliases { scratch, listings: HashMap::new() };
    let (mut compared, mut wrong) = (BTreeMap::new(), Vec::new());
    for _ in 0..match (is_full_run(), options) {
        (true, REPAIR) => 400,
        (true, _) => 200,
        (false, REPAIR) => 15,
        (false, _) => 50,
    } {
        process.let_run(0.02);
        process.pause();
        let truth = unwind(scratch, process);
        // elfutils gives up on code without unwind data.
        if truth.last().is_some_and(|frame| frame.name == "_start")
            && let Some(ours) = sample_in_place(scratch, process, truth[0].address, options)
            && !is_bare_stub(scratch, &ours[0], &truth[0])
        {
            let marker = ours.iter().rfind(|frame| frame.starts_with('[') && frame.ends_with(']'));
            *compared.entry(marker.map_or("complete", String::as_str).to_owned()).or_default() += 1;
            if !aliases.check(&ours, &truth) {
                let names: Vec<_> =
                    truth.iter().map(|frame| format!("{} in {}", frame.name, frame.file)).collect();
                wrong.push(format!(
                    "ours: {ours:?}\ntheirs: {:?}",
                    &names[..names.len().min(ours.len() + 4)]
                ));
            }
        }
        process.signal(Signal::CONT);
    }
    println!("compared: {compared:?}");
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
    compared
}

#[track_caller]
fn assert_mostly_whole(compared: &BTreeMap<String, u32>) {
    let all: u32 = compared.values().sum();
    assert!(all >= 8 && compared["complete"] * 10 >= all * 9, "{compared:?}");
}

#[test]
fn a_python_service_agrees_with_elfutils() {
    needs!(root, "eu-stack");
    let Some(python) = python() else { return };
    let scratch = Scratch::default();
    let service = Running::start(scratch.command(python).arg(workload("service.py")).arg("3600"));
    service.let_run(1.5);
    assert_mostly_whole(&compare(&scratch, &service, REPAIR));
    let compared = compare(&scratch, &service, "");
    assert!(compared["complete"] >= 3 && compared["[truncated]"] >= 3, "{compared:?}");
}

#[test]
fn redis_agrees_with_elfutils() {
    needs!(root, "eu-stack", "redis-server", "redis-benchmark");
    let scratch = Scratch::default();
    let (server, _client) = redis_under_load(&scratch);
    assert!(compare(&scratch, &server, "")["[truncated]"] >= 10);
    assert_mostly_whole(&compare(&scratch, &server, REPAIR));
}

#[test]
fn debians_python_agrees_with_elfutils_when_repaired() {
    needs!(root, "eu-stack", "python3.11");
    let scratch = Scratch::default();
    let mut command = scratch.command("/usr/bin/python3.11");
    let python = Running::start(
        command.arg(workload("stacks.py")).args(["3600", "callbacks"]).stdin(Stdio::null()),
    );
    python.let_run(0.5);
    assert_mostly_whole(&compare(&scratch, &python, REPAIR));
}
