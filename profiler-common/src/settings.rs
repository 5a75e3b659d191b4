//! The constants of one run, and the values of the small maps that the agent shares with the kernel.

use bytemuck::{Pod, Zeroable};

use crate::Arch;
use crate::title::TitleOffsets;
use crate::wait::{TaskOffsets, WalkAt};
use crate::wait_detail::{CallKinds, DetailOffsets};

/// The epoch while sampling is off. Otherwise its lowest bit picks the stack map.
pub const EPOCH_OFF: u32 = 0;

/// The most cgroups of one target.
pub const MAX_CGROUPS: u32 = 64;

/// The constants of one run, as read-only data, so that the verifier drops the branches they rule out.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct KernelSettings {
    /// An [`Arch`].
    pub arch: u32,
    /// Non-zero to sample all that the agent's PID namespace can see.
    pub whole_host: u32,
    /// Non-zero to sample the processes in the `FOLLOWED` map, and their descendants.
    pub follows_processes: u32,
    /// Non-zero to also sample interrupt work on a CPU that is otherwise idle.
    pub idle_interrupts: u32,
    /// The most entries of the `CGROUPS` map, which fills from the start. Tasks in or below them
    /// are sampled.
    pub cgroups: u32,
    /// The mean time between two ticks.
    pub period_ns: u32,
    /// The period of a CPU's fastest timer. A longer gap between two ticks means that one was missed.
    pub timer_period_ns: u32,
    /// Frames per stack, the same as in the stack maps.
    pub depth: u32,
    /// Non-zero to walk kernel stacks.
    pub kernel_stacks: u32,
    /// Non-zero to find the lines of an interpreter's frames.
    pub interpreter_lines: u32,
    /// Non-zero if the agent wants the inlined calls or the lines of compiled code.
    pub inlined_calls: u32,
    /// Non-zero if the kernel has `bpf_task_pt_regs`.
    pub has_task_registers: u32,
    /// Non-zero if unwind tables are loaded on demand, so that a walk which lacks a rule sends its stack.
    pub copies_stacks: u32,
    /// The agent is woken once this many bytes wait in the ring buffer.
    pub wakeup_bytes: u32,
    /// The inode of the agent's PID namespace, or zero for the initial one.
    pub pid_namespace: u32,
    /// A [`WalkAt`].
    pub waits: u32,
    /// Non-zero to log why samples are dropped and walks given up.
    pub explains: u32,
    /// The key of the hash that keeps processes apart in the maps of what has been sent.
    pub secret: [u32; 4],
    /// Only used with `pid_namespace` or `waits`.
    pub pid_offsets: PidOffsets,
    /// Only used with `waits`.
    pub task_offsets: TaskOffsets,
    /// Non-zero to read what waits are on.
    pub wait_details: u32,
    /// Only used with `wait_details`.
    pub detail_offsets: DetailOffsets,
    /// Only used with `wait_details`.
    pub call_kinds: CallKinds,
    /// All zero unless each sample is to carry its process's title.
    pub title_offsets: TitleOffsets,
}

impl KernelSettings {
    /// The instruction set of the sampled processes.
    #[inline(always)]
    pub fn arch(&self) -> Arch {
        if self.arch == Arch::Aarch64 as u32 { Arch::Aarch64 } else { Arch::X86_64 }
    }

    /// Whether time off a CPU is sampled too.
    #[inline(always)]
    pub fn tracks_waits(&self) -> bool {
        self.waits != WalkAt::Never as u32
    }
}

/// The way from a task to its pids, in bytes. Rust programs get no CO-RE relocations.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct PidOffsets {
    /// `task_struct.group_leader`
    pub group_leader: u32,
    /// `task_struct.thread_pid`
    pub thread_pid: u32,
    /// `pid.level`
    pub level: u32,
    /// `pid.numbers`
    pub numbers: u32,
    /// `pid_namespace.ns.inum`
    pub namespace_inode: u32,
}

/// A value of the `FOLLOWED` map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Follow {
    /// The process, and what it forks.
    ProcessAndChildren,
    /// Only what the process forks: the agent, while it launches a command.
    Children,
    /// Only what the process has forked before: it has exited, and its pid may be reused.
    EarlierChildren,
}

/// A value of the `DESCENDANTS` map: a task's nearest and furthest ancestor in `FOLLOWED`. The task
/// is sampled for as long as either is there.
pub type Ancestors = [u32; 2];

/// An index into the per-CPU `COUNTERS` map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// Samples dropped because the ring buffer was full.
    RingFull,
    /// Stacks sent inline because their slot in the stack map was taken.
    Collisions,
    /// New tasks that could not be followed because the table was full.
    UnfollowedTasks,
    /// Ticks that passed during a walk, or were skipped to keep the walkers within their share.
    Overrun,
    /// Stacks that were cut short to keep the walkers within their share.
    Shortened,
    /// Ticks of the waits that were dropped because the ring buffer was full.
    WaitsDropped,
}

impl Counter {
    /// The size of the map.
    pub const COUNT: u32 = 6;
}
