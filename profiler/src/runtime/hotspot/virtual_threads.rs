//! Tells whether a JVM has ever made a virtual thread.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::classes::{Class, Classes};
use crate::sys::remote_memory::RemoteMemory;

/// The first version that has virtual threads, as a preview.
pub const FIRST_VERSION: u32 = 19;

/// Every JVM loads `VirtualThread` as it starts, but only initializes the class to use it.
#[derive(Default)]
pub struct VirtualThreads {
    class: OnceLock<Class>,
    /// The last reading, which stands once the process has exited.
    are_unused: AtomicBool,
}

impl VirtualThreads {
    /// False only if the JVM is known to have made none.
    pub fn may_exist(&self, classes: &Classes, memory: RemoteMemory) -> bool {
        let class = self.class.get().copied().or_else(|| {
            let thread = classes.thread(&memory)?;
            let base = classes.subclass(&memory, thread, "java/lang/BaseVirtualThread")?;
            let class = classes.subclass(&memory, base, "java/lang/VirtualThread")?;
            Some(*self.class.get_or_init(|| class))
        });
        match class.and_then(|class| classes.is_in_use(&memory, class)) {
            Some(is_in_use) => self.are_unused.store(!is_in_use, Ordering::Relaxed),
            None if classes.are_loading(&memory) => self.are_unused.store(true, Ordering::Relaxed),
            None => {}
        }
        !self.are_unused.load(Ordering::Relaxed)
    }
}
