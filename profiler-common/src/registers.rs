//! The instruction sets, and where the kernel saves their registers.

use bytemuck::{Pod, Zeroable};

/// A supported instruction set. One eBPF object serves both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// arm64.
    Aarch64,
}

impl Arch {
    /// The instruction set that this code was compiled for.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// How many words of [`Registers`] this instruction set fills.
    pub const fn register_count(self) -> usize {
        match self {
            Self::X86_64 => 21,
            Self::Aarch64 => 34,
        }
    }
}

/// Saved registers in the kernel's order: `pt_regs` on x86-64, `user_pt_regs` on arm64.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Registers(pub [u64; 34]);

const X86_R13: usize = 2;
const X86_R12: usize = 3;
const X86_BP: usize = 4;
const X86_SI: usize = 13;
const X86_DI: usize = 14;
const X86_ORIG_AX: usize = 15;
const X86_IP: usize = 16;
const X86_CS: usize = 17;
const X86_SP: usize = 19;
const X86_USER32_CS: u64 = 0x23;
/// The place in `pt_regs` of each DWARF register, from rax to rip.
const X86_BY_DWARF_NUMBER: [usize; 17] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];

const ARM_SYSCALL_NUMBER: usize = 8;
const ARM_FP: usize = 29;
const ARM_LR: usize = 30;
const ARM_SP: usize = 31;
const ARM_PC: usize = 32;
const ARM_PSTATE: usize = 33;

impl Registers {
    /// Whether the registers were saved while user code ran.
    pub fn in_user_mode(&self, arch: Arch) -> bool {
        match arch {
            Arch::X86_64 => self.0[X86_CS] & 3 != 0,
            Arch::Aarch64 => self.0[ARM_PSTATE] & 0xf == 0,
        }
    }

    /// Whether the registers belong to 32-bit code.
    pub fn in_32_bit_mode(&self, arch: Arch) -> bool {
        match arch {
            Arch::X86_64 => self.0[X86_CS] & 0xffff == X86_USER32_CS,
            Arch::Aarch64 => self.0[ARM_PSTATE] & 0x10 != 0,
        }
    }

    /// Whether a thread that is in the kernel has entered it by `execve` or `execveat`.
    pub fn entered_exec(&self, arch: Arch) -> bool {
        match arch {
            Arch::X86_64 => matches!(self.0[X86_ORIG_AX], 59 | 322),
            Arch::Aarch64 => matches!(self.0[ARM_SYSCALL_NUMBER], 221 | 281),
        }
    }

    /// The first two arguments of the system call in which a thread is blocked.
    #[inline(always)]
    pub fn arguments(&self, arch: Arch) -> [u64; 2] {
        let first = Self::first_argument_index(arch);
        [self.0[first], self.0[if arch == Arch::X86_64 { X86_SI } else { first + 1 }]]
    }

    /// Where a system call's first argument is kept.
    pub const fn first_argument_index(arch: Arch) -> usize {
        match arch {
            Arch::X86_64 => X86_DI,
            Arch::Aarch64 => 0,
        }
    }

    /// Where the kernel's `pt_regs` has the system call's number, which is -1 outside one.
    pub const fn system_call_index(arch: Arch) -> usize {
        match arch {
            Arch::X86_64 => X86_ORIG_AX,
            Arch::Aarch64 => ARM_PSTATE + 2,
        }
    }

    /// The stack pointer.
    pub fn stack_pointer(&self, arch: Arch) -> u64 {
        self.0[Self::stack_pointer_index(arch)]
    }

    /// The instruction that was about to run.
    pub fn instruction_pointer(&self, arch: Arch) -> u64 {
        match arch {
            Arch::X86_64 => self.0[X86_IP],
            Arch::Aarch64 => self.0[ARM_PC],
        }
    }

    /// x86-64's `%r13`.
    #[inline(always)]
    pub fn r13(&self) -> u64 {
        self.0[X86_R13]
    }

    /// x86-64's `%r12`.
    #[inline(always)]
    pub fn r12(&self) -> u64 {
        self.0[X86_R12]
    }

    /// The arm64 register of that number.
    #[inline(always)]
    pub fn x(&self, number: u64) -> u64 {
        self.0[number as usize % 32]
    }

    /// arm64's x30.
    pub fn link_register(&self) -> u64 {
        self.0[ARM_LR]
    }

    /// Where the stack pointer is kept.
    pub const fn stack_pointer_index(arch: Arch) -> usize {
        match arch {
            Arch::X86_64 => X86_SP,
            Arch::Aarch64 => ARM_SP,
        }
    }

    /// Where the frame pointer is kept.
    pub const fn frame_pointer_index(arch: Arch) -> usize {
        match arch {
            Arch::X86_64 => X86_BP,
            Arch::Aarch64 => ARM_FP,
        }
    }

    /// Where the register that unwind data calls `number` is kept.
    pub fn index_of_dwarf_register(arch: Arch, number: u16) -> Option<usize> {
        let number = usize::from(number);
        match arch {
            Arch::X86_64 => X86_BY_DWARF_NUMBER.get(number).copied(),
            Arch::Aarch64 => (number < ARM_PSTATE).then_some(number),
        }
    }
}
