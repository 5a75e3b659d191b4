//! The global VM lock, of which each ractor has one.
//!
//! A thread waits for the lock on the same condition variable on which it sleeps. Only a sleeper can
//! be interrupted, and so has a function to unblock it. From 3.3, whoever wakes a sleeper removes that
//! function and puts it in the lock's queue, so that only its pending interrupt shows that it has slept.

use super::{Process, RACTOR_OF_THREAD};
use crate::{Memory, SampleRecord};

/// How far `rb_ractor_t.threads.sched` is behind `threads.set`.
const AFTER_THREADS: u64 = 32;
/// The size of `pthread_cond_t`.
const CONDITION_BYTES: u64 = 48;
/// `rb_execution_context_t.interrupt_flag`, and `PENDING_INTERRUPT_MASK` in it.
const INTERRUPTS_OF_CONTEXT: u16 = 32;
const PENDING_INTERRUPT: u64 = 2;

/// The lock, as one thread sees it.
#[derive(Clone, Copy)]
pub struct Gvl<'a> {
    process: &'a Process,
    thread: u64,
    /// Where the `rb_thread_sched` is.
    address: u64,
}

impl<'a> Gvl<'a> {
    /// The lock of the thread's ractor.
    #[inline(always)]
    pub fn of(process: &'a Process, memory: &impl Memory, thread: u64) -> Option<Self> {
        let ractor: u64 = memory.field(thread, RACTOR_OF_THREAD)?;
        let address = ractor.wrapping_add(u64::from(process.layout.ractor_threads) + AFTER_THREADS);
        Some(Self { process, thread, address })
    }

    /// The thread that holds the lock.
    #[inline(always)]
    pub fn holder(self, memory: &impl Memory) -> Option<u64> {
        memory.field(self.address, self.process.layout.gvl_holder).filter(|&thread| thread != 0)
    }

    /// Whether the thread waits for the lock, if it is blocked on `futex`.
    #[inline(always)]
    pub fn is_awaited_at(self, memory: &impl Memory, futex: u64) -> bool {
        let layout = &self.process.layout;
        futex.wrapping_sub(self.address) < layout.gvl_bytes.into()
            || (self.is_own_condition(memory, futex)
                && word_at(memory, self.thread, layout.thread_unblock) == 0
                && !self.has_slept_into_queue(memory))
    }

    #[inline(always)]
    fn is_own_condition(self, memory: &impl Memory, futex: u64) -> bool {
        let condition = futex.wrapping_sub(self.process.layout.native_condition.into());
        let native = self.process.native_thread(memory, self.thread);
        native.is_some_and(|native| condition.wrapping_sub(native) < CONDITION_BYTES)
    }

    #[inline(always)]
    fn has_slept_into_queue(self, memory: &impl Memory) -> bool {
        // Before 3.3 the lock starts with its holder, and a sleeper wakes before it joins the queue.
        let context = word_at(memory, self.thread, self.process.layout.thread_context);
        self.process.layout.gvl_holder != 0
            && word_at(memory, context, INTERRUPTS_OF_CONTEXT) & PENDING_INTERRUPT != 0
    }

    /// The flags of a sample of the thread, whose system call has `first_argument`.
    #[inline(always)]
    pub(super) fn flags(self, memory: &impl Memory, first_argument: u64) -> u32 {
        let queue = self.address.wrapping_add(self.process.layout.gvl_queue.into());
        // A patch release of 4.0 has moved the queue by a word.
        let holder = word_at(memory, self.address, self.process.layout.gvl_holder);
        let is_wanted = has_members(memory, queue) || has_members(memory, queue.wrapping_add(8));
        let is_awaited = self.is_awaited_at(memory, first_argument);
        // A wait is sampled at its end, when the lock has just been handed to the thread.
        let holds =
            holder == self.thread && !is_awaited && !self.is_own_condition(memory, first_argument);
        (u32::from(is_awaited) * SampleRecord::AT_GIL)
            | (u32::from(holds) * SampleRecord::HOLDS_GIL)
            | (u32::from(is_wanted) * SampleRecord::GIL_IS_WANTED)
    }
}

/// Whether `head` is that of a circular list that is not empty.
#[inline(always)]
fn has_members(memory: &impl Memory, head: u64) -> bool {
    let first = word_at(memory, head, 0);
    first != head && word_at(memory, first, 8) == head
}

/// No address if the word cannot be read. To compare an `Option`, the compiler would read a register
/// that it has not written, which the verifier refuses.
#[inline(always)]
fn word_at(memory: &impl Memory, structure: u64, offset: u16) -> u64 {
    memory.field(structure, offset).unwrap_or(u64::MAX)
}
