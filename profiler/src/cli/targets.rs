//! Resolves what is to be sampled against this machine.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::args::Targets;
use super::style::{note, say};
use crate::host::checks;
use crate::sys::procfs::kernel_setting;
use crate::target::{Cgroup, Named, RunningProcess, Selection, Target, select_named};
use crate::text::printable_path;

pub fn check_host(frequency_hz: u32) -> Result<()> {
    if let Some(problem) = checks::first_blocking_problem(checks::settings()) {
        bail!("{}; {}", problem.cause, problem.remedy);
    }
    let most = kernel_setting("perf_event_max_sample_rate").unwrap_or(u32::MAX);
    ensure!(
        frequency_hz <= most,
        "this kernel allows at most {most} Hz; use -F {most}, or raise the limit: \
         `sudo sysctl kernel.perf_event_max_sample_rate={frequency_hz}`"
    );
    Ok(())
}

/// Opens the target that the flags name, or else the whole host.
pub fn open(targets: &Targets) -> Result<Target> {
    Ok(if let Some(path) = &targets.cgroup {
        Target::of_cgroup(Cgroup::open(path)?)
    } else if let Some(unit) = &targets.unit {
        Target::of_cgroup(Cgroup::of_unit(unit)?)
    } else if let Some(name) = &targets.name {
        let Named { selection, skipped } = select_named(name)?;
        for pid in skipped {
            say(note(&format!(
                "pid {pid} has that name too, but is left out, as it has started fp-profile"
            )));
        }
        Target::Selected(selection)
    } else if targets.pid.is_empty() {
        Target::Host
    } else {
        let pids = BTreeSet::from_iter(targets.pid.iter().copied());
        let processes = pids.iter().map(|&pid| RunningProcess::open(pid));
        let mut selection = Selection::of_processes(processes.collect::<Result<Vec<_>>>()?);
        if targets.subprocesses {
            selection.add_descendants(pids, usize::MAX);
        }
        Target::Selected(selection)
    })
}

/// The absolute paths of what `--debug-dir` names.
pub fn debug_directories(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let directory = |path: &PathBuf| {
        let found = path.canonicalize().ok().filter(|found| found.is_dir());
        found.with_context(|| {
            format!(
                "--debug-dir {} is not a directory; name one that holds debug files",
                printable_path(path)
            )
        })
    };
    paths.iter().map(directory).collect()
}
