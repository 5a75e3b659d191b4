//! The unit, the container and the pod that a sample's cgroup stands for.

use std::path::Path;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::cgroup_tree::{CgroupTree, cgroup_of};
use super::pod::{PodCgroup, container_ids};
use crate::profile::{Labels, label};
use crate::sys::backoff::Backoff;
use crate::text::printable_path;

const MAX_REMEMBERED: usize = 4096;
const LONGEST_RETRY_WAIT: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct CgroupLabels {
    tree: CgroupTree,
    /// By cgroup id, which the kernel never reuses.
    by_cgroup: HashMap<u64, Lookup>,
    by_process: HashMap<u32, Labels>,
}

/// What is known of one cgroup so far.
#[derive(Default)]
pub struct Lookup {
    labels: Labels,
    missing: Missing,
    retry: Backoff,
}

#[derive(Default)]
enum Missing {
    #[default]
    CgroupName,
    PodNames(PodCgroup),
    Nothing,
}

/// Looks a cgroup up when a program starts in it. By the time that its samples are read, a
/// short-lived container has gone, along with its cgroup and the files that name it.
#[derive(Default)]
pub struct NewCgroups {
    tree: CgroupTree,
    seen: HashSet<u64>,
    found: Vec<(u64, Lookup)>,
}

impl NewCgroups {
    pub fn note_process(&mut self, pid: u32) {
        if self.seen.len() > MAX_REMEMBERED {
            self.seen.clear();
        }
        let Some(name) = cgroup_of(pid) else { return };
        let new = self.tree.id_of(&name).filter(|&id| self.seen.insert(id));
        self.found.extend(new.map(|id| (id, Lookup::of(&name))));
    }

    pub fn take(&mut self) -> Vec<(u64, Lookup)> {
        std::mem::take(&mut self.found)
    }
}

impl CgroupLabels {
    /// Adds new cgroups, and forgets each process's labels, as a process can move and a pid can be
    /// reused.
    pub fn begin_batch(&mut self, new: Vec<(u64, Lookup)>) {
        if self.by_cgroup.len() > MAX_REMEMBERED {
            self.by_cgroup.clear();
        }
        self.by_cgroup.extend(new);
        self.by_process.clear();
    }

    /// The labels of a cgroup that `pid` was in a moment ago. Missing ones are looked for again,
    /// ever less often.
    pub fn get(&mut self, cgroup: u64, pid: u32) -> &Labels {
        let known = self.by_cgroup.entry(cgroup).or_default();
        match known.missing {
            Missing::Nothing => {}
            _ if !known.retry.is_due() => {}
            Missing::PodNames(_) => known.find_pod_names(),
            Missing::CgroupName => match self.tree.name_of(cgroup, pid) {
                Some(name) => *known = Lookup::of(&name),
                None => known.retry.fail(LONGEST_RETRY_WAIT),
            },
        }
        &known.labels
    }

    /// The labels for a sample that does not know its cgroup.
    pub fn of_process(&mut self, pid: u32) -> Labels {
        if let Some(known) = self.by_process.get(&pid) {
            return known.clone();
        }
        let cgroup = cgroup_of(pid).and_then(|name| self.tree.id_of(&name));
        let labels = cgroup.map(|id| self.get(id, pid).clone()).unwrap_or_default();
        self.by_process.entry(pid).or_insert(labels).clone()
    }
}

impl Lookup {
    fn of(cgroup: &Path) -> Self {
        let name = printable_path(cgroup);
        let (mut labels, pod) = (of_cgroup(&name), PodCgroup::parse(&name));
        labels.extend(pod.as_ref().map(|pod| (label::POD_UID, pod.uid().into())));
        let missing = pod.map_or(Missing::Nothing, Missing::PodNames);
        let mut lookup = Self { labels, missing, retry: Backoff::default() };
        lookup.find_pod_names();
        // The cgroup's first sample gets another try at once.
        Self { retry: Backoff::default(), ..lookup }
    }

    fn find_pod_names(&mut self) {
        let Missing::PodNames(pod) = &self.missing else { return };
        let (labels, is_final) = pod.labels();
        self.labels.extend(labels);
        match is_final {
            true => self.missing = Missing::Nothing,
            false => self.retry.fail(LONGEST_RETRY_WAIT),
        }
    }
}

fn of_cgroup(name: &str) -> Labels {
    let is_unit = |part: &&str| part.ends_with(".service") || part.ends_with(".scope");
    let labels = [
        (label::UNIT, name.rsplit('/').find(is_unit)),
        (label::CONTAINER, container_ids(name).next_back()),
    ];
    labels.into_iter().filter_map(|(key, value)| Some((key, value?.into()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_unit_and_any_runtimes_container() {
        let nested = of_cgroup("/user.slice/user@1000.service/app.slice/web.service/workers");
        assert_eq!(nested, Labels::from_iter([(label::UNIT, "web.service".into())]));
        let id = "0f".repeat(32);
        for name in [format!("/docker/{id}"), format!("/kubepods.slice/cri-containerd-{id}.scope")]
        {
            assert_eq!(of_cgroup(&name).value(label::CONTAINER), Some(&*id));
        }
    }
}
