//! Our own resource limits.

use std::fs;

use perf_event::Builder;
use perf_event::events::Software;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Before 5.11 BPF maps count as locked memory, and every mapped file takes a descriptor.
const RAISED: [Resource; 2] = [Resource::Memlock, Resource::Nofile];

/// The size of the buffer that the sampler maps for each CPU.
const PERF_BUFFER_BYTES: usize = 256 << 10;

/// The limits that we were started with, which a launched command should have too.
#[derive(Clone, Copy)]
pub struct OriginalLimits([Rlimit; 2]);

/// Raises the limits as far as we may.
pub fn raise() -> OriginalLimits {
    OriginalLimits(RAISED.map(|resource| {
        let original = getrlimit(resource);
        let raised = setrlimit(resource, Rlimit { current: None, maximum: None })
            .or_else(|_| setrlimit(resource, Rlimit { current: original.maximum, ..original }));
        if let Err(error) = raised {
            log::debug!("cannot raise {resource:?}: {error}");
        }
        original
    }))
}

/// Whether perf events open, but their buffers do not fit. All processes of a user share
/// `kernel.perf_event_mlock_kb`, and any excess counts as locked memory.
pub fn lacks_room_for_perf_buffers() -> bool {
    let statistics = fs::read_to_string("/proc/stat").unwrap_or_default();
    let cpus = statistics.lines().skip(1).take_while(|line| line.starts_with("cpu"));
    let events = cpus.map_while(|_| Builder::new(Software::DUMMY).build().ok());
    let buffers: Result<Vec<_>, _> = events.map(|event| event.sampled(PERF_BUFFER_BYTES)).collect();
    buffers.is_err_and(|error| Errno::from_io_error(&error) == Some(Errno::PERM))
}

impl OriginalLimits {
    pub fn restore(self) -> rustix::io::Result<()> {
        RAISED.into_iter().zip(self.0).try_for_each(|(resource, limit)| setrlimit(resource, limit))
    }
}
