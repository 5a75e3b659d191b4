//! How a walker reads the sampled process.

use bytemuck::Pod;

/// The memory of the sampled process. Any of it may be missing, and all of it is untrusted.
pub trait Memory {
    /// Fills the whole buffer, or fails.
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()>;

    /// The value at `address`.
    #[inline(always)]
    fn read<T: Pod>(&self, address: u64) -> Option<T> {
        let mut value = T::zeroed();
        self.read_into(address, bytemuck::bytes_of_mut(&mut value))?;
        Some(value)
    }

    /// A member of the struct at `address`.
    #[inline(always)]
    fn field<T: Pod>(&self, address: u64, offset: u16) -> Option<T> {
        self.read(address.wrapping_add(offset.into()))
    }

    /// Follows a linked structure: calls `step` until that gives None, at most `times` times, and
    /// returns the number of calls. The kernel has a loop of its own, whose rounds the verifier need
    /// not follow as long as `step` keeps no state on the stack.
    fn repeat(times: u32, mut step: impl FnMut() -> Option<()>) -> u64 {
        (1..=times).find(|_| step().is_none()).unwrap_or(times).into()
    }
}

impl<M: Memory + ?Sized> Memory for &M {
    #[inline(always)]
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        M::read_into(self, address, buffer)
    }

    #[inline(always)]
    fn repeat(times: u32, step: impl FnMut() -> Option<()>) -> u64 {
        M::repeat(times, step)
    }
}

/// Memory from address zero on, as tests lay it out.
impl Memory for [u8] {
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        buffer.copy_from_slice(self.get(usize::try_from(address).ok()?..)?.get(..buffer.len())?);
        Some(())
    }
}
