//! Copies the user registers and the top of the user stack.

use core::hint::black_box;

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::{
    bpf_get_current_task_btf, bpf_probe_read_kernel, bpf_task_pt_regs,
};
use aya_ebpf::programs::PerfEventContext;
use profiler_common::{Arch, Registers, SampleRecord};

use crate::helpers::UserMemory;
use crate::maps::{arch, settings};

/// Fills in `flags`, `registers`, `stack_top` and `leaf_code`.
#[inline(always)]
pub fn capture(context: &PerfEventContext, sample: &mut SampleRecord) {
    copy_interrupted(context, &mut sample.registers);
    sample.flags = if sample.registers.in_user_mode(arch()) {
        SampleRecord::HAS_REGISTERS
    } else if settings().has_task_registers != 0 && copy(saved_on_entry(), &mut sample.registers) {
        SampleRecord::IN_KERNEL | SampleRecord::HAS_REGISTERS
    } else {
        SampleRecord::IN_KERNEL
    };
    sample.copy_user_memory(arch(), &UserMemory);
}

#[inline(always)]
pub fn interrupted_stack_pointer(context: &PerfEventContext) -> u64 {
    word::<
        { Registers::stack_pointer_index(Arch::X86_64) },
        { Registers::stack_pointer_index(Arch::Aarch64) },
    >(context)
}

/// A word of the context, by its place on each architecture.
#[inline(always)]
fn word<const X86_64: usize, const AARCH64: usize>(context: &PerfEventContext) -> u64 {
    // SAFETY: each place is within the context of its architecture.
    let word = |index| unsafe { context.as_ptr().cast::<u64>().add(index).read_volatile() };
    // Each load must keep its constant offset, so the two cannot become one.
    match arch() {
        Arch::X86_64 => black_box(word(X86_64)),
        Arch::Aarch64 => word(AARCH64),
    }
}

#[inline(always)]
fn copy_interrupted(context: &PerfEventContext, registers: &mut Registers) {
    let words = context.as_ptr().cast::<u64>();
    // The verifier only allows loads from the context at constant offsets, so no loop.
    macro_rules! copy {
        ($($index:literal)*) => {$(
            // SAFETY: the context starts with this architecture's registers.
            registers.0[$index] = unsafe { words.add($index).read_volatile() };
        )*};
    }
    copy!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);
    if arch() == Arch::Aarch64 {
        copy!(21 22 23 24 25 26 27 28 29 30 31 32 33);
    }
}

/// Where the running thread's user registers were saved when it entered the kernel.
#[inline(always)]
pub fn saved_on_entry() -> u64 {
    // SAFETY: the helper is given the task that the kernel itself names.
    unsafe { bpf_task_pt_regs(bpf_get_current_task_btf()) as u64 }
}

/// Copies the `pt_regs` at `saved`.
#[inline(always)]
pub fn copy(saved: u64, registers: &mut Registers) -> bool {
    let size = (arch().register_count() * size_of::<u64>()) as u32;
    // SAFETY: `Registers` has room for either architecture.
    unsafe { bpf_probe_read_kernel(registers.0.as_mut_ptr().cast(), size, saved as *const _) == 0 }
}
