//! What a thread was doing when it was sampled, and which of that a profile holds.

use serde::{Serialize, Serializer};
use strum::{EnumString, IntoStaticStr, VariantArray};

use super::frame::{Frame, Role};
use crate::text::{bytes, counted};

/// The second frame of a suspended asyncio task.
pub const TASKS: &str = "[tasks]";
/// The second frame of a parked goroutine.
pub const GOROUTINES: &str = "[goroutines]";
/// A *task* is a light thread, which waits while its thread does something else.
pub const TASK_ROOTS: [&str; 2] = [TASKS, GOROUTINES];
const RUNNING: &str = "running";
const UNKNOWN: &str = "running or waiting";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    /// On a CPU, as a thread also is when it allocates.
    Running,
    Waiting(Reason),
    /// Running or waiting: another tool's wall-clock profile does not say which.
    Unknown,
    /// Bytes of the measure that a memory recording does not show, and keeps for its pprof file.
    OtherMeasure,
}

/// Why a thread waits. Stored profiles have these names, so they cannot change.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    /// Runnable, but behind other work or throttled.
    #[strum(serialize = "CPU")]
    Cpu,
    /// Contention, and whatever cannot be told from it.
    Lock,
    /// A condition variable, queue, semaphore or `join`.
    Condition,
    /// One of Go's channels, or its `select`.
    Channel,
    #[strum(serialize = "GIL")]
    Gil,
    Sleep,
    Network,
    Pipe,
    Disk,
    Poll,
    Child,
    Stopped,
    /// An asyncio task is suspended. No thread has this reason.
    Await,
    Other,
}

/// What the samples measure. Stored profiles have these names, so they cannot change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumString, IntoStaticStr)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    #[default]
    Cpu,
    Wall,
    OffCpu,
    /// The bytes that are live at the end. Those of two times never add up.
    Memory,
    /// The bytes that were allocated, whether or not they were freed.
    Allocated,
}

impl State {
    /// The state of a suspended asyncio task.
    pub const TASK: Self = Self::Waiting(Reason::Await);

    /// Every known state but [`Self::TASK`]: a task waits while its thread does something else.
    pub fn of_threads() -> impl Iterator<Item = Self> {
        let waiting = Reason::VARIANTS.iter().map(|&reason| Self::Waiting(reason));
        [Self::Running].into_iter().chain(waiting).filter(|&state| state != Self::TASK)
    }

    /// The state's name in a table of states, such as `waiting: lock`.
    pub fn label(self) -> String {
        format!(
            "{}{}",
            if matches!(self, Self::Waiting(_)) { "waiting: " } else { "" },
            self.name()
        )
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => RUNNING,
            Self::Unknown | Self::OtherMeasure => UNKNOWN,
            Self::Waiting(reason) => reason.into(),
        }
    }

    /// A reason that a later release has added is `other`.
    pub fn of_name(name: &str) -> Self {
        match name {
            RUNNING => Self::Running,
            UNKNOWN => Self::Unknown,
            _ => Self::Waiting(name.parse().unwrap_or(Reason::Other)),
        }
    }

    /// None unless `name` is that of a [reason's frame](Reason::frame).
    pub fn of_frame(name: &str) -> Option<Self> {
        Some(Self::of_name(name.strip_prefix("[waiting: ")?.strip_suffix(']')?))
    }
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Reason {
    /// The last frame of a waiting stack.
    pub fn frame(self) -> Frame {
        Frame::new(Role::State, format!("[waiting: {}]", <&str>::from(self)))
    }
}

impl Mode {
    pub fn includes(self, state: State) -> bool {
        match self {
            Self::Cpu | Self::Memory | Self::Allocated => state == State::Running,
            Self::Wall => true,
            Self::OffCpu => matches!(state, State::Waiting(_)),
        }
    }

    /// The mode's name in a phrase such as "a CPU profile".
    pub fn label(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Wall => "wall-clock",
            Self::OffCpu => "off-CPU",
            Self::Memory => "live",
            Self::Allocated => "allocated",
        }
    }

    /// What a profile holds, such as "CPU time" or "live bytes".
    pub fn contents(self) -> String {
        format!("{} {}", self.label(), if self.is_memory() { "bytes" } else { "time" })
    }

    /// A count of samples in words.
    pub fn amount(self, samples: u64) -> String {
        if self.is_memory() { bytes(samples) } else { counted(samples, "sample") }
    }

    /// What to say after the name of a file that has no samples.
    pub fn why_empty(self) -> &'static str {
        match self {
            Self::Memory => "has no live bytes; see what was allocated with --allocated",
            _ => "has no samples; record it again",
        }
    }

    pub fn has_waits(self) -> bool {
        matches!(self, Self::Wall | Self::OffCpu)
    }

    pub fn is_memory(self) -> bool {
        matches!(self, Self::Memory | Self::Allocated)
    }
}
