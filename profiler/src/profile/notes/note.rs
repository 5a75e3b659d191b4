//! Each kind of thing that a profile can lack.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

use crate::sys::budget::NoRoom;

/// Stored profiles have these names and fields, so they cannot change. Notes are shown in this order.
///
/// Fields say what a note is about, and their text is [printable](crate::text::printable). An amount
/// is no field, but is given to [`Profile::count_note`](crate::profile::Profile::count_note).
#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    IntoStaticStr,
    VariantNames,
)]
#[serde(tag = "code", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Note {
    /// Counts the processes that ran before sampling began, and are not in the target.
    DescendantsLeftOut {
        lacks_permission: bool,
    },
    /// One of the agent's own threads has panicked.
    ThreadFailed {
        thread: Arc<str>,
    },

    NoTaskRegisters,
    NoWaitRegisters,
    NoSchedExit,
    NoRepair,
    /// `kernel` is the oldest that can run the runtime's walker.
    NoWalker {
        runtime: String,
        kernel: String,
    },

    /// Counts samples.
    SamplesLost,
    /// Counts the windows before this one that the store had no room for.
    WindowsLost,
    /// Counts how often the kernel throttled sampling.
    Throttled,
    /// Counts threads and processes.
    ThreadsUnfollowed {
        limit: u32,
    },
    /// Counts samples.
    TasksDropped,
    CpuCameOnline,

    /// The file, or its file system, has failed or has not answered in time.
    FileSetAside {
        file: Arc<str>,
    },
    /// The memory budget had no room for the file's tables, symbols or DWARF, or for a perf map.
    NoMemoryForFile {
        file: Arc<str>,
    },
    /// The memory or the `/proc` entries of a process, such as `pid 7`, have not answered in time.
    ProcessSetAside {
        process: Arc<str>,
    },

    /// `runtime` has the version too.
    LayoutDiffers {
        file: Arc<str>,
        runtime: String,
    },
    /// An interpreter's frames have contradicted the native stack.
    FramesDoNotFit {
        runtime: String,
    },
    /// `runtime` has the version too, and `needs` says what is supported.
    UnsupportedRuntime {
        file: Arc<str>,
        runtime: String,
        needs: String,
    },
    /// As [`Self::UnsupportedRuntime`], for an interpreter that has a noticeable part of the samples.
    InterpreterUnread {
        file: Arc<str>,
        runtime: String,
        needs: String,
        /// The file is a program of its own, whose other code is of interest.
        is_embedded: bool,
    },
    /// The host was short of something when the runtime's walker was loaded.
    WalkerPostponed {
        runtime: String,
        cause: String,
    },
    /// `file` is the script that names the map.
    SourceMapUnused {
        file: Arc<str>,
        fault: SourceMapFault,
    },
    ScriptTooLarge {
        file: Arc<str>,
        max_bytes: u64,
    },

    NoRoomForTable {
        file: Arc<str>,
        max_bytes: u64,
        max_rules: u32,
    },
    TooManyRules {
        file: Arc<str>,
        limit: usize,
    },
    TooManyMappings {
        pid: u32,
        limit: usize,
    },
    NoRoomForMappings {
        pid: u32,
    },

    /// The recording has ended early, as the probes slowed the target by more than that percentage.
    TooSlow {
        limit: u32,
    },
    /// Counts the bytes of the resident set's growth that no stack has. `runtime` may be empty.
    MemoryElsewhere {
        runtime: String,
    },
    /// An allocator's file could not be probed.
    NoProbes {
        file: Arc<str>,
        cause: String,
    },
    /// A process has a seccomp filter, on a kernel where a return probe would run into it.
    ProbesWouldKill,
    /// Processes come and go faster than their probes are removed.
    ProbesPostponed,
    /// Counts the bytes of the blocks whose process has been without probes for a while.
    ProbesLost,
    /// Counts the bytes of the stacks whose blocks have been seen to be freed without a probe.
    FreesUnseen,
    /// Counts the bytes that were freed, or whose process was gone, just before the last exit.
    FreedAtExit,
    TooManyProbedProcesses {
        limit: usize,
    },
    /// Counts bytes.
    BlocksLeftOut {
        limit: u32,
    },
    /// Counts the live bytes whose stack was lost, or has found no room.
    BlocksWithoutStack,
    RemappingsLost,
    /// A runtime that keeps its own heap profile has it turned off.
    HeapProfileOff {
        file: Arc<str>,
    },
    HeapProfileUnread {
        file: Arc<str>,
    },

    /// Stacks were cut short, to keep the walkers within their share of the CPU.
    WalksShortened,
    /// Ticks were missed, to keep the walkers within their share of the CPU.
    TicksMissed,
    /// `runtime` has the version too, and `tasks` is what it calls its light threads that wait.
    TasksUnread {
        runtime: String,
        tasks: String,
    },
    WaitsWithoutStack,
    /// Counts the most threads at one time.
    WaitsLeftOut {
        limit: u32,
    },
    FewTaskReadings,
    SampleLogFull {
        limit: usize,
    },
    /// Rare stacks were merged while recording, so no query can bring them back.
    RareStacksMerged,
    /// Rare stacks were merged while profiles were added up.
    RareStacksMergedInSum,
    /// Rare stacks were merged while a store's windows were summed.
    RareStacksMergedInStore,
    TooManyLabelKeys {
        limit: usize,
    },
    TooManyLabelValues {
        key: Arc<str>,
        limit: usize,
    },

    /// A note that a later release has written.
    #[serde(untagged)]
    Unknown {
        code: Arc<str>,
    },
}

/// Why a source map is not used. Stored profiles have these names, so they cannot change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceMapFault {
    Missing,
    Unreadable,
    Remote,
    Corrupt,
    Stale,
    TooLarge,
    NoMemory,
}

impl From<NoRoom> for SourceMapFault {
    fn from(_: NoRoom) -> Self {
        Self::NoMemory
    }
}

impl Note {
    /// The note's kind, as files and the metrics name it.
    pub fn code(&self) -> &'static str {
        self.into()
    }

    /// Whether the count is a level, which does not add up over time.
    pub(super) fn counts_a_peak(&self) -> bool {
        matches!(self, Self::DescendantsLeftOut { .. } | Self::WaitsLeftOut { .. })
    }

    /// Whether the note says nothing about CPU time.
    pub(super) fn is_about_waits(&self) -> bool {
        matches!(
            self,
            Self::NoSchedExit
                | Self::WaitsWithoutStack
                | Self::WaitsLeftOut { .. }
                | Self::TasksUnread { .. }
        )
    }

    /// Whether the profile misleads a reader who has not seen the note first.
    pub(super) fn leads(&self) -> bool {
        matches!(
            self,
            Self::TasksUnread { .. }
                | Self::InterpreterUnread { .. }
                | Self::TooSlow { .. }
                | Self::MemoryElsewhere { .. }
                | Self::FreedAtExit
                | Self::ProbesLost
                | Self::FreesUnseen
        )
    }
}
