//! The kernel side of fp-profile: one record for each timer tick that hits a target.

#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "helpers take raw pointers; the verifier checks each use")]
#![expect(missing_docs, reason = "aya's program macros drop doc comments")]

mod filter;
mod maps;
mod pid;
mod registers;
mod stacks;

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::bpf_ktime_get_ns;
use aya_ebpf::helpers::generated::{bpf_get_current_cgroup_id, bpf_get_current_comm};
use aya_ebpf::macros::{perf_event, raw_tracepoint};
use aya_ebpf::programs::{PerfEventContext, RawTracePointContext};
use aya_log_ebpf::info;
use profiler_common::{Counter, EPOCH_OFF, Sample};

use crate::maps::{ANNOUNCED, Record, SAMPLES, SCRATCH, count, epoch, settings};

/// Runs on every tick of a CPU's clock event. Returning zero stops perf from writing its own sample.
#[perf_event]
pub fn sample(context: PerfEventContext) -> u32 {
    take_sample(&context);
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

#[inline(always)]
fn take_sample(context: &PerfEventContext) -> Option<()> {
    let epoch = epoch();
    if epoch == EPOCH_OFF {
        return None;
    }
    let pid = filter::current_target()?;
    // SAFETY: the slot is this CPU's own, and the kernel never nests perf event programs.
    let record = unsafe { &mut *SCRATCH.get_ptr_mut(0)? };
    let sample = &mut record.sample;
    sample.pid = pid;
    sample.epoch = epoch;
    // SAFETY: the buffer is as long as stated.
    unsafe {
        sample.time_ns = bpf_ktime_get_ns();
        sample.cgroup_id = bpf_get_current_cgroup_id();
        bpf_get_current_comm(sample.comm.as_mut_ptr().cast(), sample.comm.len() as u32);
    }
    registers::capture(context, sample);
    let inline_bytes = stacks::capture(context, record);
    submit(record, size_of::<Sample>() + inline_bytes);
    announce_once(context, pid)
}

#[inline(always)]
fn submit(record: &Record, length: usize) {
    // SAFETY: `Record` has no padding, and the length stays within it.
    let bytes = unsafe {
        core::slice::from_raw_parts(
            core::ptr::from_ref(record).cast::<u8>(),
            length.min(size_of::<Record>()),
        )
    };
    // A wake-up costs more than a sample, so the agent polls unless the buffer is filling.
    let waiting = SAMPLES.query(BPF_RB_AVAIL_DATA.into());
    let filling = waiting >= settings().wakeup_bytes.into();
    let wakeup = if filling { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    if SAMPLES.output::<[u8]>(bytes, wakeup.into()).is_err() {
        count(Counter::RingFull);
    }
}

#[inline(always)]
fn announce_once(context: &PerfEventContext, pid: u32) -> Option<()> {
    // SAFETY: the slot is this CPU's own.
    let announced = unsafe { &mut *ANNOUNCED.get_ptr_mut(0)? };
    if *announced == 0 {
        *announced = 1;
        info!(context, "first sample on this CPU, from pid {}", pid);
    }
    Some(())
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
