//! Finds what a blocked thread waits on.
//!
//! Another thread can close a descriptor and reuse its number while a call still waits on the old
//! file. A call keeps its file until it returns, so a file only counts if the thread's kernel stack has it.

use core::hint::black_box;

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use profiler_common::Registers;
use profiler_common::wait::Wait;
use profiler_common::wait_detail::{CallKind, ObjectKind, WaitDetail};

use super::{path, socket, task};
use crate::helpers::field;
use crate::maps::{arch, settings};

const INTERRUPTIBLE: u64 = 0x1;
const UNINTERRUPTIBLE: u64 = 0x2;
const S_IFMT: u16 = 0o170_000;
const S_IFSOCK: u16 = 0o140_000;
const S_IFIFO: u16 = 0o010_000;
/// How far down a stack is searched: its random offset of up to 1 KiB, and the frames of `select`.
const SEARCHED_WORDS: u64 = 384;
/// `struct fd` has flags in the low bits of its pointer.
const FD_FLAGS: u64 = 3;
/// `list_head.prev`
const PREVIOUS: u32 = 8;

/// A record for each [`Reader`].
#[map]
static DETAILS: PerCpuArray<WaitDetail> = PerCpuArray::with_max_entries(2, 0);

/// A wake-up can interrupt the task iterator. Interrupts are off during a wake-up.
pub enum Reader {
    Waking,
    Iterator,
}

/// A thread, and where it has saved its user registers: at the top of its kernel stack.
#[derive(Clone, Copy)]
pub struct Caller {
    pub task: u64,
    pub registers: u64,
}

impl Caller {
    /// None if the thread has entered the kernel by an interrupt or a fault.
    #[inline(always)]
    pub fn call_kind(self) -> Option<u32> {
        let call: i32 = field(self.registers, 8 * Registers::system_call_index(arch()) as u32)?;
        Some(settings().call_kinds.get(call.try_into().ok()?))
    }

    /// The file that the call's first argument stands for now.
    #[inline(always)]
    pub fn file_of_argument(self) -> Option<u64> {
        task::file(self.task, self.argument()? as u32)
    }

    #[inline(always)]
    fn argument(self) -> Option<u64> {
        field(self.registers, 8 * Registers::first_argument_index(arch()) as u32)
    }

    /// The address of the outermost word of the thread's live frames for which `is_wanted`.
    #[inline(always)]
    fn search_stack(self, is_wanted: impl Fn(u64, u64) -> bool) -> Option<u64> {
        let innermost: u64 = field(self.task, settings().detail_offsets.stack_pointer)?;
        for depth in 1..=SEARCHED_WORDS {
            let address =
                Some(self.registers.wrapping_sub(8 * depth)).filter(|&it| it >= innermost)?;
            if is_wanted(address, field(address, 0)?) {
                return Some(address);
            }
        }
        None
    }

    /// Older kernels keep a socket call's `struct socket` in place of its file.
    #[inline(always)]
    fn held_file(self) -> Option<u64> {
        let file = self.file_of_argument()?;
        let socket = socket_of(file).unwrap_or(file);
        self.search_stack(|_, word| word & !FD_FLAGS == file || word == socket).map(|_| file)
    }

    /// The file of a `poll` or `select` that waits on just one. The call's `poll_wqueues` is on the
    /// stack, and its first entry points back to it. Only a live entry is linked into a queue.
    #[inline(always)]
    fn polled_file(self) -> Option<u64> {
        let offsets = &settings().detail_offsets;
        let owner = u64::from(offsets.poll_owner);
        let is_linked =
            |link: u64| field(link, 0).and_then(|next| field(next, PREVIOUS)) == Some(link);
        let found = self.search_stack(|address, word| {
            word.wrapping_add(owner) == address
                && is_linked(word.wrapping_add(offsets.poll_link.into()))
        })?;
        let queues = found.wrapping_sub(owner);
        let is_only = field::<u64>(queues, offsets.polling_task)? == self.task
            && field::<u32>(queues, offsets.poll_count)? == 1;
        field(queues, offsets.polled_file).filter(|_| is_only)
    }

    /// The file that has last become ready in the thread's epoll set.
    #[inline(always)]
    fn ready_file(self) -> Option<u64> {
        let offsets = &settings().detail_offsets;
        let set: u64 = field(self.file_of_argument()?, offsets.private_data)?;
        let list = set.wrapping_add(offsets.ready_list.into());
        let last = field::<u64>(list, PREVIOUS).filter(|&last| last != list)?;
        field(last.wrapping_sub(offsets.ready_link.into()), offsets.ready_file)
    }
}

/// Starts the record of a wait, with neither an object nor a waker.
#[inline(always)]
pub fn begin(reader: Reader, tid: u32, wait: &Wait) -> Option<&'static mut WaitDetail> {
    // SAFETY: the slot is this CPU's own, and the reader's alone.
    let detail = unsafe { &mut *DETAILS.get_ptr_mut(reader as u32)? };
    (detail.since, detail.tid, detail.waker_tid) = (wait.since, tid, 0);
    (detail.kind, detail.name_bytes) = (ObjectKind::Unknown as u32, 0);
    Some(detail)
}

/// Adds what the thread waits on, if that can be proved.
#[inline(always)]
pub fn describe(detail: &mut WaitDetail, waiter: Caller, wait: &Wait) -> Option<()> {
    let kind =
        waiter.call_kind().filter(|_| wait.state & (INTERRUPTIBLE | UNINTERRUPTIBLE) != 0)?;
    // An uninterruptible wait is for the disk or a lock in the kernel, and never for a peer.
    let may_be_for_peer = wait.state & INTERRUPTIBLE != 0;
    if kind == CallKind::Futex as u32 && may_be_for_peer {
        (detail.kind, detail.number) = (ObjectKind::Futex as u32, waiter.argument()?);
        return Some(());
    }
    if kind == CallKind::Epoll as u32 {
        socket::read_ip(&mut detail.socket, socket::sock_of(socket_of(waiter.ready_file()?)?)?)?;
        detail.kind = ObjectKind::ReadyIpSocket as u32;
        return Some(());
    }
    let file = black_box(match kind {
        _ if kind == CallKind::Descriptor as u32 => waiter.held_file()?,
        _ if kind == CallKind::Poll as u32 => waiter.polled_file()?,
        _ => return None,
    });
    let inode = field(file, settings().task_offsets.inode)?;
    detail.number = field(inode, settings().detail_offsets.inode_number)?;
    match field::<u16>(inode, settings().task_offsets.mode)? & S_IFMT {
        S_IFSOCK | S_IFIFO if !may_be_for_peer => None,
        S_IFSOCK => socket::describe(detail, socket::sock_of(socket_of(file)?)?),
        format => {
            detail.kind =
                if format == S_IFIFO { ObjectKind::Pipe } else { ObjectKind::File } as u32;
            path::write(detail, file)
        }
    }
}

/// A file's `struct socket`. None for any other file.
#[inline(always)]
pub fn socket_of(file: u64) -> Option<u64> {
    let is_socket = task::mode(file)? & S_IFMT == S_IFSOCK;
    field(file, settings().detail_offsets.private_data).filter(|&socket| is_socket && socket != 0)
}
