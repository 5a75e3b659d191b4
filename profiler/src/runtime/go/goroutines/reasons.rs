//! Go's wait reasons. Their numbers change with the version, so each is known by the runtime's text for it.

use profiler_common::Memory;

use super::record::Parked;
use crate::profile::Reason;
use crate::sys::remote_memory::RemoteMemory;

const MAX_REASONS: u64 = 128;
const MAX_TEXT_BYTES: u64 = 64;
/// Every program starts goroutines that wait with these reasons, right after the main one.
const HOUSEKEEPING: [&str; 3] = ["force gc (idle)", "GC sweep wait", "GC scavenge wait"];

/// What a reason's text says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Settled(Reason),
    /// Sockets, pipes and terminals all wait in the runtime's poller.
    Descriptor,
    /// A `WaitGroup` before Go 1.24, a `Mutex` before Go 1.20, or a lock of the runtime.
    Semaphore,
    /// One side of an `iter.Pull`, which switches to the other without counting that.
    Coroutine,
}

/// The first function of a stack that is outside the runtime and its poller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiter {
    Socket,
    WaitGroup,
    Other,
}

pub struct WaitReasons(Vec<Wait>);

impl WaitReasons {
    /// None unless `table` is `waitReasonStrings`. `first` has the states of the first goroutines.
    pub fn read(memory: RemoteMemory, table: u64, first: &[Parked]) -> Option<Self> {
        let text = |number: u64| {
            let [address, length]: [u64; 2] = memory.read(table.wrapping_add(16 * number))?;
            match length {
                0 => Some(String::new()),
                1..=MAX_TEXT_BYTES => {
                    String::from_utf8(memory.bytes(address, length as usize)?).ok()
                }
                _ => None,
            }
        };
        let is_housekeeping = |parked: &Parked| match *parked {
            Parked::Waiting(number) => {
                text(number.into()).is_some_and(|text| HOUSEKEEPING.contains(&&*text))
            }
            Parked::Runnable => false,
        };
        (text(0)?.is_empty() && first.iter().any(is_housekeeping))
            .then(|| Self((0..MAX_REASONS).map_while(text).map(|it| Wait::of(&it)).collect()))
    }

    pub fn wait(&self, parked: Parked) -> Wait {
        match parked {
            Parked::Runnable => Wait::Settled(Reason::Cpu),
            Parked::Waiting(number) => {
                self.0.get(usize::from(number)).copied().unwrap_or(Wait::Settled(Reason::Other))
            }
        }
    }
}

impl Wait {
    fn of(text: &str) -> Self {
        let starts_with = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
        Self::Settled(match text {
            "IO wait" => return Self::Descriptor,
            "semacquire" => return Self::Semaphore,
            "coroutine" => return Self::Coroutine,
            "sleep" => Reason::Sleep,
            "preempted" => Reason::Cpu,
            "finalizer wait" | "cleanup wait" | "trace reader (blocked)" => Reason::Condition,
            _ if HOUSEKEEPING.contains(&text) || text.ends_with("(idle)") => Reason::Condition,
            _ if starts_with(&["chan ", "select"]) => Reason::Channel,
            _ if starts_with(&["sync.Mutex.", "sync.RWMutex."]) => Reason::Lock,
            _ if starts_with(&["sync.Cond.", "sync.WaitGroup."]) => Reason::Condition,
            _ => Reason::Other,
        })
    }

    pub fn reason(self, waiter: impl FnOnce() -> Waiter) -> Reason {
        let (telling, if_so, otherwise) = match self {
            Self::Settled(reason) => return reason,
            Self::Coroutine => return Reason::Other,
            Self::Descriptor => (Waiter::Socket, Reason::Network, Reason::Poll),
            Self::Semaphore => (Waiter::WaitGroup, Reason::Condition, Reason::Lock),
        };
        if waiter() == telling { if_so } else { otherwise }
    }
}

impl Waiter {
    /// None for a function of the runtime or its poller.
    pub fn of_function(name: &str) -> Option<Self> {
        match name {
            "sync.runtime_Semacquire" => Some(Self::WaitGroup),
            _ if name.starts_with("runtime.") || name.starts_with("internal/poll.") => None,
            _ if name.starts_with("net.") => Some(Self::Socket),
            _ => Some(Self::Other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_and_then_the_waiting_function_settle_the_reason() {
        for (text, function, expected) in [
            ("chan send (nil chan)", "main.f", Reason::Channel),
            ("select (durable)", "main.f", Reason::Channel),
            ("sync.RWMutex.RLock", "main.f", Reason::Lock),
            ("semacquire", "sync.runtime_SemacquireMutex", Reason::Lock),
            ("semacquire", "sync.runtime_Semacquire", Reason::Condition),
            ("GC worker (idle)", "main.f", Reason::Condition),
            ("IO wait", "net.(*netFD).Read", Reason::Network),
            ("IO wait", "os.(*File).read", Reason::Poll),
            ("a reason of the future", "main.f", Reason::Other),
        ] {
            let waiter = || Waiter::of_function(function).unwrap();
            assert_eq!(Wait::of(text).reason(waiter), expected, "{text} in {function}");
        }
    }
}
