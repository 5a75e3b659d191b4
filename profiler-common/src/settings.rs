use bytemuck::{Pod, Zeroable};

use crate::wait::TaskOffsets;

/// The epoch while sampling is off. Otherwise its lowest bit picks the stack map.
pub const EPOCH_OFF: u32 = 0;

/// The most cgroups of one target.
pub const MAX_CGROUPS: u32 = 64;

/// Constants of one run. They are read-only data, so the verifier drops the branches they rule out.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Settings {
    /// An [`Arch`](crate::Arch).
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
    /// The time between two ticks.
    pub period_ns: u32,
    /// Frames per stack, the same as in the stack maps.
    pub depth: u32,
    /// Non-zero to walk kernel stacks.
    pub kernel_stacks: u32,
    /// Non-zero to walk Python frames.
    pub python: u32,
    /// Non-zero to find their lines too.
    pub python_lines: u32,
    /// Non-zero to hand the processes in the `RUNTIMES` map to the walker of their runtime.
    pub runtimes: u32,
    /// Non-zero to report each [`NewPlace`](crate::runtime::NewPlace) of Node. A JVM's are always reported.
    pub new_places: u32,
    /// Non-zero if the kernel has `bpf_task_pt_regs`.
    pub has_task_registers: u32,
    /// The agent is woken once this many bytes wait in the ring buffer.
    pub wakeup_bytes: u32,
    /// The inode of the agent's PID namespace, or zero for the initial one.
    pub pid_namespace: u32,
    /// A [`WalkAt`](crate::wait::WalkAt).
    pub waits: u32,
    /// Non-zero to log why samples are dropped and walks given up.
    pub explains: u32,
    /// The key of the hash that keeps processes apart in the maps of what has been sent.
    pub secret: [u32; 4],
    /// Only used with `pid_namespace` or `waits`.
    pub pid_offsets: PidOffsets,
    /// Only used with `waits`.
    pub task_offsets: TaskOffsets,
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
    /// Only what it forks: the agent, while it launches a command.
    Children,
    /// Only what it has forked before: a process that has exited, whose pid may be reused.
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
    /// Stacks that were cut short for the same reason.
    Shortened,
    /// Ticks of the waits that were dropped because the ring buffer was full.
    WaitsDropped,
}

impl Counter {
    /// The size of the map.
    pub const COUNT: u32 = 6;
}
