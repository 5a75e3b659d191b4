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

    /// Follows a linked structure: calls `step` until that gives None, at most `times` times. The kernel
    /// has a loop of its own, whose rounds the verifier need not follow.
    #[inline(always)]
    fn repeat(&self, times: u32, mut step: impl FnMut() -> Option<()>) {
        let _: Option<()> = (0..times).try_for_each(|_| step());
    }
}

/// Memory from address zero on, as tests lay it out.
impl Memory for [u8] {
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        buffer.copy_from_slice(self.get(usize::try_from(address).ok()?..)?.get(..buffer.len())?);
        Some(())
    }
}
