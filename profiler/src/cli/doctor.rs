//! `fp-profile doctor`

use std::collections::BTreeSet;
use std::env;
use std::path::Path;

use anyhow::Result;
use profiler_common::Walker;

use super::status::Status;
use super::style::{BAD, DOUBTFUL, GOOD, paint, print};
use crate::host::checks::{self, Check, Outcome};
use crate::host::{limits, pod};
use crate::process::Processes;
use crate::profile::{Audience, Note};
use crate::runtime::{self, FoundRuntime, Runtime, Runtimes, Support};
use crate::sampler::NoWalker;
use crate::sampler::probe::{self, KernelFeatures};
use crate::sys::procfs;
use crate::target::{Cgroup, CgroupTree, cgroup_of};

pub fn run() -> Result<Status> {
    let is_blocked = |check: &Check| matches!(check.outcome, Outcome::Blocked(_));
    let mut checks = checks::settings();
    checks.push(Check { subject: "cgroup v2", outcome: cgroups() });
    let may_load = !checks.iter().any(is_blocked);
    let mut of_runtimes = Vec::new();
    if may_load {
        limits::raise();
        let (features, rows) = try_kernel();
        checks.extend(features);
        of_runtimes = rows;
    }
    let mut lines = Vec::from_iter(checks.iter().map(|check| row(check.subject, &check.outcome)));
    lines.extend(of_runtimes);
    if !may_load {
        lines.push(
            "The eBPF program and its helpers can be checked once the failures above are fixed."
                .into(),
        );
    }
    print(&lines)?;
    Ok(if checks.iter().any(is_blocked) { Status::Failed } else { Status::Done })
}

/// Returns the checks of the kernel, and the rows about runtimes, none of which blocks a recording.
fn try_kernel() -> (Vec<Check>, Vec<String>) {
    let mut running = running_runtimes(&[]);
    let with_walkers = runtime::all().filter_map(|runtime| Some((runtime, runtime.walker()?)));
    let needed = Vec::from_iter(with_walkers.filter(|(runtime, walker)| {
        walker.facts().is_preloaded
            || running.iter().any(|found| found.name == runtime.name())
            || runtime.programs().iter().any(|program| is_on_path(program))
    }));
    let walkers = needed.iter().map(|&(_, walker)| walker).filter(|it| it.supports_host());
    let KernelFeatures { checks, missing_walkers } = probe::features(&Vec::from_iter(walkers));
    let mut rows = Vec::new();
    if let Some(missing) = missing_walkers {
        rows.extend(needed.into_iter().map(|(runtime, walker)| {
            let failure = missing.iter().find(|(it, _)| *it == walker).map(|(_, why)| why);
            row(&format!("{} frames", runtime.name()), &walker_outcome(runtime, walker, failure))
        }));
        if !missing.is_empty() {
            running = running_runtimes(&missing);
        }
    }
    rows.extend(runtime_outcomes(running).iter().map(|outcome| row("runtime", outcome)));
    (checks, rows)
}

fn walker_outcome(runtime: &dyn Runtime, walker: Walker, failure: Option<&NoWalker>) -> Outcome {
    match failure {
        _ if !walker.supports_host() => {
            Outcome::reduced("they are only read on x86-64", "have the runtime write a perf map")
        }
        None => Outcome::Fine("available".into()),
        Some(NoWalker::Postponed { cause, .. }) => {
            Outcome::reduced(format!("the walker could not be loaded: {cause}"), "try again")
        }
        Some(NoWalker::Refused) => {
            let (runtime, kernel) = (runtime.name().into(), runtime.oldest_kernel().into());
            let cause = Note::NoWalker { runtime, kernel }.text(0, Audience::Command);
            Outcome::reduced(cause, "boot a newer kernel")
        }
    }
}

fn is_on_path(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| folder.join(program).exists())
}

fn running_runtimes(missing: &[(Walker, NoWalker)]) -> BTreeSet<FoundRuntime> {
    let (runtimes, mut processes) = (Runtimes::default(), Processes::new(runtime::HOOKS));
    missing.iter().for_each(|(runtime, why)| runtimes.lacks_walker(*runtime, why));
    let mut found = BTreeSet::new();
    for pid in procfs::processes() {
        processes.adopt(pid);
        found.extend(processes.now(pid).into_iter().flat_map(|it| runtimes.describe(it)));
        processes.retain(|_| false);
    }
    found
}

fn runtime_outcomes(found: BTreeSet<FoundRuntime>) -> Vec<Outcome> {
    let outcome = |runtime: FoundRuntime| {
        let instead = match runtime.support {
            Support::Supported => {
                return Some(Outcome::Fine(format!(
                    "{runtime}, in {}, is supported",
                    runtime.file
                )));
            }
            // Nothing about this machine can be mended for one.
            Support::NoReader { .. } => return None,
            Support::Needs(instead) | Support::NoWalker(instead) => instead,
            Support::LayoutDiffers => "an unmodified build of it",
        };
        let problem = format!("{runtime}, in {}, is not supported", runtime.file);
        Some(Outcome::reduced(problem, format!("use {instead}")))
    };
    let outcomes = Vec::from_iter(found.into_iter().filter_map(outcome));
    let none =
        outcomes.is_empty().then(|| Outcome::Fine("no process has one that is known".into()));
    outcomes.into_iter().chain(none).collect()
}

fn cgroups() -> Outcome {
    // Process 1 is the node's, and its cgroup is outside the pod's.
    let sees_node = || cgroup_of(1).is_some_and(|it| CgroupTree::default().id_of(&it).is_some());
    if pod::is_in_pod() && !sees_node() {
        return Outcome::reduced(
            "the node's cgroups are not mounted here, so samples get no pod, container or unit",
            "mount the host path /sys/fs/cgroup at /sys/fs/cgroup, read-only",
        );
    }
    match Cgroup::open(Path::new("/")) {
        Ok(_) => Outcome::Fine("mounted".into()),
        Err(_) => Outcome::reduced(
            "it is not mounted, so --cgroup and --unit do not work",
            "mount it: `sudo mkdir -p /run/cgroup2 && sudo mount -t cgroup2 none /run/cgroup2`",
        ),
    }
}

fn row(subject: &str, outcome: &Outcome) -> String {
    let (mark, problem) = match outcome {
        Outcome::Fine(state) => return format!("{}  {subject}: {state}", paint(GOOD, "ok  ")),
        Outcome::Reduced(problem) => (paint(DOUBTFUL, "warn"), problem),
        Outcome::Blocked(problem) => (paint(BAD, "FAIL"), problem),
    };
    format!("{mark}  {subject}: {}\n      fix: {}", problem.cause, problem.remedy)
}
