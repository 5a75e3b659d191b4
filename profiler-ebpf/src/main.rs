//! The kernel side of fp-profile: one record for each timer tick that hits a target, and with
//! `--wall` one for each wait that covers a tick.
//!
//! This file lists the programs. [`stages`] says how a sample passes through them.

#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "helpers take raw pointers; the verifier checks each use")]
#![expect(missing_docs, reason = "aya's program macros drop doc comments")]

#[cfg(feature = "allocations")]
mod allocations;
mod announce;
mod budget;
mod explain;
mod filter;
mod held;
mod helpers;
mod host;
mod maps;
mod pid;
mod places;
mod registers;
mod ring;
mod scratch;
mod stack_copy;
mod stacks;
mod stages;
mod symbols;
mod tables;
mod tick;
mod title;
mod waits;
mod walkers;

use aya_ebpf::macros::{fexit, perf_event, raw_tracepoint};
use aya_ebpf::programs::{FExitContext, PerfEventContext, RawTracePointContext};
use profiler_common::EPOCH_OFF;

/// Runs on every tick of a CPU's clock event. Returning zero stops perf from writing its own sample.
#[perf_event]
pub fn tick(context: PerfEventContext) -> u32 {
    // With `--memory`, the clocks only deliver the records of processes.
    if !cfg!(feature = "allocations") {
        tick::sample(&context);
    }
    0
}

/// With `--wall`, runs on the tracepoint that `WalkAt` says.
#[raw_tracepoint]
pub fn wait(context: RawTracePointContext) -> u32 {
    waits::trigger::sample(&context);
    0
}

/// Makes the programs of each [`Stage`](profiler_common::Stage). They are never attached.
macro_rules! stages {
    ($($tick:ident, $wait:ident, $probe:ident => $run:expr;)*) => {$(
        #[cfg(not(feature = "allocations"))]
        #[perf_event]
        pub fn $tick(context: PerfEventContext) -> u32 {
            $run(&context);
            0
        }

        #[cfg(not(feature = "allocations"))]
        #[raw_tracepoint]
        pub fn $wait(context: RawTracePointContext) -> u32 {
            $run(&context);
            0
        }

        #[cfg(feature = "allocations")]
        #[aya_ebpf::macros::uprobe]
        pub fn $probe(context: aya_ebpf::programs::ProbeContext) -> u32 {
            $run(&context);
            0
        }
    )*};
}

stages! {
    tick_repair, wait_repair, probe_repair => walkers::repair;
    tick_explain, wait_explain, probe_explain => stages::explain;
}

macro_rules! walker_stages {
    ($($(#[$doc:meta])* $name:ident: $state:ty, $tick:ident, $wait:ident, $probe:ident $facts:tt)*) => {
        stages! { $($tick, $wait, $probe => walkers::run::<$state, _>;)* }
    };
}

profiler_common::with_walkers!(walker_stages);

/// The least that a profiler can do, which the benchmark holds `tick` against.
#[perf_event]
pub fn floor(context: PerfEventContext) -> u32 {
    if maps::epoch() != EPOCH_OFF && filter::current_target().is_some() {
        stacks::walk_only(&context);
    }
    0
}

/// Follows the new task if its parent is a target.
#[raw_tracepoint(tracepoint = "sched_process_fork")]
pub fn task_forked(context: RawTracePointContext) -> u32 {
    filter::inherit(context.arg(1));
    0
}

/// Forgets a task before its address can be reused.
#[raw_tracepoint(tracepoint = "sched_process_free")]
pub fn task_freed(context: RawTracePointContext) -> u32 {
    filter::forget(context.arg(0));
    0
}

/// Only attached once side-band records have woken the agent often.
#[fexit(function = "perf_event_mmap")]
pub fn held_mapped(context: FExitContext) -> u32 {
    held::mapped(context.arg(0));
    0
}

#[raw_tracepoint(tracepoint = "sched_process_fork")]
pub fn held_forked(_: RawTracePointContext) -> u32 {
    held::forked();
    0
}

#[raw_tracepoint(tracepoint = "sched_switch")]
pub fn wait_switched(context: RawTracePointContext) -> u32 {
    let (is_preempted, previous) = (context.arg::<u64>(0) != 0, context.arg(1));
    if let Some((pid, wait)) = waits::tracking::switch(is_preempted, previous, context.arg(2)) {
        waits::gil::note_waiter(previous, pid, wait);
    }
    0
}

/// Only attached if wakers are wanted. aya's macro would wrap a body of this size in a function that
/// is not inlined, and a trigger must call none.
#[unsafe(link_section = "raw_tp/sched_waking")]
#[unsafe(no_mangle)]
pub extern "C" fn wait_waking(context: *mut core::ffi::c_void) -> u32 {
    waits::waker::sample(&RawTracePointContext::new(context));
    0
}

/// `sched_waking` cannot replace this tracepoint, as it may come before the thread has left its CPU.
#[raw_tracepoint(tracepoint = "sched_wakeup")]
pub fn wait_woken(context: RawTracePointContext) -> u32 {
    waits::tracking::wake(context.arg(0));
    0
}

#[raw_tracepoint(tracepoint = "sched_process_fork")]
pub fn wait_forked(context: RawTracePointContext) -> u32 {
    waits::tracking::fork(context.arg(1));
    0
}

#[raw_tracepoint(tracepoint = "sched_process_free")]
pub fn wait_freed(context: RawTracePointContext) -> u32 {
    waits::tracking::forget(context.arg(0));
    0
}

/// A task iterator, for which aya has no macro.
#[unsafe(link_section = "iter/task")]
#[unsafe(no_mangle)]
pub extern "C" fn open_waits(context: &waits::open::Context) -> u32 {
    waits::open::list(context);
    0
}

/// Never attached: the agent runs it, with an address for its argument. From Linux 5.13.
#[raw_tracepoint]
pub fn name_address(context: RawTracePointContext) -> u32 {
    symbols::name(context.arg(0));
    0
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program that can get here.
    loop {}
}

/// The stack helpers are only open to programs under a GPL-compatible licence.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
