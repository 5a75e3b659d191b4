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
    /// The symbol, not demangled.
    name: String,
    file: String,
}

#[derive(Debug)]
enum Ours {
    Frame { address: u64, name: String },
    Marker(String),
}

/// With `--addresses`, each frame is followed by its address.
fn parse(frames: &[String]) -> Vec<Ours> {
    let mut stack = Vec::new();
    for frame in frames {
        let digits = frame.trim_end_matches('!').strip_prefix("0x");
        let address = digits.and_then(|it| u64::from_str_radix(it, 16).ok());
        match (address, stack.pop_if(|_| address.is_some())) {
            (Some(address), Some(Ours::Marker(name))) => stack.push(Ours::Frame { address, name }),
            _ => stack.push(Ours::Marker(frame.clone())),
        }
    }
    stack.reverse();
    stack
}

/// A symbol as a folded stack has it.
fn demangled(symbol: &str) -> String {
    let rust = rustc_demangle::try_demangle(symbol).ok().map(|name| format!("{name:#}"));
    let cpp = || {
        cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok().filter(|_| symbol.starts_with("_Z"))
    };
    rust.or_else(cpp).unwrap_or_else(|| symbol.into()).replace(';', ":")
}

/// The process's stack according to elfutils, leaf first.
fn unwind(scratch: &Scratch, process: &Running) -> Vec<TrueFrame> {
    let listing = scratch.sh(&format!("eu-stack -1 -m -r -n 0 -p {} || true", process.pid()));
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
) -> Option<Vec<Ours>> {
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
        "profile -F 999 -d 0.03 --no-inline --no-kernel --no-python --threads --addresses {options} -p {}",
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
    Some(parse(&stack.frames[2..]))
}

/// lld gives its stubs no unwind entry. elfutils then follows the frame pointer, past their caller.
fn is_bare_stub(scratch: &Scratch, ours: &Ours, theirs: &TrueFrame) -> bool {
    matches!(ours, Ours::Frame { name, .. } if name.ends_with("@plt"))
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
        // Very long names are cut.
        let is_ours = |symbol: &str| match ours.strip_suffix('…') {
            Some(start) => demangled(symbol).starts_with(start),
            None => demangled(symbol) == ours,
        };
        if is_ours(&theirs.name) || is_ours(theirs.name.trim_start_matches("__vdso_")) {
            return true;
        }
        let listing = self.listings.entry(theirs.file.clone()).or_insert_with(|| {
            let debug = "/usr/lib/debug/.build-id/$(readelf -n $f | sed -n 's|.*Build ID: \\(..\\)|\\1/|p').debug";
            self.scratch.sh(&format!("f='{}'; nm $f {debug} 2>&- || true; nm -D $f || true", theirs.file))
        });
        let symbols = || {
            listing
                .lines()
                .filter_map(|line| Some((line.get(..16)?, line.split([' ', '@']).nth(2)?)))
        };
        let places =
            Vec::from_iter(symbols().filter(|&(_, name)| name == theirs.name).map(|(at, _)| at));
        symbols().any(|(at, name)| places.contains(&at) && is_ours(name))
    }

    /// Every frame of ours is true and in order, and frames are missing exactly where we say so.
    fn check(&mut self, ours: &[Ours], truth: &[TrueFrame]) -> bool {
        match (ours, truth) {
            ([], _) => truth.len() <= START_UP_FRAMES,
            ([Ours::Marker(marker), rest @ ..], _) if marker == "[caller missing]" => {
                (1..truth.len()).any(|hidden| self.check(rest, &truth[hidden..]))
            }
            ([Ours::Marker(_)], _) => !truth.is_empty(),
            ([Ours::Frame { address, name }, rest @ ..], [true_frame, above @ ..]) => {
                *address == true_frame.address
                    && self.is_same(name, true_frame)
                    && self.check(rest, above)
            }
            _ => false,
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
            let marker = ours.iter().rev().find_map(|it| match it {
                Ours::Marker(marker) => Some(marker.as_str()),
                Ours::Frame { .. } => None,
            });
            *compared.entry(marker.unwrap_or("complete").to_owned()).or_default() += 1;
            if !aliases.check(&ours, &truth) {
                let names: Vec<_> = truth
                    .iter()
                    .map(|frame| format!("{:x} {} in {}", frame.address, frame.name, frame.file))
                    .collect();
                wrong.push(format!(
                    "ours: {ours:x?}\ntheirs: {:?}",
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
#[ignore = "a long run; `cargo xtask test --full` runs it"]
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
#[ignore = "a long run; `cargo xtask test --full` runs it"]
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

#[test]
fn rust_agrees_with_elfutils_when_repaired() {
    needs!(root, "eu-stack", "rustc");
    let scratch = Scratch::default();
    scratch.sh("rustc -O -C force-frame-pointers=no $W/sorting.rs");
    let rust = Running::start(&mut scratch.command("./sorting"));
    rust.let_run(0.1);
    assert_mostly_whole(&compare(&scratch, &rust, REPAIR));
}

#[test]
fn the_comparison_fails_on_a_wrong_address_or_name_in_any_language() {
    let scratch = Scratch::default();
    let mut aliases = Aliases { scratch: &scratch, listings: HashMap::new() };
    for (symbol, right, wrong) in [
        ("_ZN4jobs4workEv", "jobs::work()", "jobs::rest()"),
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write", "std::io::write"),
    ] {
        let truth = [TrueFrame { address: 16, name: symbol.into(), file: "/bin/true".into() }];
        let mut agrees = |address, name: &str| {
            aliases.check(&[Ours::Frame { address, name: name.into() }], &truth)
        };
        assert_eq!([agrees(16, right), agrees(17, right), agrees(16, wrong)], [true, false, false]);
    }
}
