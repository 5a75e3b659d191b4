//! Asks the kernel what it can do. Version numbers say little, as distributions backport.

use profiler_common::{Walker, WalkerFacts};

use super::diagnosis::diagnose;
use super::{Handles, NoWalker, Sampler, SamplerOptions, program};
use crate::host::checks::{Check, Outcome, Problem};
use crate::profile::{Audience, Note};
use crate::target::{RunningProcess, Selection, Target};

/// Tries everything that a recording does, short of taking a sample. Needs the privileges to sample.
/// With `try_runtimes`, also tries the walkers that are only loaded on first use, and lists those
/// that do not load.
pub fn features(try_runtimes: bool) -> (Vec<Check>, Vec<(Walker, NoWalker)>) {
    let options = SamplerOptions {
        frequency_hz: 1,
        kernel_stacks: true,
        python: true,
        repair: true,
        ..SamplerOptions::default()
    };
    let target =
        Target::Selected(Selection::of_processes(RunningProcess::open(std::process::id())));
    let missing_on_first_use = |handles: &mut Handles| match try_runtimes {
        true => missing_walkers(handles, |facts| !facts.is_preloaded),
        false => Vec::new(),
    };
    let mut missing = Vec::new();
    let loaded = Sampler::load(&target, &options).map(|(sampler, mut handles)| {
        missing = missing_on_first_use(&mut handles);
        let has_preloaded = missing_walkers(&mut handles, |facts| facts.is_preloaded).is_empty();
        let no_python = Note::NoWalker { runtime: "Python".into(), kernel: "Linux 5.17".into() };
        [
            ("Python frames", has_preloaded, no_python),
            ("--repair", sampler.has_repair, Note::NoRepair),
        ]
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
    checks.extend(loaded.iter().flatten().map(|(subject, is_there, lack)| {
        let outcome = match is_there {
            true => Outcome::Fine("available".into()),
            false => lacking(lack, "boot Linux 6.1 or later"),
        };
        Check { subject, outcome }
    }));
    let outcome = match &missing[..] {
        _ if !program::has_replacing_walkers() => {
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
    let waits = || match Sampler::load(&target, &SamplerOptions { waits: true, ..options }) {
        Err(error) => {
            let Problem { cause, remedy } = diagnose(&error);
            Outcome::reduced(&cause, &remedy)
        }
        Ok((sampler, _)) if !sampler.has_task_registers => {
            lacking(&Note::NoWaitRegisters, "boot Linux 5.15 or later")
        }
        Ok((sampler, mut handles)) => match sampler.walks_waits_at_start() {
            _ if missing.is_empty() && !missing_on_first_use(&mut handles).is_empty() => {
                Outcome::reduced(
                    "this kernel cannot walk the waits of Node and the JVM",
                    "boot a newer kernel",
                )
            }
            true => Outcome::Fine("available, with a stack walk at each context switch".into()),
            false => Outcome::Fine("available".into()),
        },
    };
    checks.extend(loaded.is_ok().then(|| Check { subject: "--wall", outcome: waits() }));
    (checks, missing)
}

/// Loads the chosen walkers that know this instruction set, and lists the failures.
fn missing_walkers(
    handles: &mut Handles,
    is_chosen: fn(WalkerFacts) -> bool,
) -> Vec<(Walker, NoWalker)> {
    let chosen = Walker::ALL.into_iter().filter(|it| it.supports_host() && is_chosen(it.facts()));
    chosen.filter_map(|walker| Some((walker, handles.walkers.load(walker).err()?))).collect()
}

fn lacking(note: &Note, remedy: &str) -> Outcome {
    Outcome::reduced(note.text(0, Audience::Command), remedy)
}
