//! Decodes the instructions of either architecture.

use profiler_common::Arch;

use super::instruction::{Action, Destination, Instruction};
use super::{aarch64, x86_64};
use crate::address::ElfAddress;

/// Decodes `code` from its first byte on.
pub fn decode(
    arch: Arch,
    code: &[u8],
    start: ElfAddress,
) -> Box<dyn Iterator<Item = Instruction> + '_> {
    match arch {
        Arch::X86_64 => Box::new(x86_64::decode(code, start)),
        Arch::Aarch64 => Box::new(aarch64::decode(code, start)),
    }
}

/// The call that `code`, which stops at `end`, finishes with.
pub fn final_call(arch: Arch, code: &[u8], end: ElfAddress) -> Option<Destination> {
    let lengths = match arch {
        Arch::X86_64 => x86_64::CALL_LENGTHS,
        Arch::Aarch64 => &[4],
    };
    lengths.iter().find_map(|&length| {
        let tail = &code[code.len().checked_sub(length as usize)?..];
        match decode(arch, tail, end.back(length)).next()? {
            Instruction { action: Action::Call(to), length: found, .. } if found == length => {
                Some(to)
            }
            _ => None,
        }
    })
}

/// Whether `code` starts with the `rt_sigreturn` call that signal handlers return to.
pub(super) fn is_signal_return(arch: Arch, code: &[u8]) -> bool {
    let number = SystemCalls::of(arch).rt_sigreturn;
    let actions = decode(arch, code, ElfAddress(0)).map(|instruction| instruction.action);
    actions.take(2).eq([Action::Loads(number), Action::SystemCall])
}

/// The numbers of the system calls by which a function is recognized.
pub(super) struct SystemCalls {
    pub rt_sigreturn: u64,
    pub exit: u64,
    pub set_robust_list: u64,
}

impl SystemCalls {
    pub fn of(arch: Arch) -> Self {
        match arch {
            Arch::X86_64 => Self { rt_sigreturn: 15, exit: 60, set_robust_list: 273 },
            Arch::Aarch64 => Self { rt_sigreturn: 139, exit: 93, set_robust_list: 99 },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const END: ElfAddress = ElfAddress(0x1000);

    #[test]
    fn finds_the_call_before_a_return_address() {
        let direct = Some(Destination::Direct(ElfAddress(0x1010)));
        let cases: [(Arch, &[u8], _); 8] = [
            (Arch::X86_64, &[0x90, 0xe8, 0x10, 0, 0, 0], direct),
            (Arch::X86_64, &[0x67, 0xe8, 0x10, 0, 0, 0], direct),
            (Arch::X86_64, &[0x90, 0xff, 0xd0], Some(Destination::Computed)),
            (Arch::X86_64, &[0xff, 0x15, 0x10, 0, 0, 0], Some(Destination::Slot)),
            (Arch::X86_64, &[0xe9, 0x10, 0, 0, 0], None),
            (Arch::Aarch64, &[0x05, 0, 0, 0x94], direct),
            (Arch::Aarch64, &[0x20, 0, 0x3f, 0xd6], Some(Destination::Computed)),
            (Arch::Aarch64, &[0x05, 0, 0, 0x14], None),
        ];
        for (arch, code, expected) in cases {
            assert_eq!(final_call(arch, code, END), expected, "{arch:?} {code:x?}");
        }
    }

    #[test]
    fn knows_a_signal_trampoline_by_its_code() {
        assert!(is_signal_return(Arch::X86_64, &[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05]));
        assert!(!is_signal_return(Arch::X86_64, &[0xb8, 16, 0, 0, 0, 0x0f, 0x05]));
        assert!(is_signal_return(Arch::Aarch64, &[0x68, 0x11, 0x80, 0xd2, 1, 0, 0, 0xd4]));
    }
}
