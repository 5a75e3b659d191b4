//! How much a compiled method has on the stack at one instruction, as its code proves.
//!
//! A collector's barrier, a type check or a spill may push below the frame. The size is known again
//! at the next safepoint or return, so this follows the code there and adds up what it pops.

mod aarch64;
mod x86_64;

use profiler_common::Arch;

/// The bytes from the stack pointer to the end of the return address, before `start` has run.
///
/// `code` lacks the handlers at its end. None if no path from `start` proves a size.
pub fn at(code: &[u8], start: u32, recorded: u32, has_scope: impl Fn(u32) -> bool) -> Option<u32> {
    match Arch::HOST {
        Arch::X86_64 => x86_64::at(code, start, recorded, has_scope),
        Arch::Aarch64 => aarch64::at(code, start, recorded, has_scope),
    }
}

/// A poll for a safepoint reads a page that the JVM can protect.
pub fn starts_with_poll(arch: Arch, code: &[u8]) -> bool {
    match arch {
        Arch::X86_64 => x86_64::starts_with_poll(code),
        Arch::Aarch64 => aarch64::starts_with_poll(code),
    }
}
