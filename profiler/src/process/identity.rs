//! What tells one run of a program from every other, although pids are reused and outlast an exec.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// One address space, from a fork or an exec to the next exec or the exit. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessKey {
    pub pid: u32,
    generation: u64,
}

/// A key that all snapshots of a process share, so that a cache can tell when the last is gone.
#[derive(Clone)]
pub(super) struct Identity(Arc<ProcessKey>);

impl Identity {
    pub fn new(pid: u32) -> Self {
        static NEXT_GENERATION: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(ProcessKey { pid, generation: NEXT_GENERATION.fetch_add(1, Relaxed) }))
    }

    pub fn key(&self) -> ProcessKey {
        *self.0
    }

    pub fn downgrade(&self) -> Weak<ProcessKey> {
        Arc::downgrade(&self.0)
    }
}

impl Default for Identity {
    /// The identity of a process of which nothing is known.
    fn default() -> Self {
        Self::new(0)
    }
}
