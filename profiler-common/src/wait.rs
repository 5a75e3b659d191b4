//! Time off a CPU.
//!
//! ```text
//!   running | blocked           | runnable   | running
//!         since               woken        until
//!   ticks      ^          ^          ^          ^
//! ```
//!
//! Each period of the monotonic clock has one tick. A wait gives one sample for each tick that it
//! covers, so only a wait that covers one is reported.

use bytemuck::{Pod, Zeroable};

use crate::{RecordHeader, RecordKind};

/// The most threads whose waits are tracked at once.
pub const MAX_THREADS: u32 = 32_768;
/// The size of the `GIL_WAITERS` map.
pub const GIL_WAITER_SLOTS: u32 = 4093;

/// When the kernel program walks the stack of a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WalkAt {
    /// Waits are not tracked.
    Never,
    /// When the thread is back on a CPU, and only if the wait has covered a tick.
    End,
    /// Each time that the thread leaves a CPU.
    Start,
}

/// A value of the `WAITS` map: one thread's current wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Wait {
    /// When the thread left its CPU, which also identifies the wait. Zero while it runs.
    pub since: u64,
    /// When the thread became runnable. Zero while it is blocked.
    pub woken: u64,
    /// `task_struct.__state` when the thread left its CPU.
    pub state: u64,
}

/// A ring buffer record that reports a wait up to some time.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct WaitRecord {
    /// Always [`Self::HEADER`].
    pub header: RecordHeader,
    /// The wait.
    pub wait: Wait,
    /// When the wait ended, or when it was seen to be still open.
    pub until: u64,
    /// The thread's cgroup v2.
    pub cgroup_id: u64,
    /// The process, as the agent's PID namespace sees it.
    pub pid: u32,
    /// The thread, numbered in the same way.
    pub tid: u32,
    /// The thread's name, padded with zeros.
    pub comm: [u8; 16],
}

impl WaitRecord {
    /// The header of every such record.
    pub const HEADER: RecordHeader = RecordHeader::new(RecordKind::Wait, size_of::<Self>());
}

/// What the task iterator writes for a waiting thread. A sample without user frames follows it, and
/// then a [`WaitDetail`](crate::wait_detail::WaitDetail).
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct OpenWait {
    /// The wait, whose `since` is zero if the `WAITS` map has no room for the thread.
    pub record: WaitRecord,
    /// The key of the `WAITS` map.
    pub task: u64,
    /// The process, as its own PID namespace numbers it.
    pub own_pid: u32,
    /// The thread, numbered in the same way.
    pub own_tid: u32,
}

/// What a waiting thread is doing in the kernel.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct WaitCause {
    /// [`Wait::since`]
    pub since: u64,
    /// The system call's number. Negative if the thread is in none, or that is not known.
    pub system_call: i32,
    /// `i_mode` of the descriptor that the call's first argument would be. Zero if there is none.
    pub file_mode: u16,
    /// Non-zero if the kernel accounts the wait as one for I/O.
    pub is_io: u8,
    /// Non-zero if the cgroup freezer holds the thread.
    pub is_frozen: u8,
}

/// Where the kernel keeps what is read about a waiting thread, in bytes unless stated.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct TaskOffsets {
    /// `task_struct.__state`
    pub state: u32,
    /// `task_struct.on_cpu`
    pub on_cpu: u32,
    /// `task_struct.real_parent`
    pub parent: u32,
    /// `task_struct.comm`
    pub comm: u32,
    /// `task_struct.in_iowait`, in bits.
    pub in_iowait_bit: u32,
    /// `task_struct.frozen`, in bits.
    pub frozen_bit: u32,
    /// `task_struct.cgroups`
    pub cgroups: u32,
    /// `css_set.dfl_cgrp`
    pub cgroup: u32,
    /// `cgroup.kn`
    pub cgroup_node: u32,
    /// `kernfs_node.id`
    pub cgroup_id: u32,
    /// `task_struct.files`
    pub files: u32,
    /// `files_struct.fdt`
    pub file_table: u32,
    /// `fdtable.max_fds`
    pub file_count: u32,
    /// `fdtable.fd`
    pub file_array: u32,
    /// `file.f_inode`
    pub inode: u32,
    /// `inode.i_mode`
    pub mode: u32,
    /// `task_struct.signal`
    pub signal: u32,
    /// The byte of `signal_struct.real_timer` that is zero unless the timer is armed. Zero if unknown.
    pub alarm_state: u32,
}

/// The length of a period. The kernel side and the agent must round it alike, to count the same ticks.
pub fn period_ns(frequency_hz: u32) -> u32 {
    1_000_000_000_u32.checked_div(frequency_hz).unwrap_or(0)
}

/// When the tick of the period with this number is.
///
/// Ticks move slowly to and fro within their periods. At fixed places, they would always or never
/// meet a wait that repeats in step with them, as that of a job in each second does.
#[inline(always)]
pub fn time_of_tick(number: u64, period_ns: u32) -> u64 {
    /// A round trip is 2^32. In a second at 19 Hz this makes 0.618 of one, which spreads ticks best.
    const STEP: u32 = 139_707_145;
    let way = (number as u32).wrapping_mul(STEP).cast_signed().unsigned_abs();
    let offset = (u64::from(way) * u64::from(period_ns.saturating_sub(1))) >> 31;
    number.wrapping_mul(period_ns.into()).saturating_add(offset)
}

/// How many ticks there are up to and including `time`, which is also the number of the next.
#[inline(always)]
pub fn ticks_until(time: u64, period_ns: u32) -> u64 {
    let number = time.checked_div(period_ns.into()).unwrap_or(0);
    number.wrapping_add((time >= time_of_tick(number, period_ns)).into())
}

/// How many ticks there are after `from`, up to and including `to`.
#[inline(always)]
pub fn ticks_between(from: u64, to: u64, period_ns: u32) -> u64 {
    ticks_until(to, period_ns).saturating_sub(ticks_until(from, period_ns))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_wait_in_each_second_gets_its_share_wherever_it_falls() {
        const SECOND: u64 = 1_000_000_000;
        for hertz in [19, 99] {
            let period = SECOND / hertz;
            for place in (0..SECOND).step_by(7_000_001) {
                let in_second = |second| {
                    let start = second * SECOND + place;
                    ticks_between(start, start + period / 4, period as u32)
                };
                let ticks: u64 = (5000..5400).map(in_second).sum();
                assert!((90..=110).contains(&ticks), "{ticks} at {place} ns and {hertz} Hz");
            }
            assert_eq!(ticks_between(0, 1000 * period, period as u32), 999);
        }
    }
}
