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
use crate::runtime::{FoundRuntime, Runtimes};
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
        let needs_walkers = running.iter().any(|it| it.name != "Go")
            || ["node", "java"].into_iter().any(is_on_path);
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
    let (runtimes, mut processes) = (Runtimes::default(), Processes::default());
    missing.iter().for_each(|(runtime, why)| runtimes.lacks_walker(*runtime, why));
    let mut found = BTreeSet::new();
    for pid in procfs::processes() {
        processes.adopt(pid);
        found.extend(
            processes.now(pid).into_iter().flat_map(|it| runtimes.in_process(pid, it).found),
        );
        processes.retain(|_| false);
    }
    found
}

fn runtimes(found: BTreeSet<FoundRuntime>) -> Vec<Check> {
    let outcome = |runtime: FoundRuntime| match runtime.needs {
        None => Outcome::Fine(format!("{runtime}, in {}, is supported", runtime.file)),
        Some(needs) => Outcome::reduced(
            format!("{runtime}, in {}, is not supported", runtime.file),
            format!("use {needs}"),
        ),
    };
    let none =
        found.is_empty().then(|| Outcome::Fine("no Go, Node or JVM process is running".into()));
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
