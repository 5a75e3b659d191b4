//! What one blocked thread waits for, and who has it.

/// Two readings of a thread agree if they are equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Awaited {
    pub kind: AwaitedKind,
    /// Such as `mutex 0x7f3a10` or `flock on /run/app.lock`. Printable.
    pub name: String,
    /// Empty unless they are proved.
    pub holders: Vec<Holder>,
    /// Whether the wait can end although no holder ever runs again, as by a time-out.
    pub may_end_otherwise: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AwaitedKind {
    Lock,
    /// The holders have the other end.
    Pipe,
    /// The holders are the children whose exit would end the wait.
    Child,
}

/// Ids are those of the agent's PID namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Holder {
    pub pid: u32,
    /// None if the process as a whole is the holder, as that of a file lock is.
    pub tid: Option<u32>,
}

impl Holder {
    pub fn thread(pid: u32, tid: u32) -> Self {
        Self { pid, tid: Some(tid) }
    }

    pub fn process(pid: u32) -> Self {
        Self { pid, tid: None }
    }
}
