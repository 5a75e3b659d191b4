//! Asks the kernel what it can do. Version numbers say little, as distributions backport.

use profiler_common::Walker;

use super::diagnosis::diagnose;
use super::{Handles, NoWalker, Sampler, SamplerOptions, program};
use crate::host::checks::{Check, Outcome, Problem};
use crate::profile::{Audience, Note};
use crate::target::{RunningProcess, Selection, Target};

pub struct KernelFeatures {
    pub checks: Vec<Check>,
    /// The walkers that were tried and did not load. None if nothing could be loaded at all.
    pub missing_walkers: Option<Vec<(Walker, NoWalker)>>,
}

/// Tries everything that a recording with these walkers does, short of taking a sample. Needs the
/// privileges to sample.
pub fn features(walkers: &[Walker]) -> KernelFeatures {
    let options = SamplerOptions {
        frequency_hz: 1,
        kernel_stacks: true,
        repair: true,
        ..SamplerOptions::default()
    };
    let target =
        Target::Selected(Selection::of_processes(RunningProcess::open(std::process::id())));
    let missing = |mut handles: Handles| {
        let failure = |&walker: &Walker| Some((walker, handles.walkers.load(walker).err()?));
        Vec::from_iter(walkers.iter().filter_map(failure))
    };
    let loaded = Sampler::load(&target, &options)
        .map(|(sampler, handles)| (sampler.has_repair, missing(handles)));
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
    let Ok((has_repair, missing_walkers)) = loaded else {
        return KernelFeatures { checks, missing_walkers: None };
    };
    let repair = match has_repair {
        true => Outcome::Fine("available".into()),
        false => lacking(&Note::NoRepair, "boot Linux 6.1 or later"),
    };
    let waits = match Sampler::load(
        &target,
        &SamplerOptions { waits: true, wait_objects: true, wakers: true, ..options },
    ) {
        Err(error) => {
            let Problem { cause, remedy } = diagnose(&error);
            Outcome::reduced(&cause, &remedy)
        }
        Ok((sampler, _)) if !sampler.has_task_registers => {
            lacking(&Note::NoWaitRegisters, "boot Linux 5.15 or later")
        }
        Ok((sampler, handles)) => match sampler.walks_waits_at_start() {
            _ if missing(handles).len() > missing_walkers.len() => Outcome::reduced(
                "this kernel cannot walk the waits of every runtime",
                "boot a newer kernel",
            ),
            true => Outcome::Fine("available, with a stack walk at each context switch".into()),
            false => Outcome::Fine("available".into()),
        },
    };
    checks.push(Check { subject: "--repair", outcome: repair });
    checks.push(Check { subject: "--wall", outcome: waits });
    KernelFeatures { checks, missing_walkers: Some(missing_walkers) }
}

fn lacking(note: &Note, remedy: &str) -> Outcome {
    Outcome::reduced(note.text(0, Audience::Command), remedy)
}
