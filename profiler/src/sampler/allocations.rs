//! Attaches the uprobes of `--memory`, and reads what they have noted.

use std::fs::File;
use std::num::NonZeroU32;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{HashMap, MapData, PerCpuArray, RingBuf};
use aya::programs::UProbe;
use aya::programs::uprobe::{UProbeAttachPoint, UProbeLink, UProbeScope};
use aya::util::KernelVersion;
use profiler_common::allocation::{Block, BlockKey, Call, ProbeCounts, Remapping};

use super::loading;
use super::maps::{Plain, take_map};
use crate::address::FileOffset;
use crate::sys::procfs::Status;

const ON_ENTRY: &str = "allocating";
const ON_RETURN: &str = "allocated";
const ON_FREE: &str = "freeing";

pub struct Uprobes(Arc<Mutex<Ebpf>>);

/// The kernel removes the probe when this is dropped, or when the agent ends in any way.
pub struct Uprobe {
    _link: UProbeLink,
}

pub struct AllocationMaps {
    blocks: HashMap<MapData, Plain<BlockKey>, Plain<Block>>,
    counts: PerCpuArray<MapData, Plain<ProbeCounts>>,
    remappings: RingBuf<MapData>,
}

pub(super) fn load(ebpf: &Arc<Mutex<Ebpf>>) -> Result<(Uprobes, AllocationMaps)> {
    let object = &mut ebpf.lock().unwrap_or_else(PoisonError::into_inner);
    for name in [ON_ENTRY, ON_RETURN, ON_FREE] {
        loading::load(object, name)?;
    }
    let maps = AllocationMaps {
        blocks: take_map(object, "BLOCKS")?,
        counts: take_map(object, "PROBE_COUNTS")?,
        remappings: take_map(object, "REMAPPINGS")?,
    };
    Ok((Uprobes(ebpf.clone()), maps))
}

impl Uprobes {
    pub fn would_kill(pid: u32) -> bool {
        cfg!(target_arch = "x86_64")
            && KernelVersion::current().is_ok_and(seccomp_stops_return_probes)
            && Status::of(pid).is_some_and(|it| it.has_seccomp_filter())
    }

    /// Probes a function in one thread's process alone. The return comes first, so that no call stays open.
    pub fn attach(&self, tid: u32, file: &File, at: FileOffset, call: Call) -> Result<Vec<Uprobe>> {
        let names: &[_] = match call {
            Call::Free | Call::Munmap => &[ON_FREE],
            _ => &[ON_RETURN, ON_ENTRY],
        };
        let scope = UProbeScope::OneProcess(NonZeroU32::new(tid).context("no process")?);
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let mut ebpf = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let attach = |name: &&str| {
            let program: &mut UProbe = ebpf.program_mut(name).context("no program")?.try_into()?;
            let point = UProbeAttachPoint { location: at.0.into(), cookie: Some(call as u64) };
            let link = program.attach(point, &path, scope)?;
            Ok(Uprobe { _link: program.take_link(link)? })
        };
        names.iter().map(attach).collect()
    }
}

/// From Linux 6.11 a return probe makes a system call, and a filter that does not know that call kills
/// the process. Linux 6.12.14 and 6.14 let it through. To try it would be to risk the target.
fn seccomp_stops_return_probes(kernel: KernelVersion) -> bool {
    let between = |from, to| kernel >= from && kernel < to;
    between(KernelVersion::new(6, 11, 0), KernelVersion::new(6, 12, 14))
        || between(KernelVersion::new(6, 13, 0), KernelVersion::new(6, 14, 0))
}

impl AllocationMaps {
    /// While the probes change the table, a block may come twice, but none that stays is missed.
    pub fn blocks(&self) -> impl Iterator<Item = (BlockKey, Block)> {
        self.blocks.iter().flatten().map(|(Plain(key), Plain(block))| (key, block))
    }

    /// Says whether the block was still there.
    pub fn remove(&mut self, key: BlockKey) -> bool {
        self.blocks.remove(&Plain(key)).is_ok()
    }

    pub fn take_remappings(&mut self) -> impl Iterator<Item = Remapping> {
        std::iter::from_fn(|| bytemuck::try_pod_read_unaligned(&self.remappings.next()?).ok())
    }

    /// The sums over all CPUs.
    pub fn counts(&self) -> Result<ProbeCounts> {
        let mut sums = ProbeCounts::default();
        for Plain(counts) in self.counts.get(&0, 0)?.iter() {
            let sums: &mut [u64] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut sums));
            let counts: &[u64] = bytemuck::cast_slice(std::slice::from_ref(counts));
            sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.wrapping_add(*count));
        }
        Ok(sums)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kernels_that_filter_a_return_probe_are_avoided() {
        let kernels = [(10, 14), (11, 0), (12, 13), (12, 14), (13, 2), (14, 0)];
        let avoided = kernels
            .map(|(minor, patch)| seccomp_stops_return_probes(KernelVersion::new(6, minor, patch)));
        assert_eq!(avoided, [false, true, true, false, true, false]);
    }
}
