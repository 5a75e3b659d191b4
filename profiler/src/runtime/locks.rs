//! The locks that a runtime keeps for itself, such as a Java monitor or the GIL, and who holds them.

/// A thread that is blocked in the kernel.
#[derive(Clone, Copy, Debug)]
pub struct BlockedThread {
    /// As the agent's PID namespace numbers the thread. Memory can be read through this id.
    pub tid: u32,
    /// As the thread's own PID namespace numbers it, and so its runtime.
    pub own_tid: u32,
    /// The address that the thread waits on, if it is in a futex call.
    pub futex: Option<u64>,
}

/// The lock that a blocked thread wants. Two readings agree if they are equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AwaitedLock {
    /// What the user sees, such as `monitor of com.example.Account`. Must be printable.
    pub name: String,
    /// The holder's [`BlockedThread::own_tid`]. None unless it is proved.
    pub holder: Option<u32>,
    /// Whether the wait can end although the holder does nothing, as that of `tryLock(timeout)` can.
    /// A runtime that only wakes to try again does not give up.
    pub may_give_up: bool,
}
