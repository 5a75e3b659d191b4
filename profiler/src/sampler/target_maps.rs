//! The maps that tell the eBPF program which tasks to sample, and can change while sampling goes on.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::os::fd::{AsFd, AsRawFd};

use anyhow::Result;
use aya::Ebpf;
use aya::maps::{CgroupArray, HashMap, MapData, MapError};
use profiler_common::{Ancestors, Follow};

use super::maps::take_map;
use crate::target::Selection;

/// If tasks fork faster than they are copied to a new program, copying stops after this many rounds.
const MAX_COPY_ROUNDS: usize = 20;

pub struct TargetMaps {
    followed: HashMap<MapData, u32, u32>,
    descendants: HashMap<MapData, u64, Ancestors>,
    cgroups: CgroupArray<MapData>,
    /// What the maps hold of the selection.
    pids: Vec<u32>,
    cgroup_count: u32,
}

impl TargetMaps {
    pub fn take(ebpf: &mut Ebpf) -> Result<Self> {
        Ok(Self {
            followed: take_map(ebpf, "FOLLOWED")?,
            descendants: take_map(ebpf, "DESCENDANTS")?,
            cgroups: take_map(ebpf, "CGROUPS")?,
            pids: Vec::new(),
            cgroup_count: 0,
        })
    }

    pub fn select(&mut self, selection: &Selection) -> Result<()> {
        let exited = selection.exited.iter().map(|&pid| (pid, Follow::EarlierChildren));
        let running = selection.processes.iter().map(|it| (it.pid, Follow::ProcessAndChildren));
        let wanted = BTreeMap::from_iter(exited.chain(running));
        for pid in std::mem::replace(&mut self.pids, wanted.keys().copied().collect()) {
            if !wanted.contains_key(&pid) {
                self.followed.remove(&pid)?;
            }
        }
        wanted.into_iter().try_for_each(|(pid, how)| self.follow(pid, how))?;

        let mut count = 0;
        for cgroup in &selection.cgroups {
            match self.cgroups.set(count, cgroup.as_fd().as_raw_fd(), 0) {
                Ok(()) => count += 1,
                Err(_) if cgroup.is_removed() => {}
                Err(error) => return Err(error.into()),
            }
        }
        let before = std::mem::replace(&mut self.cgroup_count, count);
        Ok((count..before).try_for_each(|index| self.cgroups.unset(index))?)
    }

    pub fn follow(&mut self, pid: u32, how: Follow) -> Result<()> {
        Ok(self.followed.insert(pid, how as u32, 0)?)
    }

    /// Takes over the tasks that another program has been following, and still is.
    pub fn inherit_descendants(&mut self, other: &Self) -> Result<()> {
        for _ in 0..MAX_COPY_ROUNDS {
            let mut has_copied = false;
            for (task, ancestors) in other.descendants.iter().flatten() {
                let is_selected = ancestors.iter().any(|pid| self.pids.contains(pid));
                if !is_selected || self.descendants.get(&task, 0).is_ok_and(|it| it == ancestors) {
                    continue;
                }
                self.descendants.insert(task, ancestors, 0)?;
                has_copied = true;
                // If it was freed just now, nothing else would take its address out again.
                if other.descendants.get(&task, 0).is_err() {
                    ignore_missing(self.descendants.remove(&task))?;
                }
            }
            if !has_copied {
                break;
            }
        }
        Ok(())
    }
}

fn ignore_missing(result: Result<(), MapError>) -> Result<(), MapError> {
    match result {
        Err(MapError::SyscallError(error)) if error.io_error.kind() == ErrorKind::NotFound => {
            Ok(())
        }
        result => result,
    }
}
