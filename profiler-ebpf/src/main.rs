//! The kernel side of fp-profile: one record for each timer tick that hits a target, and with
//! `--wall` one for each wait that covers a tick.

#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "helpers take raw pointers; the verifier checks each use")]
#![expect(missing_docs, reason = "aya's program macros drop doc comments")]

mod announce;
mod budget;
mod explain;
mod filter;
mod helpers;
mod maps;
mod pid;
mod places;
mod python;
mod record;
mod registers;
mod repair;
mod runtime;
mod stacks;
mod symbols;
mod waits;

use aya_ebpf::bindings::BPF_F_USER_STACK;
use aya_ebpf::helpers::bpf_ktime_get_ns;
use aya_ebpf::helpers::generated::{bpf_get_current_cgroup_id, bpf_get_current_comm};
use aya_ebpf::macros::{perf_event, raw_tracepoint};
use aya_ebpf::programs::{PerfEventContext, RawTracePointContext};
use profiler_common::wait::WalkAt;
use profiler_common::{Counter, EPOCH_OFF, SampleRecord};

use crate::maps::{count, epoch, settings};
use crate::record::{Record, TICK_SLOT, Trouble, WAIT_SLOT};

/// Whether a program leaves Node and the JVM to their own.
const HAND_OVER: bool = true;

// One of these three runs on every tick of a CPU's clock event. A kernel refuses a program that so
// much as names a feature that it lacks, so a setting could not tell them apart.

/// From Linux 5.10.
#[perf_event]
pub fn sample(context: PerfEventContext) -> u32 {
    take_sample(&context, HAND_OVER, |record| stacks::capture_user(&context, record), |_| {})
}

/// From Linux 5.17.
#[perf_event]
pub fn sample_python(context: PerfEventContext) -> u32 {
    take_sample(&context, HAND_OVER, |record| stacks::capture_user(&context, record), add_python)
}

/// From Linux 6.1.
#[perf_event]
pub fn sample_repair(context: PerfEventContext) -> u32 {
    take_sample(
        &context,
        HAND_OVER,
        |record| repair::capture(record).unwrap_or_default(),
        add_python,
    )
}

// These two are never attached: those three hand them their samples. From Linux 6.1.

#[perf_event]
pub fn sample_node(context: PerfEventContext) -> u32 {
    take_sample(&context, !HAND_OVER, walk_runtime::<false>, add_python)
}

#[perf_event]
pub fn sample_jvm(context: PerfEventContext) -> u32 {
    take_sample(&context, !HAND_OVER, walk_runtime::<true>, add_python)
}

// Under `-v`, the programs that walk a stack end with a tail call of one of these two.

#[perf_event]
pub fn explain_tick(context: PerfEventContext) -> u32 {
    explain::next_trouble(&context, &explain::TICK_EXPLAINER, TICK_SLOT);
    0
}

#[raw_tracepoint]
pub fn explain_wait(context: RawTracePointContext) -> u32 {
    explain::next_trouble(&context, &explain::WAIT_EXPLAINER, WAIT_SLOT);
    0
}

/// The least that a profiler can do, which the benchmark holds the others against.
#[perf_event]
pub fn floor(context: PerfEventContext) -> u32 {
    if epoch() != EPOCH_OFF && filter::current_target().is_some() {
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

// With `--wall`, one of these three walks the stacks of waits, on the tracepoint that `WalkAt` says.

#[raw_tracepoint]
pub fn wait(context: RawTracePointContext) -> u32 {
    hand_over_wait(&context);
    waits::stack::walk(&context, |record| follow_frame_pointers(&context, record), |_| {});
    0
}

#[raw_tracepoint]
pub fn wait_python(context: RawTracePointContext) -> u32 {
    hand_over_wait(&context);
    waits::stack::walk(&context, |record| follow_frame_pointers(&context, record), add_python);
    0
}

#[raw_tracepoint]
pub fn wait_repair(context: RawTracePointContext) -> u32 {
    hand_over_wait(&context);
    waits::stack::walk(&context, |record| repair::capture(record).unwrap_or_default(), add_python);
    0
}

#[raw_tracepoint]
pub fn wait_node(context: RawTracePointContext) -> u32 {
    #[expect(clippy::redundant_closure, reason = "inlines it, as for the JVM")]
    waits::stack::walk(&context, |record| walk_runtime::<false>(record), add_python);
    0
}

#[raw_tracepoint]
pub fn wait_jvm(context: RawTracePointContext) -> u32 {
    #[expect(
        clippy::redundant_closure,
        reason = "inlines it: a third frame exceeds the 512 bytes"
    )]
    waits::stack::walk(&context, |record| walk_runtime::<true>(record), add_python);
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

#[inline(always)]
fn take_sample(
    context: &PerfEventContext,
    hands_over: bool,
    walk_user_stack: impl FnOnce(&mut Record),
    walk_interpreter: impl FnOnce(&mut Record),
) -> u32 {
    if let Some(record) = begin_record(context, hands_over) {
        if budget::admit(&mut record.sample).is_some() {
            walk_user_stack(record);
            stacks::capture_kernel(context, record);
            walk_interpreter(record);
            budget::charge(record);
            if record.submit().is_none() {
                count(Counter::RingFull, 1);
            }
        } else {
            record.mark(Trouble::OverBudget);
        }
        explain::hand_over(context, &explain::TICK_EXPLAINER, TICK_SLOT);
    }
    // Stops perf from writing its own sample.
    0
}

#[inline(always)]
fn begin_record(context: &PerfEventContext, hands_over: bool) -> Option<&'static mut Record> {
    let epoch = epoch();
    if epoch == EPOCH_OFF {
        return None;
    }
    let pid = match filter::current_target() {
        Some(pid) => pid,
        None if filter::is_interrupt_work_on_idle_cpu(context) => 0,
        None => return None,
    };
    if hands_over {
        runtime::hand_over(context, &runtime::TICK_PROGRAMS, pid);
    }
    let record = Record::begin(TICK_SLOT)?;
    let sample = &mut record.sample;
    sample.pid = pid;
    sample.tid = pid::current_thread();
    sample.epoch = epoch;
    // SAFETY: the buffer is as long as stated.
    unsafe {
        sample.time_ns = bpf_ktime_get_ns();
        sample.cgroup_id = bpf_get_current_cgroup_id();
        bpf_get_current_comm(sample.comm.as_mut_ptr().cast(), sample.comm.len() as u32);
    }
    registers::capture(context, sample);
    Some(record)
}

#[inline(always)]
fn hand_over_wait(context: &RawTracePointContext) {
    if waits::tracking::has_wait_to_walk()
        && let Some(pid) = pid::current()
    {
        runtime::hand_over(context, &runtime::WAIT_PROGRAMS, pid);
    }
}

#[inline(always)]
fn follow_frame_pointers(context: &RawTracePointContext, record: &mut Record) {
    record.sample.user = stacks::walk_inline(context, record, BPF_F_USER_STACK.into());
}

#[inline(always)]
fn walk_runtime<const IS_JVM: bool>(record: &mut Record) {
    runtime::capture::<IS_JVM>(record);
}

#[inline(always)]
fn add_python(record: &mut Record) {
    if settings().python != 0
        && record.sample.flags & SampleRecord::HAS_REGISTERS != 0
        && let Some(process) = python::interpreter_of(record.sample.pid)
    {
        let state = python::capture(process, record);
        if settings().waits != WalkAt::Never as u32 {
            waits::gil::mark(process, state.unwrap_or(0), &mut record.sample);
        }
    }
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
