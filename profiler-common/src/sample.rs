//! One observation of one thread, as the kernel side sends it.

use core::hint::black_box;

use bytemuck::{Pod, Zeroable};

use crate::{Arch, Memory, Placement, RecordHeader, Registers, Walker};

/// The most frames of a stack that the kernel walks, however high `kernel.perf_event_max_stack` is.
pub const MAX_DEPTH: usize = 512;

/// How much of the user stack a sample carries, to find the caller of a frameless leaf.
pub const STACK_TOP_BYTES: usize = 256;

/// The most frames that our own walkers take while they are over their share of the CPU.
pub const SHORT_WALK_FRAMES: u32 = 32;

/// The name of a kernel address, ended by a zero.
pub type KernelName = [u8; 512];

/// The id of a stack that is not in a stack map: it is a section of the sample, or there is none.
pub const NO_STACK_ID: i32 = -1;

pub(crate) const SMALLEST_PAGE: u64 = 4096;

/// The fixed part of a sample, which its [sections](crate::section) follow.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct SampleRecord {
    /// The kind and the length of the record.
    pub header: RecordHeader,
    /// `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    /// The task's cgroup v2.
    pub cgroup_id: u64,
    /// The process, as the agent's PID namespace sees it. Zero for interrupt work on an idle CPU.
    pub pid: u32,
    /// The thread, numbered in the same way.
    pub tid: u32,
    /// Says which stack map holds the ids.
    pub epoch: u32,
    /// The parent process if the sample is of a wait. Otherwise zero.
    pub parent: u32,
    /// The user stack's id in the stack map of the sample's epoch, or [`NO_STACK_ID`].
    pub user_stack_id: i32,
    /// The kernel stack's id in that map, or [`NO_STACK_ID`].
    pub kernel_stack_id: i32,
    /// The [`Walker::number`] of each [`Placement`] whose frames the sample has, or else zero.
    pub walkers: [u32; 2],
    /// How much of `stack_top` was readable.
    pub stack_top_len: u32,
    /// The constants below.
    pub flags: u32,
    /// The thread's name, padded with zeros.
    pub comm: [u8; 16],
    /// The bytes at the user instruction pointer, or zeros if they were not readable.
    pub leaf_code: [u8; 16],
    /// The user registers.
    pub registers: Registers,
    /// The bytes at the user stack pointer.
    pub stack_top: [u8; STACK_TOP_BYTES],
}

impl SampleRecord {
    /// The CPU was running kernel code.
    pub const IN_KERNEL: u32 = 1;
    /// `registers` and `stack_top` are filled in.
    pub const HAS_REGISTERS: u32 = 2;
    /// The user stack is from the walker of [`unwind`](crate::unwind).
    pub const TAGGED: u32 = 4;
    /// The walker had an unwind rule for the last frame, and could not apply it.
    pub const RULE_FAILED: u32 = 8;
    /// Our walkers took at most [`SHORT_WALK_FRAMES`].
    pub const SHORT_WALK: u32 = 16;
    /// The sample is the stack of a wait, and has a [`WaitCause`](crate::wait::WaitCause).
    pub const WAITING: u32 = 32;
    /// The first argument of the thread's system call points into the GIL.
    pub const AT_GIL: u32 = 64;
    /// The thread holds the GIL.
    pub const HOLDS_GIL: u32 = 128;
    /// Another thread waits for that GIL.
    pub const GIL_IS_WANTED: u32 = 256;
    /// The thread does not wait, but ends the wait of a [`WokenThread`](crate::wait_detail::WokenThread).
    /// The sample is laid out as that wait's, and stands for no time.
    pub const WAKER: u32 = 512;
    /// The waiting thread's process is known to have no pending `alarm` or `ITIMER_REAL`.
    pub const NO_ALARM: u32 = 1024;
    /// The walker has read zero for the last frame's return address.
    pub const ENDS_AT_NULL: u32 = 2048;
    /// The thread is at a probe, in a function that has not touched the stack yet.
    pub const AT_PROBE: u32 = 4096;

    /// The walker of that placement whose frames the sample has.
    pub fn walker(&self, placement: Placement) -> Option<Walker> {
        Walker::from_number(self.walkers[placement as usize])
    }

    /// Notes that the sample has the frames of `walker`.
    #[inline(always)]
    pub fn set_walker(&mut self, walker: Walker) {
        self.walkers[walker.facts().placement as usize] = walker.number();
    }

    /// Where the leaf returns to, if it has done nothing yet.
    #[inline(always)]
    pub fn caller_on_entry(&self, arch: Arch) -> u64 {
        match arch {
            Arch::X86_64 => self.stack_top.first_chunk().map_or(0, |&it| u64::from_ne_bytes(it)),
            Arch::Aarch64 => self.registers.link_register(),
        }
    }

    /// Fills in `stack_top` and `leaf_code`, once `registers` and `flags` are.
    #[inline(always)]
    pub fn copy_user_memory(&mut self, arch: Arch, memory: &impl Memory) {
        // Plain zeros would become a call of `memset`, which a trigger must not make.
        (self.stack_top_len, self.leaf_code) = (0, bytemuck::cast([black_box(0_u64); 2]));
        if self.flags & Self::HAS_REGISTERS == 0 {
            return;
        }
        memory.read_into(self.registers.instruction_pointer(arch), &mut self.leaf_code);
        let stack_pointer = self.registers.stack_pointer(arch);
        // A read is all or nothing, and the stack may end with this page.
        if memory.read_into(stack_pointer, &mut self.stack_top).is_some() {
            self.stack_top_len = STACK_TOP_BYTES as u32;
            return;
        }
        let rest_of_page = SMALLEST_PAGE - stack_pointer % SMALLEST_PAGE;
        let length = black_box(rest_of_page) as usize % STACK_TOP_BYTES;
        if memory.read_into(stack_pointer, &mut self.stack_top[..length]).is_some() {
            self.stack_top_len = length as u32;
        }
    }
}
