//! What the walker tells the agent about one of V8's frames.

use bytemuck::{Pod, Zeroable};

use super::{aarch64, x86_64};
use crate::Arch;
use crate::code_object::mix;

/// [`Frame::detail`](crate::runtime::Frame::detail). A frame without a function has its marker there instead.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Detail {
    /// The fingerprint of the frame's own address.
    pub own: Fingerprint,
    /// The fingerprint of the address that a frameless leaf would return to.
    pub on_top: Fingerprint,
}

/// The code around an address. At a call, it reaches back to where its callee is loaded.
pub type Around = [u64; 8];
/// How much of an [`Around`] comes before the address.
pub const BYTES_BEFORE: u64 = 56;

/// Tells whether what the agent reads later is the code that ran.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Fingerprint(u32);

impl Fingerprint {
    /// Stands for code that cannot be read.
    pub(super) const NONE: Self = Self(0);
    const UNOPTIMIZED: u32 = 1;
    /// A hash of the code alone, as baseline code does not tell its function.
    const CODE: u32 = 0xffff_f000;

    /// `function_id` is from [`Layout::function_id`](super::Layout::function_id).
    #[inline(always)]
    pub fn of(arch: Arch, function_id: u64, code: &Around) -> Self {
        let function = mix(0, function_id) as u32 & !(Self::CODE | Self::UNOPTIMIZED);
        let hash = code.iter().fold(0, |hash, &word| mix(hash, word)) as u32 & Self::CODE;
        let [.., before, after] = *code;
        Self(hash | function).unoptimized_if(for_arch!(arch, returns_to_interpreter(before, after)))
    }

    /// Whether the instructions are the same, whatever the function.
    pub fn has_code(self, code: &Around) -> bool {
        (self.0 ^ Self::of(Arch::HOST, 0, code).0) & Self::CODE == 0
    }

    /// Whether the function and the instructions are the same.
    pub fn matches(self, function_id: u64, code: &Around) -> bool {
        (self.0 ^ Self::of(Arch::HOST, function_id, code).0) & !Self::UNOPTIMIZED == 0
    }

    /// Whether a built-in function there works for an interpreted or a baseline frame.
    #[inline(always)]
    pub fn is_unoptimized(self) -> bool {
        self.0 & Self::UNOPTIMIZED != 0
    }

    #[inline(always)]
    pub(super) fn unoptimized_if(self, is_so: bool) -> Self {
        Self(self.0 | u32::from(is_so))
    }
}
