//! Finds the running thread's execution context in the ractors' lists.
//!
//! Ruby's own pointer to it is thread-local, and stripping hides where. A thread's id would not do
//! either: `fork` changes it, and from 3.3 threads can take turns on one native thread. But each
//! fiber has a C stack of its own, so the context whose C stack holds the stack pointer is the one.

use bytemuck::{Pod, Zeroable};

use super::Process;
use crate::Memory;

/// `rb_vm_t.ractor.set`
pub const RACTORS_OF_VM: u16 = 8;
/// `rb_thread_t.ractor`
pub const RACTOR_OF_THREAD: u16 = 24;
/// `rb_thread_t.vm`
pub const VM_OF_THREAD: u16 = 32;
/// The most threads and ractors that are looked at in one process.
pub(super) const MAX_LISTED: u32 = 8192;
/// Without a limit on its size, the main stack claims all the room below it.
const MAX_STACK_BYTES: u64 = 1 << 30;

/// A position in the lists, which are circular. A thread starts with its link.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ThreadList {
    ractor_link: u64,
    /// The head of that ractor's threads.
    head: u64,
    /// The thread that was listed last, or else `head`.
    thread: u64,
}

impl ThreadList {
    #[inline(always)]
    fn new(process: &Process) -> Self {
        Self { ractor_link: process.vm.wrapping_add(RACTORS_OF_VM.into()), head: 0, thread: 0 }
    }

    /// The next thread, or zero between two ractors. None at the end.
    #[inline(always)]
    fn step(&mut self, process: &Process, memory: &impl Memory) -> Option<u64> {
        if self.head != 0 {
            self.thread = memory.read(self.thread)?;
            if self.thread != self.head {
                return Some(self.thread);
            }
        }
        self.ractor_link = memory.read(self.ractor_link)?;
        let ractor = self.ractor_link.wrapping_sub(process.layout.ractor_node.into());
        self.head = ractor.wrapping_add(process.layout.ractor_threads.into());
        self.thread = self.head;
        (self.ractor_link != Self::new(process).ractor_link).then_some(0)
    }
}

/// The search for the thread that has a stack pointer.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ThreadSearch {
    list: ThreadList,
    stack_pointer: u64,
    /// Zero unless the thread was found.
    pub thread: u64,
    /// The start of the thread's `rb_execution_context_t`.
    pub context: Context,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Context {
    /// The VM's stack, at whose end the control frames are.
    pub stack: u64,
    pub stack_words: u64,
    pub innermost_frame: u64,
    unused: [u64; 3],
    thread: u64,
}

impl ThreadSearch {
    /// Tries `hint`, the thread that was found last time, and then all. Returns the steps taken.
    #[inline(always)]
    pub fn run<M: Memory>(
        &mut self,
        process: &Process,
        memory: &M,
        stack_pointer: u64,
        hint: u64,
    ) -> u64 {
        (self.stack_pointer, self.thread) = (stack_pointer, 0);
        if self.try_thread(process, memory, hint).is_some() {
            return 0;
        }
        self.list = ThreadList::new(process);
        M::repeat(MAX_LISTED, move || {
            let thread = self.list.step(process, memory)?;
            self.try_thread(process, memory, thread).is_none().then_some(())
        })
    }

    #[inline(always)]
    fn try_thread(&mut self, process: &Process, memory: &impl Memory, thread: u64) -> Option<()> {
        (thread != 0).then_some(())?;
        let context: u64 = memory.field(thread, process.layout.thread_context)?;
        let [top, _, bytes]: [u64; 3] = memory.field(context, process.layout.context_stack)?;
        (top.wrapping_sub(self.stack_pointer) < bytes.min(MAX_STACK_BYTES)).then_some(())?;
        memory.read_into(context, bytemuck::bytes_of_mut(&mut self.context))?;
        // A thread that has ended has no VM stack, and its C stack may be another's by now.
        let is_alive = self.context.thread == thread && self.context.stack != 0;
        (is_alive && memory.field::<u64>(thread, VM_OF_THREAD)? == process.vm)
            .then(|| self.thread = thread)
    }
}

impl Process {
    /// The address of each `rb_thread_t`.
    pub fn threads(&self, memory: &impl Memory) -> impl Iterator<Item = u64> {
        let mut list = ThreadList::new(self);
        let steps = core::iter::from_fn(move || list.step(self, memory));
        steps.take(MAX_LISTED as usize).filter(|&thread| thread != 0)
    }

    /// The id of the native thread that runs `thread`, as its own PID namespace numbers it.
    pub fn thread_id(&self, memory: &impl Memory, thread: u64) -> Option<u32> {
        memory.field(self.native_thread(memory, thread)?, self.layout.native_id)
    }

    #[inline(always)]
    pub(super) fn native_thread(&self, memory: &impl Memory, thread: u64) -> Option<u64> {
        match self.layout.thread_native {
            0 => Some(thread),
            offset => memory.field(thread, offset),
        }
    }
}
