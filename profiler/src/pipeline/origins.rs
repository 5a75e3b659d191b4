//! The unit and the container that a sample's cgroup stands for.

use foldhash::HashMap;

use crate::profile::Origin;
use crate::target::CgroupTree;
use crate::text::printable;

/// Container runtimes name a cgroup after an id of this many hex digits.
const CONTAINER_ID_DIGITS: usize = 64;
const MAX_REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Origins {
    tree: CgroupTree,
    /// The kernel never reuses a cgroup's id.
    by_cgroup: HashMap<u64, Origin>,
}

impl Origins {
    pub fn get(&mut self, pid: u32, cgroup: u64) -> Origin {
        if self.by_cgroup.len() > MAX_REMEMBERED {
            self.by_cgroup.clear();
        }
        let origin = self.by_cgroup.entry(cgroup).or_insert_with(|| {
            let name = self.tree.name_of(cgroup, pid).unwrap_or_default();
            of_cgroup(&printable(name.as_os_str().as_encoded_bytes()))
        });
        Origin { pid: Some(pid), ..origin.clone() }
    }
}

fn of_cgroup(name: &str) -> Origin {
    let is_unit = |part: &&str| part.ends_with(".service") || part.ends_with(".scope");
    let is_id = |word: &&str| {
        word.len() == CONTAINER_ID_DIGITS && word.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    Origin {
        pid: None,
        unit: name.rsplit('/').find(is_unit).map(Into::into),
        container: name.rsplit(['/', '-', '.', ':']).find(is_id).map(Into::into),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_unit_and_any_runtimes_container() {
        let nested = of_cgroup("/user.slice/user@1000.service/app.slice/web.service/workers");
        assert_eq!((nested.unit.as_deref(), nested.container), (Some("web.service"), None));
        let id = "0f".repeat(32);
        for name in [format!("/docker/{id}"), format!("/kubepods.slice/cri-containerd-{id}.scope")]
        {
            assert_eq!(of_cgroup(&name).container.as_deref(), Some(&*id));
        }
    }
}
