//! Safe wrappers of the helpers that read memory, describe the running thread and loop.

use core::ffi::c_void;

use aya_ebpf::helpers::bpf_probe_read_kernel;
use aya_ebpf::helpers::generated::{
    bpf_get_current_cgroup_id, bpf_get_current_comm, bpf_loop, bpf_probe_read_user,
};
use profiler_common::{Memory, SampleRecord};

/// The memory of the running process. Pages that are not present read as missing.
pub struct UserMemory;

impl Memory for UserMemory {
    #[inline(always)]
    fn repeat(times: u32, mut step: impl FnMut() -> Option<()>) -> u64 {
        let callback = callback_for(&step);
        // SAFETY: the kernel passes the context on to the callback, and is done with both on return.
        unsafe { bpf_loop(times, callback, (&raw mut step).cast(), 0) as u64 }
    }

    #[inline(always)]
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let (destination, size) = (buffer.as_mut_ptr().cast(), buffer.len() as u32);
        // SAFETY: the buffer is as long as stated, and the helper fails on a bad address.
        (unsafe { bpf_probe_read_user(destination, size, address as *const _) } == 0).then_some(())
    }
}

/// Fills in the running thread's cgroup and name.
#[inline(always)]
pub fn add_cgroup_and_name(record: &mut SampleRecord) {
    // SAFETY: the buffer is as long as stated.
    unsafe {
        record.cgroup_id = bpf_get_current_cgroup_id();
        bpf_get_current_comm(record.comm.as_mut_ptr().cast(), record.comm.len() as u32);
    }
}

/// A member of a kernel structure.
#[inline(always)]
pub fn field<T>(structure: u64, offset: u32) -> Option<T> {
    // SAFETY: the helper fails on a bad address, and only integers are read.
    unsafe { bpf_probe_read_kernel(structure.wrapping_add(offset.into()) as *const T) }.ok()
}

/// The value of what the verifier knows to be a pointer, on which it would allow little arithmetic.
#[inline(always)]
pub fn as_number(pointer: u64) -> Option<u64> {
    field(&raw const pointer as u64, 0)
}

/// The function by which `bpf_loop` calls a closure of this type.
#[inline(always)]
fn callback_for<F: FnMut() -> Option<()>>(_: &F) -> *mut c_void {
    extern "C" fn call<F: FnMut() -> Option<()>>(_round: u32, step: &mut F) -> i64 {
        if step().is_some() { 0 } else { 1 }
    }
    call::<F> as *mut c_void
}
