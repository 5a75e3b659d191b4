//! Names the thread that holds the GVL.

use foldhash::HashMap;
use profiler_common::ruby::{Gvl, Process};

use crate::runtime::locks::{AwaitedLock, BlockedThread};
use crate::sys::remote_memory::RemoteMemory;

/// One answer for each thread.
pub fn awaited(process: &Process, threads: &[BlockedThread]) -> Option<Vec<Option<AwaitedLock>>> {
    let memory = &RemoteMemory { tid: threads.first()?.tid };
    let with_id = |thread| Some((process.thread_id(memory, thread)?, thread));
    let by_id = HashMap::from_iter(process.threads(memory).filter_map(with_id));
    let lock_of = |blocked: &BlockedThread| {
        let (futex, thread) = (blocked.futex?, *by_id.get(&blocked.own_tid)?);
        let gvl = Gvl::of(process, memory, thread).filter(|it| it.is_awaited_at(memory, futex))?;
        // A holder that waits inside the lock is handing it over.
        let holder = gvl.holder(memory).filter(|&holder| holder != thread);
        let id = holder.and_then(|holder| process.thread_id(memory, holder));
        let holder = id.filter(|_| gvl.holder(memory) == holder);
        Some(AwaitedLock { name: "the GVL".into(), holder, may_give_up: false })
    };
    Some(threads.iter().map(lock_of).collect())
}
