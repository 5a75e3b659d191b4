//! Names the thread that holds the GIL.

use profiler_common::Memory;
use profiler_common::python::{Gil, Process};

use super::interpreter::LoadedInterpreter;
use crate::runtime::locks::{AwaitedLock, BlockedThread};
use crate::sys::remote_memory::RemoteMemory;

/// One answer for each thread, on the main interpreter's GIL.
pub fn awaited(
    python: &LoadedInterpreter,
    threads: &[BlockedThread],
) -> Option<Vec<Option<AwaitedLock>>> {
    let memory = RemoteMemory { tid: threads.first()?.tid };
    let layout = python.interpreter.layout.filter(|_| python.check_layout(memory.tid))?;
    let process = Process { runtime: python.runtime, pid_namespace: [0; 2], layout };
    let (gil, holder) = (Gil::of(&process, &memory, 0)?, holder(&process, &memory));
    let lock_of = |thread: &BlockedThread| {
        thread.futex.filter(|&futex| gil.contains(futex))?;
        // A holder that waits inside the GIL is handing it over.
        let holder = holder.filter(|&holder| holder != thread.own_tid);
        Some(AwaitedLock { name: "the GIL".into(), holder, may_give_up: false })
    };
    Some(threads.iter().map(lock_of).collect())
}

/// None with subinterpreters, where a thread may run a state that has another thread's id.
fn holder(process: &Process, memory: &impl Memory) -> Option<u32> {
    let (layout, mut interpreters) = (&process.layout, process.interpreters(memory));
    let interpreter = interpreters.next().filter(|_| interpreters.next().is_none())?;
    let gil = match layout.runtime_gil {
        0 => memory.field(interpreter, layout.interpreter_gil)?,
        offset => process.runtime.wrapping_add(offset.into()),
    };
    // `locked`, an `int`, follows `last_holder`.
    let holding_state = || {
        let [state, locked]: [u64; 2] = memory.field(gil, layout.gil_holder)?;
        (locked as u32 == 1).then_some(state)
    };
    let state = holding_state()?;
    let tid: u64 = memory.field(state, layout.thread_id)?;
    tid.try_into().ok().filter(|_| holding_state() == Some(state))
}
