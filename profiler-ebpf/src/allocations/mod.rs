//! The uprobes of `--memory`, on the functions that allocate and free.
//!
//! A call is sampled on entry, where its stack is untouched, and its block is noted on return.

mod blocks;
mod counts;
mod trigger;

use core::hint::black_box;

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::helpers::generated::{bpf_get_attach_cookie, bpf_get_prandom_u32, bpf_ktime_get_ns};
use aya_ebpf::macros::{map, uprobe, uretprobe};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::{ProbeContext, RetProbeContext};
use profiler_common::allocation::{Allocation, BYTES_PER_SAMPLE, Block, BlockKey, Call, Remapping};
use profiler_common::{Arch, EPOCH_OFF, Memory, Registers};

use crate::helpers::UserMemory;
use crate::maps::{arch, epoch};
use crate::pid;

const MAP_ANONYMOUS: u64 = 0x20;
/// An allocator's own calls, as of `malloc` by `realloc`, are no further down the stack.
const ALLOCATOR_STACK_BYTES: u64 = 64 << 10;

/// Each thread's latest call.
#[map]
static CALLS: LruHashMap<u64, OpenCall> = LruHashMap::with_max_entries(16_384, 0);

#[derive(Clone, Copy)]
#[repr(C)]
struct OpenCall {
    /// Zero once the call has returned.
    stack_pointer: u64,
    call: u64,
    arguments: [u64; 3],
    /// Has no bytes unless the call is sampled. Its id starts with the time of the entry in any case.
    block: Block,
    /// What `realloc` has taken out of the table.
    old_block: Block,
}

const NO_BLOCK: Block = Block { id: [0; 2], bytes: 0 };

/// A register of the probed thread, by its place on x86-64 and on arm64.
macro_rules! register {
    ($context:expr, $x86_64:expr, $aarch64:expr) => {{
        let words = $context.as_ptr().cast::<u64>();
        // SAFETY: the context is this architecture's registers. Each load must keep its constant offset.
        unsafe {
            match arch() {
                Arch::X86_64 => black_box(words.add($x86_64).read_volatile()),
                Arch::Aarch64 => words.add($aarch64).read_volatile(),
            }
        }
    }};
}

const STACK_POINTERS: [usize; 2] =
    [Registers::stack_pointer_index(Arch::X86_64), Registers::stack_pointer_index(Arch::Aarch64)];

#[uprobe]
pub fn allocating(context: ProbeContext) -> u32 {
    enter(&context);
    0
}

#[uretprobe]
pub fn allocated(context: RetProbeContext) -> u32 {
    leave(&context);
    0
}

#[uprobe]
pub fn freeing(context: ProbeContext) -> u32 {
    free(&context);
    0
}

#[inline(always)]
fn enter(context: &ProbeContext) -> Option<()> {
    let pid = count_trap()?;
    let stack_pointer = register!(context, STACK_POINTERS[0], STACK_POINTERS[1]);
    let open = open_call()?;
    (open.stack_pointer.wrapping_sub(stack_pointer) >= ALLOCATOR_STACK_BYTES).then_some(())?;
    let arguments @ [first, second, third] =
        [register!(context, 14, 0), register!(context, 13, 1), register!(context, 12, 2)];
    let call = call_of(context);
    let is = |wanted: Call| call == wanted as u64;
    let size = match () {
        () if is(Call::Malloc) => first,
        () if is(Call::Calloc) => first.wrapping_mul(second),
        () if is(Call::PosixMemalign) => third,
        // Addresses that are only reserved are no memory, and nor is a file.
        () if is(Call::Mmap)
            && (third as u32 == 0 || register!(context, 11, 3) & MAP_ANONYMOUS == 0) =>
        {
            0
        }
        () if is(Call::Mremap) => 0,
        () => second,
    };
    // SAFETY: the helpers take no arguments.
    let (random, now) = unsafe { (u64::from(bpf_get_prandom_u32()), bpf_ktime_get_ns()) };
    let bytes = if random % BYTES_PER_SAMPLE < size { size.max(BYTES_PER_SAMPLE) } else { 0 };
    (open.stack_pointer, open.call, open.arguments) = (stack_pointer, call, arguments);
    open.block = Block { id: [now, pid::current_thread().into()], bytes };
    open.old_block = NO_BLOCK;
    // Once `realloc` has freed the old block, another thread may be given its address.
    if is(Call::Realloc)
        && let Some(old) = blocks::take(&BlockKey { pid, address: first })
    {
        open.old_block = old;
    }
    (bytes != 0).then_some(())?;
    let allocation = Allocation { bytes, is_mapping: is(Call::Mmap).into() };
    trigger::sample(context, pid as u32, open.block.id, allocation)
}

#[inline(always)]
fn leave(context: &RetProbeContext) -> Option<()> {
    let pid = count_trap();
    let popped = if arch() == Arch::X86_64 { 8 } else { 0 };
    let stack_pointer = register!(context, STACK_POINTERS[0], STACK_POINTERS[1]);
    let open = open_call().filter(|it| it.stack_pointer.wrapping_add(popped) == stack_pointer)?;
    open.stack_pointer = 0;
    let (pid, result) = (pid?, register!(context, 10, 0));
    let is = |wanted: Call| open.call == wanted as u64;
    let [first, second, third] = open.arguments;
    let is_mapping = is(Call::Mmap) || is(Call::Mremap);
    let address = match () {
        () if is(Call::PosixMemalign) && result as u32 == 0 => UserMemory.read(first)?,
        () if is(Call::PosixMemalign) || result == u64::MAX => 0,
        () => result,
    };
    if address == 0 {
        // To a size of zero, `realloc` frees.
        if open.old_block.bytes != 0 && second != 0 {
            blocks::put(&BlockKey { pid, address: first }, &open.old_block);
        }
        return (open.block.bytes != 0).then(|| blocks::mark(BlockKey::FAILED, &open.block));
    }
    if is_mapping {
        let id = if open.block.bytes == 0 { [0; 2] } else { open.block.id };
        let (old, new) = match is(Call::Mmap) {
            true => ([address, second], [address, if open.block.bytes == 0 { 0 } else { second }]),
            false => ([first, second], [address, third]),
        };
        blocks::remap(&Remapping { pid, old, new, id });
        return Some(());
    }
    if let Some(earlier) = blocks::take(&BlockKey { pid, address }) {
        blocks::mark(BlockKey::FREED_UNSEEN, &earlier);
    }
    if open.block.bytes != 0 {
        blocks::put(&BlockKey { pid, address }, &open.block);
    } else {
        counts::time_call(open.block.id[0]);
    }
    Some(())
}

#[inline(always)]
fn free(context: &ProbeContext) -> Option<()> {
    let (pid, address) = (count_trap()?, register!(context, 14, 0));
    if call_of(context) == Call::Munmap as u64 {
        let old = [address, register!(context, 13, 1)];
        blocks::remap(&Remapping { pid, old, new: [0; 2], id: [0; 2] });
    } else {
        blocks::take(&BlockKey { pid, address });
    }
    Some(())
}

/// Returns the pid. None before and after the recording, so that the table keeps its last moment.
#[inline(always)]
fn count_trap() -> Option<u64> {
    (epoch() != EPOCH_OFF).then_some(())?;
    counts::of_this_cpu()?.traps += 1;
    pid::current().map(u64::from)
}

#[inline(always)]
fn call_of(context: &ProbeContext) -> u64 {
    // SAFETY: the helper is given the program's own context.
    unsafe { bpf_get_attach_cookie(context.as_ptr()) }
}

#[inline(always)]
fn open_call() -> Option<&'static mut OpenCall> {
    const RETURNED: OpenCall = OpenCall {
        stack_pointer: 0,
        call: 0,
        arguments: [0; 3],
        block: NO_BLOCK,
        old_block: NO_BLOCK,
    };
    let thread = bpf_get_current_pid_tgid();
    let insert = || CALLS.insert(thread, RETURNED, 0).ok().and_then(|()| CALLS.get_ptr_mut(thread));
    // SAFETY: only its own thread uses an entry, and the map is preallocated.
    Some(unsafe { &mut *CALLS.get_ptr_mut(thread).or_else(insert)? })
}
