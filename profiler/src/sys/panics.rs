//! Notices that a thread of ours has panicked, wherever it was started.

use std::sync::{Arc, OnceLock};
use std::{panic, thread};

static FIRST_FAILED: OnceLock<Arc<str>> = OnceLock::new();

/// Installs the hook that remembers the first panic. Every panic is still printed.
pub fn watch() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        FIRST_FAILED.get_or_init(|| thread::current().name().unwrap_or("unnamed").into());
        print(panic);
    }));
}

/// The name of the first thread that has panicked. Any later one has most likely followed from it.
pub fn failed_thread() -> Option<Arc<str>> {
    FIRST_FAILED.get().cloned()
}
