//! What the sampler yields.

use std::ops::Range;
use std::sync::Arc;

use crate::clock::Time;
use crate::procfs::MappingRecord;

/// A sample with both of the kernel's walks, leaf first and not yet judged.
pub struct RawSample {
    pub record: profiler_common::Sample,
    pub user: Walk,
    pub kernel: Walk,
}

#[derive(Clone, Default)]
pub struct Walk {
    pub entries: Arc<[u64]>,
    /// The kernel stops at its depth limit without saying so.
    pub hit_limit: bool,
}

impl RawSample {
    pub fn time(&self) -> Time {
        Time(self.record.time_ns)
    }

    pub fn thread_name(&self) -> &[u8] {
        self.record.comm.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

/// Something that changed what addresses mean.
#[derive(Debug)]
pub struct Change {
    pub time: Time,
    pub pid: u32,
    pub tid: u32,
    pub kind: ChangeKind,
}

#[derive(Debug)]
pub enum ChangeKind {
    Forked { parent: u32 },
    ThreadStarted,
    ThreadExited,
    Executed { name: Vec<u8> },
    Renamed { name: Vec<u8> },
    Mapped(MappingRecord),
}

/// Code that the kernel generated, such as a BPF program.
pub struct KernelCode {
    pub range: Range<u64>,
    pub name: Vec<u8>,
}

#[derive(Default)]
pub struct Changes {
    /// In order of time, each after all that led to it.
    pub processes: Vec<Change>,
    pub kernel_code: Vec<KernelCode>,
    /// Records may have been missed from then until now.
    pub blind_since: Option<Time>,
}
