//! What a thread was doing when it was sampled, and which of that a profile holds.

use serde::{Serialize, Serializer};
use strum::{EnumString, IntoStaticStr, VariantArray};

use super::frame::{Frame, Role};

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
    /// On a CPU.
    Running,
    Waiting(Reason),
    /// Running or waiting: another tool's wall-clock profile does not say which.
    Unknown,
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

/// Which states are sampled. Stored profiles have these names, so they cannot change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumString, IntoStaticStr)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    #[default]
    Cpu,
    Wall,
    OffCpu,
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
            Self::Unknown => UNKNOWN,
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
            Self::Cpu => state == State::Running,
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
        }
    }
}
