//! What a thread waits on, and who ends its wait.
//!
//! Both are read while the thread is still in its system call: at `sched_waking` if the wait has
//! covered a tick, and by the task iterator if the wait is open.

use core::mem::offset_of;

use bytemuck::{Pod, Zeroable};

use crate::{RecordHeader, RecordKind};

/// No name of a path starts further into [`WaitDetail::name`]. A name is at most as long, with its zero.
pub const NAME_BYTES: usize = 256;

/// A record about one wait. Only the used part of `name` is sent.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct WaitDetail {
    /// The kind and the length of the record.
    pub header: RecordHeader,
    /// [`Wait::since`](crate::wait::Wait::since)
    pub since: u64,
    /// The waiting thread.
    pub tid: u32,
    /// The thread that has ended the wait. Zero unless that is proved.
    pub waker_tid: u32,
    /// The name of the waker's process, padded with zeros.
    pub waker_process: [u8; 16],
    /// An [`ObjectKind`].
    pub kind: u32,
    /// How much of `name` is used.
    pub name_bytes: u32,
    /// A futex's address, or a file's inode.
    pub number: u64,
    /// Only set for an IP socket.
    pub socket: IpSocket,
    /// A Unix socket's `sun_path`, or the names of a path from its last to its first, each ended by a
    /// zero. An empty name stands for the root.
    pub name: [u8; 2 * NAME_BYTES],
}

impl WaitDetail {
    /// Fills in the header, and returns the bytes to send.
    #[inline(always)]
    pub fn finish(&mut self) -> &[u8] {
        let name_bytes = (core::hint::black_box(self.name_bytes) as usize).min(self.name.len());
        let length = offset_of!(Self, name) + name_bytes;
        self.header = RecordHeader::new(RecordKind::WaitDetail, length);
        &bytemuck::bytes_of(self)[..length]
    }

    /// Reads what [`Self::finish`] has given. None if `bytes` cannot be that.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut detail = Self::zeroed();
        bytemuck::bytes_of_mut(&mut detail).get_mut(..bytes.len())?.copy_from_slice(bytes);
        (bytes.len() == offset_of!(Self, name) + detail.name_bytes as usize).then_some(detail)
    }
}

/// What a thread waits on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    /// Nothing is proved.
    Unknown,
    /// A futex word.
    Futex,
    /// A socket of IPv4 or IPv6.
    IpSocket,
    /// An IP socket has become ready in the epoll set that the thread waits on.
    ReadyIpSocket,
    /// A Unix socket.
    UnixSocket,
    /// A pipe, with or without a path.
    Pipe,
    /// Any other file.
    File,
}

impl ObjectKind {
    /// The kind of that number.
    pub fn of(number: u32) -> Self {
        let all = [
            Self::Futex,
            Self::IpSocket,
            Self::ReadyIpSocket,
            Self::UnixSocket,
            Self::Pipe,
            Self::File,
        ];
        all.into_iter().find(|&kind| kind as u32 == number).unwrap_or(Self::Unknown)
    }
}

/// The two ends of a socket. An IPv4 address is mapped into IPv6.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct IpSocket {
    /// The socket's own address, in network order.
    pub address: [u64; 2],
    /// The peer's address, in network order.
    pub peer_address: [u64; 2],
    /// The socket's own port.
    pub port: u16,
    /// Zero unless the socket is connected.
    pub peer_port: u16,
    /// `IPPROTO_*`
    pub protocol: u16,
    /// Non-zero if the socket listens, or was accepted from one that does.
    pub is_server: u16,
}

/// The section of a waker's sample, with the thread that it has woken.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct WokenThread(pub u64);

/// How a system call says what it waits on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// The first argument is a descriptor.
    Descriptor = 1,
    /// `poll`, `select` and their kin.
    Poll,
    /// The first argument is an epoll set.
    Epoll,
    /// The first argument is a futex.
    Futex,
    /// The call sends a signal.
    Signal,
}

/// The [`CallKind`] of each system call, in four bits. The agent knows its architecture's numbers.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct CallKinds([u32; 64]);

impl CallKinds {
    /// Gives a call its kind, unless its number is past the table.
    pub fn set(&mut self, call: u32, kind: CallKind) {
        if let Some(word) = self.0.get_mut(call as usize / 8) {
            *word |= (kind as u32) << (call % 8 * 4);
        }
    }

    /// The number of the call's kind, or zero if it has none.
    #[inline(always)]
    pub fn get(&self, call: u32) -> u32 {
        let word = self.0.get(core::hint::black_box(call as usize / 8));
        word.map_or(0, |word| word >> (call % 8 * 4) & 0xf)
    }
}

/// Where the kernel keeps what a [`WaitDetail`] is read from, in bytes. A member that a kernel's
/// configuration may leave out is then zero.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct DetailOffsets {
    /// `task_struct.stack`
    pub stack: u32,
    /// `task_struct.thread.sp`, or on arm64 `task_struct.thread.cpu_context.sp`
    pub stack_pointer: u32,
    /// `task_struct.flags`
    pub task_flags: u32,
    /// `task_struct.pending.signal`
    pub pending_signals: u32,
    /// `task_struct.softirq_disable_cnt` with PREEMPT_RT, or else arm64's `thread_info.preempt_count`
    pub softirq_count: u32,
    /// `poll_wqueues.polling_task`
    pub polling_task: u32,
    /// `poll_wqueues.inline_index`
    pub poll_count: u32,
    /// `poll_wqueues.inline_entries[0].filp`
    pub polled_file: u32,
    /// `poll_wqueues.inline_entries[0].wait.private`
    pub poll_owner: u32,
    /// `poll_wqueues.inline_entries[0].wait.entry`
    pub poll_link: u32,
    /// `eventpoll.rdllist`
    pub ready_list: u32,
    /// `epitem.rdllink`
    pub ready_link: u32,
    /// `epitem.ffd.file`
    pub ready_file: u32,
    /// `file.private_data`
    pub private_data: u32,
    /// `file.f_path.mnt`
    pub path_mount: u32,
    /// `file.f_path.dentry`
    pub path_entry: u32,
    /// `inode.i_ino`
    pub inode_number: u32,
    /// `dentry.d_parent`
    pub entry_parent: u32,
    /// `dentry.d_name.name`
    pub entry_name: u32,
    /// `mount.mnt`
    pub mount_in_mount: u32,
    /// `mount.mnt.mnt_root`
    pub mount_root: u32,
    /// `mount.mnt_parent`
    pub mount_parent: u32,
    /// `mount.mnt_mountpoint`
    pub mount_point: u32,
    /// `socket.sk`
    pub sock: u32,
    /// `sock_common.skc_family`
    pub family: u32,
    /// `sock_common.skc_rcv_saddr`
    pub address: u32,
    /// `sock_common.skc_daddr`
    pub peer_address: u32,
    /// `sock_common.skc_v6_rcv_saddr`
    pub address_v6: u32,
    /// `sock_common.skc_v6_daddr`
    pub peer_address_v6: u32,
    /// `sock_common.skc_num`
    pub port: u32,
    /// `sock_common.skc_dport`
    pub peer_port: u32,
    /// `sock.sk_protocol`
    pub protocol: u32,
    /// `sock.sk_max_ack_backlog`
    pub backlog: u32,
    /// `unix_sock.addr`
    pub unix_address: u32,
    /// `unix_sock.peer`
    pub unix_peer: u32,
    /// `unix_address.len`
    pub unix_length: u32,
    /// `unix_address.name`
    pub unix_name: u32,
}
