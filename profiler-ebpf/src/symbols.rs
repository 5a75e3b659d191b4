//! Asks the kernel for the name of one of its addresses.

use aya_ebpf::helpers::generated::bpf_snprintf;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::KernelName;

#[map]
static KERNEL_NAME: Array<KernelName> = Array::with_max_entries(1, 0);

#[inline(always)]
pub fn name(mut address: u64) -> Option<()> {
    let (buffer, size) = (KERNEL_NAME.get_ptr_mut(0)?.cast(), size_of::<KernelName>() as u32);
    // SAFETY: the buffer is as long as stated, and the format takes one word.
    unsafe { bpf_snprintf(buffer, size, c"%ps".as_ptr(), &mut address, 8) };
    Some(())
}
