//! Tells the kernel side which files need no wake-up, and reads its reports of mappings.

use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context as Task, Poll};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{Array, HashMap, MapData, RingBuf};
use aya::programs::FExit;
use profiler_common::held::{HeldKey, MappingOffsets, MappingReport};

use super::maps::{Plain, take_map};
use super::{btf, loading};
use crate::sys::fd_watcher::FdWatcher;

/// The most files and cgroups that the kernel remembers. The others wake the agent again.
pub const MAX_HELD: u32 = 4096;
/// No tracepoint tells of a new mapping. This function writes its side-band record.
const HOOKED: &str = "perf_event_mmap";

pub struct HeldMap {
    held: HashMap<MapData, Plain<HeldKey>, u8>,
    offsets: Array<MapData, Plain<MappingOffsets>>,
    ebpf: Arc<Mutex<Ebpf>>,
}

impl HeldMap {
    pub(super) fn take(ebpf: &Arc<Mutex<Ebpf>>) -> Result<Self> {
        let object = &mut ebpf.lock().unwrap_or_else(PoisonError::into_inner);
        let (held, offsets) = (take_map(object, "HELD")?, take_map(object, "MAPPING_OFFSETS")?);
        Ok(Self { held, offsets, ebpf: ebpf.clone() })
    }

    /// Starts the reports. Fails on a kernel without BTF or BPF trampolines.
    pub fn attach(&mut self) -> Result<()> {
        let (offsets, id) =
            btf::mapping_offsets(HOOKED).context("the kernel's BTF lacks a part")?;
        let btf = btf::with_function(HOOKED, id)?;
        let ebpf = &mut self.ebpf.lock().unwrap_or_else(PoisonError::into_inner);
        let program: &mut FExit = loading::named(ebpf, "held_mapped")?.try_into()?;
        program.load(HOOKED, &btf)?;
        program.attach()?;
        loading::attach(ebpf, "held_forked", "sched_process_fork")?;
        // The first report ends all other wake-ups, so the programs do nothing before this.
        Ok(self.offsets.set(0, Plain(offsets), 0)?)
    }

    pub fn insert(&mut self, key: HeldKey) -> Result<()> {
        Ok(self.held.insert(Plain(key), 0, 0)?)
    }

    pub fn remove(&mut self, key: HeldKey) {
        // The kernel may have evicted it.
        let _ = self.held.remove(&Plain(key));
    }
}

pub struct MappingReports {
    ring: RingBuf<MapData>,
    urgent: FdWatcher,
}

impl MappingReports {
    pub fn take(ebpf: &mut Ebpf) -> Result<Self> {
        let ring = take_map(ebpf, "MAPPING_REPORTS")?;
        Ok(Self { urgent: FdWatcher::watch(&ring)?, ring })
    }

    pub fn poll_urgent(&self, context: &mut Task<'_>) -> Poll<()> {
        self.urgent.poll(context)
    }

    /// Adds the reports on the files of targets to `reports`. Says whether there were any, of any kind.
    pub fn drain(&mut self, reports: &mut Vec<MappingReport>) -> bool {
        let mut has_any = false;
        while let Some(bytes) = self.ring.next() {
            let report = bytemuck::try_pod_read_unaligned::<MappingReport>(&bytes);
            reports.extend(report.ok().filter(|it| it.pid != 0));
            has_any = true;
        }
        has_any
    }
}
