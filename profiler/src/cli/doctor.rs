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
use crate::runtime::{self, FoundRuntime, Runtimes, Support};
use crate::sampler::{NoWalker, probe};
use crate::sys::procfs;
use crate::target::{Cgroup, CgroupTree, cgroup_of};

pub fn run() -> Result<Status> {
    let is_blocked = |check: &Check| matches!(check.outcome, Outcome::Blocked(_));
    let mut checks = checks::settings();
    checks.push(Check { subject: "cgroup v2", outcome: cgroups() });
    let may_load = !checks.iter().any(is_blocked);
    if may_load {
        limits::raise();
        let mut running = running_runtimes(&[]);
        let needs_walkers = runtime::all().any(|runtime| {
            let is_running = running.iter().any(|it| it.name == runtime.name());
            runtime.programs().iter().any(|program| is_running || is_on_path(program))
        });
        let (features, missing) = probe::features(needs_walkers);
        if !missing.is_empty() {
            running = running_runtimes(&missing);
        }
        checks.extend(features.into_iter().chain(runtimes(running)));
    }
    let mut lines: Vec<_> = checks.iter().map(row).collect();
    if !may_load {
        lines.push(
            "The eBPF program and its helpers can be checked once the failures above are fixed."
                .into(),
        );
    }
    print(&lines)?;
    Ok(if checks.iter().any(is_blocked) { Status::Failed } else { Status::Done })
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

fn runtimes(found: BTreeSet<FoundRuntime>) -> Vec<Check> {
    let outcome = |runtime: FoundRuntime| {
        let instead = match runtime.support {
            Support::Supported => {
                return Outcome::Fine(format!("{runtime}, in {}, is supported", runtime.file));
            }
            Support::Needs(instead) | Support::NoWalker(instead) => instead,
            Support::LayoutDiffers => "an unmodified build of it",
        };
        let problem = format!("{runtime}, in {}, is not supported", runtime.file);
        Outcome::reduced(problem, format!("use {instead}"))
    };
    let none = found.is_empty().then(|| Outcome::Fine("no process has one that is known".into()));
    found
        .into_iter()
        .map(outcome)
        .chain(none)
        .map(|outcome| Check { subject: "runtime", outcome })
        .collect()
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

fn row(Check { subject, outcome }: &Check) -> String {
    let (mark, problem) = match outcome {
        Outcome::Fine(state) => return format!("{}  {subject}: {state}", paint(GOOD, "ok  ")),
        Outcome::Reduced(problem) => (paint(DOUBTFUL, "warn"), problem),
        Outcome::Blocked(problem) => (paint(BAD, "FAIL"), problem),
    };
    format!("{mark}  {subject}: {}\n      fix: {}", problem.cause, problem.remedy)
}
