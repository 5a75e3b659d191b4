//! What one blocked thread waits for, and who has it.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Awaited {
    pub kind: AwaitedKind,
    /// Such as `mutex 0x7f3a10` or `flock on /run/app.lock`. Printable.
    pub name: String,
    /// Empty unless they are proved.
    pub holders: Vec<Holder>,
    /// The holders, by the owner of a file lock that they share. Each owner must let go, and any of
    /// its sharers can make it. Empty if any one holder can end the wait.
    pub owners: Vec<Vec<Holder>>,
    /// Whether the wait can end although no holder ever runs again, as by a time-out.
    pub may_end_otherwise: bool,
    /// Whether any thread of the waiter's process may let go in the holder's place.
    pub may_be_semaphore: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AwaitedKind {
    Lock,
    /// The holders have the other end.
    Pipe,
    /// The holders are the children whose exit would end the wait.
    Child,
    /// The holder is the thread whose exit would end the wait.
    Join,
}

/// Ids are those of the agent's PID namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Holder {
    pub pid: u32,
    /// None if the process as a whole is the holder, as that of a file lock is.
    pub tid: Option<u32>,
}

impl Awaited {
    /// A wait that any one of the holders can end, and nothing else.
    pub fn new(kind: AwaitedKind, name: String, holders: Vec<Holder>) -> Self {
        Self {
            kind,
            name,
            holders,
            owners: Vec::new(),
            may_end_otherwise: false,
            may_be_semaphore: false,
        }
    }
}

impl Holder {
    pub fn thread(pid: u32, tid: u32) -> Self {
        Self { pid, tid: Some(tid) }
    }

    pub fn process(pid: u32) -> Self {
        Self { pid, tid: None }
    }
}
