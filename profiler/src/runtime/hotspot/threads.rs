//! The JVM's list of its Java threads, and the signs by which each owns a monitor.

use std::iter::successors;
use std::ops::Range;

use profiler_common::Memory;

use super::heap::Object;
use super::structs::Structs;
use crate::sys::remote_memory::{CachedMemory, RemoteMemory};

const MAX_THREADS: usize = 32_768;
/// The JVM's lock stacks hold 8.
const MAX_LOCKED: u64 = 64;
/// The JVM replaces its list whenever a thread starts or ends.
const LIST_ATTEMPTS: usize = 4;

pub struct ThreadLayout {
    list: List,
    os_thread: u16,
    tid: u16,
    stack_base: u16,
    stack_bytes: u16,
    termination: u16,
    owner_id: Option<u16>,
    lock_stack: Option<LockStack>,
}

/// `first` and `current` are the addresses of variables.
enum List {
    Linked { first: u64, next: u16 },
    Array { current: u64, length: u16, threads: u16 },
}

/// Both are offsets in a `JavaThread`, as is the value of `top`.
struct LockStack {
    top: u16,
    base: u16,
}

pub struct JavaThread {
    pub address: u64,
    /// As the JVM's own PID namespace numbers the thread.
    pub tid: u32,
    pub stack: Range<u64>,
    /// Has one value for all threads that have not begun to exit.
    pub termination: u32,
    /// From JDK 24, what a monitor has for its owner. A carrier has that of its virtual thread.
    pub owner_id: Option<u64>,
    /// The objects that the thread has locked without a monitor, under lightweight locking.
    pub locked: Vec<Object>,
}

impl ThreadLayout {
    pub fn of(structs: &Structs) -> Option<Self> {
        let list = match structs.address("ThreadsSMRSupport::_java_thread_list") {
            Some(current) => List::Array {
                current,
                length: structs.offset("ThreadsList::_length")?,
                threads: structs.offset("ThreadsList::_threads")?,
            },
            None => List::Linked {
                first: structs.address("Threads::_thread_list")?,
                next: structs.offset("JavaThread::_next")?,
            },
        };
        let in_lock_stack =
            |name| member(structs, "_lock_stack")?.checked_add(structs.offset(name)?);
        let lock_stack = in_lock_stack("LockStack::_top").zip(in_lock_stack("LockStack::_base[0]"));
        Some(Self {
            list,
            os_thread: member(structs, "_osthread")?,
            tid: structs.offset("OSThread::_thread_id")?,
            stack_base: member(structs, "_stack_base")?,
            stack_bytes: member(structs, "_stack_size")?,
            termination: member(structs, "_terminated")?,
            owner_id: member(structs, "_monitor_owner_id"),
            lock_stack: lock_stack.map(|(top, base)| LockStack { top, base }),
        })
    }

    /// A thread that starts or ends meanwhile may be missing, or be listed though it is gone.
    pub fn all(&self, memory: RemoteMemory) -> Vec<JavaThread> {
        let addresses = (0..LIST_ATTEMPTS).find_map(|_| self.addresses(memory));
        let cached = CachedMemory::for_objects(memory.tid);
        addresses.into_iter().flatten().filter_map(|address| self.read(&cached, address)).collect()
    }

    pub fn read(&self, memory: &impl Memory, address: u64) -> Option<JavaThread> {
        let base: u64 = memory.field(address, self.stack_base)?;
        let locked = self.lock_stack.as_ref().and_then(|it| it.objects(memory, address));
        Some(JavaThread {
            address,
            tid: memory.field(memory.field(address, self.os_thread)?, self.tid)?,
            stack: base.checked_sub(memory.field(address, self.stack_bytes)?)?..base,
            termination: memory.field(address, self.termination)?,
            owner_id: self.owner_id.and_then(|member| memory.field(address, member)),
            locked: locked.unwrap_or_default(),
        })
    }

    fn addresses(&self, memory: RemoteMemory) -> Option<Vec<u64>> {
        match self.list {
            List::Linked { first, next } => {
                let all = successors(memory.read(first), |&thread| memory.field(thread, next));
                Some(all.take_while(|&thread| thread != 0).take(MAX_THREADS).collect())
            }
            List::Array { current, length, threads } => {
                let list: u64 = memory.read(current)?;
                let mut all = vec![0; MAX_THREADS.min(memory.field::<u32>(list, length)? as usize)];
                memory
                    .read_into(memory.field(list, threads)?, bytemuck::cast_slice_mut(&mut all))?;
                (memory.read(current) == Some(list)).then_some(all)
            }
        }
    }
}

impl LockStack {
    fn objects(&self, memory: &impl Memory, thread: u64) -> Option<Vec<Object>> {
        let bytes =
            u64::from(memory.field::<u32>(thread, self.top)?).checked_sub(self.base.into())?;
        let object =
            |index: u64| memory.field(thread.wrapping_add(8 * index), self.base).map(Object);
        (0..MAX_LOCKED.min(bytes / 8)).map(object).collect()
    }
}

/// Versions differ in whether a member is `JavaThread`'s own.
pub fn member(structs: &Structs, name: &str) -> Option<u16> {
    structs.offset_of_any(&[&format!("JavaThread::{name}"), &format!("Thread::{name}")])
}
