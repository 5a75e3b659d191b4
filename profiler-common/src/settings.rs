use bytemuck::{Pod, Zeroable};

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
    /// How many entries the `CGROUPS` map has. Tasks in or below them are sampled.
    pub cgroups: u32,
    /// Frames per stack, the same as in the stack maps.
    pub depth: u32,
    /// Non-zero to walk kernel stacks.
    pub kernel_stacks: u32,
    /// Non-zero to walk Python frames.
    pub python: u32,
    /// Non-zero to find their lines too.
    pub python_lines: u32,
    /// Non-zero if the kernel has `bpf_task_pt_regs`.
    pub has_task_registers: u32,
    /// The agent is woken once this many bytes wait in the ring buffer.
    pub wakeup_bytes: u32,
    /// The inode of the agent's PID namespace, or zero for the initial one.
    pub pid_namespace: u32,
    /// Only used with `pid_namespace`.
    pub pid_offsets: PidOffsets,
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
}

/// An index into the per-CPU `COUNTERS` map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// Samples dropped because the ring buffer was full.
    RingFull,
    /// Stacks sent inline because their slot in the stack map was taken.
    Collisions,
    /// New tasks that could not be followed because the table was full.
    UnfollowedTasks,
}

impl Counter {
    /// The size of the map.
    pub const COUNT: u32 = 3;
}
