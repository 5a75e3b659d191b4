//! Asks the kernel what it can do. Version numbers say little, as distributions backport.

use profiler_common::Arch;
use profiler_common::runtime::Runtime;

use super::diagnosis::diagnose;
use super::program::Walker;
use super::{Handles, Options, Sampler, program};
use crate::host::checks::{Check, Outcome, Problem};
use crate::profile::{Audience, Note};
use crate::target::{RunningProcess, Selection, Target};

/// Tries everything that a recording does, short of taking a sample. Needs the privileges to sample.
/// With `try_runtimes`, also says whether the kernel takes the walkers of Node and the JVM.
pub fn features(try_runtimes: bool) -> (Vec<Check>, bool) {
    let options = Options {
        frequency_hz: 1,
        kernel_stacks: true,
        python: true,
        repair: true,
        ..Options::default()
    };
    let target =
        Target::Selected(Selection::of_processes(RunningProcess::open(std::process::id())));
    let takes_walkers = |mut handles: Handles| {
        let loads = |runtime| Arch::HOST == Arch::X86_64 && handles.runtimes.load_walker(runtime);
        try_runtimes && [Runtime::V8, Runtime::HotSpot].into_iter().all(loads)
    };
    let loaded = Sampler::load(&target, &options)
        .map(|(sampler, handles)| (sampler.walker, takes_walkers(handles)));
    let has_runtime_walkers = loaded.as_ref().is_ok_and(|&(_, has)| has);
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
        ("Python frames", Walker::Python, Note::NoPythonWalker),
        ("--repair", Walker::Repair, Note::NoRepair),
    ];
    checks.extend(walkers.into_iter().filter_map(|(subject, needed, lack)| {
        let outcome = if loaded.as_ref().ok()?.0 >= needed {
            Outcome::Fine("available".into())
        } else {
            lacking(&lack, "boot Linux 6.1 or later")
        };
        Some(Check { subject, outcome })
    }));
    let outcome = match Arch::HOST {
        _ if has_runtime_walkers => Outcome::Fine("available".into()),
        Arch::X86_64 => {
            Outcome::reduced("this kernel cannot run their walkers", "boot Linux 6.1 or later")
        }
        Arch::Aarch64 => {
            Outcome::reduced("they are only read on x86-64", "have the runtime write a perf map")
        }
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
            _ if has_runtime_walkers && !takes_walkers(handles) => Outcome::reduced(
                "this kernel cannot walk the waits of Node and the JVM",
                "boot a newer kernel",
            ),
            true => Outcome::Fine("available, with a stack walk at each context switch".into()),
            false => Outcome::Fine("available".into()),
        },
    };
    checks.extend(loaded.is_ok().then(|| Check { subject: "--wall", outcome: waits() }));
    (checks, has_runtime_walkers)
}

fn lacking(note: &Note, remedy: &str) -> Outcome {
    Outcome::reduced(note.text(0, Audience::Command), remedy)
}
