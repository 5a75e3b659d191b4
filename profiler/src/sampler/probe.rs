//! Asks the kernel what it can do. Version numbers say little, as distributions backport.

use profiler_common::{Arch, Walker};

use super::diagnosis::diagnose;
use super::program::Tier;
use super::{Handles, NoWalker, Options, Sampler, program};
use crate::host::checks::{Check, Outcome, Problem};
use crate::profile::{Audience, Note};
use crate::target::{RunningProcess, Selection, Target};

/// Tries everything that a recording does, short of taking a sample. Needs the privileges to sample.
/// With `try_runtimes`, also tries the walkers of Node and the JVM, and lists those that do not load.
pub fn features(try_runtimes: bool) -> (Vec<Check>, Vec<(Walker, NoWalker)>) {
    let options = Options {
        frequency_hz: 1,
        kernel_stacks: true,
        python: true,
        repair: true,
        ..Options::default()
    };
    let target =
        Target::Selected(Selection::of_processes(RunningProcess::open(std::process::id())));
    let missing_walkers = |mut handles: Handles| {
        let is_tried = |_: &Walker| try_runtimes && Arch::HOST == Arch::X86_64;
        let failure = |runtime| Some((runtime, handles.walkers.load(runtime).err()?));
        Vec::from_iter(
            [Walker::V8, Walker::HotSpot].into_iter().filter(is_tried).filter_map(failure),
        )
    };
    let mut missing = Vec::new();
    let loaded = Sampler::load(&target, &options).map(|(sampler, handles)| {
        missing = missing_walkers(handles);
        sampler.walker
    });
    let loading = match &loaded {
        Ok(_) => Outcome::Fine("loads and attaches".into()),
        Err(error) => Outcome::Blocked(diagnose(error)),
    };
    let registers = if program::has_task_registers() {
        Outcome::Fine("available".into())
    } else {
        lacking(&Note::NoTaskRegisters, "boot Linux 5.15 or later")
    };
    let mut checks = vec![
        Check { subject: "eBPF program", outcome: loading },
        Check { subject: "registers in system calls", outcome: registers },
    ];
    let walkers = [
        (
            "Python frames",
            Tier::Python,
            Note::NoWalker { runtime: "Python".into(), kernel: "Linux 5.17".into() },
        ),
        ("--repair", Tier::Repair, Note::NoRepair),
    ];
    checks.extend(walkers.into_iter().filter_map(|(subject, needed, lack)| {
        let outcome = if *loaded.as_ref().ok()? >= needed {
            Outcome::Fine("available".into())
        } else {
            lacking(&lack, "boot Linux 6.1 or later")
        };
        Some(Check { subject, outcome })
    }));
    let outcome = match &missing[..] {
        _ if Arch::HOST != Arch::X86_64 => {
            Outcome::reduced("they are only read on x86-64", "have the runtime write a perf map")
        }
        [] => Outcome::Fine("available".into()),
        [(_, NoWalker::Postponed { cause, .. }), ..] => {
            Outcome::reduced(format!("a walker could not be loaded: {cause}"), "try again")
        }
        [(runtime, _)] => Outcome::reduced(
            format!("this kernel cannot run the walker for {runtime:?}"),
            "boot a newer kernel",
        ),
        _ => Outcome::reduced("this kernel cannot run their walkers", "boot Linux 6.1 or later"),
    };
    if try_runtimes && loaded.is_ok() {
        checks.push(Check { subject: "Node and JVM frames", outcome });
    }
    let waits = || match Sampler::load(&target, &Options { waits: true, ..options }) {
        Err(error) => {
            let Problem { cause, remedy } = diagnose(&error);
            Outcome::reduced(&cause, &remedy)
        }
        Ok((sampler, _)) if !sampler.has_task_registers => {
            lacking(&Note::NoWaitRegisters, "boot Linux 5.15 or later")
        }
        Ok((sampler, handles)) => match sampler.walks_waits_at_start() {
            _ if missing.is_empty() && !missing_walkers(handles).is_empty() => Outcome::reduced(
                "this kernel cannot walk the waits of Node and the JVM",
                "boot a newer kernel",
            ),
            true => Outcome::Fine("available, with a stack walk at each context switch".into()),
            false => Outcome::Fine("available".into()),
        },
    };
    checks.extend(loaded.is_ok().then(|| Check { subject: "--wall", outcome: waits() }));
    (checks, missing)
}

fn lacking(note: &Note, remedy: &str) -> Outcome {
    Outcome::reduced(note.text(0, Audience::Command), remedy)
}
