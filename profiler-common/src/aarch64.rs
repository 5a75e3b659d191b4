//! What an arm64 instruction does to the stack and to the flow of control.
//!
//! The walkers read generated code in the kernel, where no disassembler runs. A *record* is the pair
//! of x29 and x30, which are the caller's frame pointer and the return address.

use bytemuck::{Pod, Zeroable};

/// One instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Instruction(pub u32);

/// Where execution goes on. A distance is in bytes, from the instruction itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// With the next instruction.
    Next,
    /// `bl` or `blr`
    Call,
    /// `b`
    Jump(i64),
    /// With the next instruction, or at that distance.
    Branch(i64),
    /// `br`
    ComputedJump,
    /// `ret`
    Return,
    /// Nowhere, as after a trap.
    Stop,
}

impl Instruction {
    /// The size of every instruction.
    pub const BYTES: u64 = 4;
    /// `stp x29, x30, [sp, #-16]!`
    pub const PUSH_RECORD: Self = Self(0xa9bf_7bfd);
    /// `mov x29, sp`
    pub const LINK: Self = Self(0x9100_03fd);
    /// `mov sp, x29`
    pub const UNLINK: Self = Self(0x9100_03bf);
    /// `ldp x29, x30, [sp], #16`
    pub const POP_RECORD: Self = Self(0xa8c1_7bfd);
    /// `ret`
    pub const RETURN: Self = Self(0xd65f_03c0);

    /// Whether the bits of `mask` are those of `pattern`.
    #[inline(always)]
    pub fn is(self, pattern: u32, mask: u32) -> bool {
        self.0 & mask == pattern
    }

    /// The field of that width whose lowest bit is `shift`.
    #[inline(always)]
    pub fn field(self, shift: u32, bits: u32) -> u64 {
        u64::from(self.0 >> shift) % (1 << bits)
    }

    /// As [`Self::field`], with a sign.
    #[inline(always)]
    pub fn signed_field(self, shift: u32, bits: u32) -> i64 {
        (u64::from(self.0) << (64 - shift - bits)).cast_signed() >> (64 - bits)
    }

    /// How far a `bl` leads.
    #[inline(always)]
    pub fn call_distance(self) -> Option<i64> {
        self.is(0x9400_0000, 0xfc00_0000).then(|| 4 * self.signed_field(0, 26))
    }

    /// Where execution goes on.
    #[inline(always)]
    pub fn flow(self) -> Flow {
        match self.0 >> 24 {
            0x14..=0x17 => Flow::Jump(4 * self.signed_field(0, 26)),
            0x94..=0x97 => Flow::Call,
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Flow::Branch(4 * self.signed_field(5, 19)),
            0x36 | 0x37 | 0xb6 | 0xb7 => Flow::Branch(4 * self.signed_field(5, 14)),
            0xd6 | 0xd7 => match self.field(21, 3) {
                0 => Flow::ComputedJump,
                1 => Flow::Call,
                _ => Flow::Return,
            },
            0x00 | 0xd4 => Flow::Stop,
            _ => Flow::Next,
        }
    }

    /// What is added to the stack pointer. None if that depends on a register.
    #[inline(always)]
    pub fn bytes_popped(self) -> Option<i64> {
        let is_vector = self.field(26, 1);
        if self.is(0x9100_03ff, 0xbf80_03ff) {
            // `add sp, sp, #N` or `sub sp, sp, #N`
            let bytes = (self.field(10, 12) << (12 * self.field(22, 1))).cast_signed();
            Some(if self.field(30, 1) == 0 { bytes } else { -bytes })
        } else if self.is(0x2880_03e0, 0x3a80_03e0) {
            // A load or a store of a pair, which writes its address back.
            Some(self.signed_field(15, 7) << (2 + (self.field(30, 2) >> (1 - is_vector))))
        } else if self.is(0x3800_07e0, 0x3b20_07e0) {
            // The same for one register.
            Some(self.signed_field(12, 9))
        } else if self.is(0x0c9f_23e0, 0xbfbf_f3e0) {
            // `ld1` or `st1` of four vectors.
            Some(32 << self.field(30, 1))
        } else {
            (!self.sets_stack_pointer()).then_some(0)
        }
    }

    /// Whether the stack pointer gets a value from another register.
    #[inline(always)]
    fn sets_stack_pointer(self) -> bool {
        let by_sum = self.is(0x1100_001f, 0x3f80_001f) || self.is(0x0b20_001f, 0x3fe0_001f);
        let by_mask = self.is(0x1200_001f, 0x1f80_001f) && self.field(29, 2) != 3;
        // A load or a store of vectors, or a sum with the length of a scalable one.
        let by_vectors = self.is(0x0c80_03e0, 0xbe80_03e0) || self.is(0x0420_501f, 0xffa0_f81f);
        by_sum || by_mask || by_vectors
    }

    /// Whether x29 or x30 stands where an instruction has a register that it writes.
    #[inline(always)]
    pub fn may_change_record(self) -> bool {
        let is_of_record = |shift| self.field(shift, 5).wrapping_sub(29) < 2;
        is_of_record(0) || (self.is(0x2840_0000, 0x3e40_0000) && is_of_record(10))
    }

    /// How far above the stack pointer the record ends that this instruction stores.
    #[inline(always)]
    pub fn stored_record_end(self) -> Option<i64> {
        self.is(0xa900_7bfd, 0xff40_7fff).then(|| 8 * self.signed_field(15, 7) + 16)
    }

    /// How far above the stack pointer the record ends that this instruction loads.
    #[inline(always)]
    pub fn loaded_record_end(self) -> Option<i64> {
        match self.is(0xa8c0_7bfd, 0xffc0_7fff) {
            true => Some(16),
            false => self.is(0xa940_7bfd, 0xffc0_7fff).then(|| 8 * self.signed_field(15, 7) + 16),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_of_the_stack_pointer_is_counted_or_unknown() {
        for (word, popped) in [
            (0xd100_c3ff, Some(-48)),  // sub sp, sp, #48
            (0x9140_07ff, Some(4096)), // add sp, sp, #1, lsl #12
            (0xa9bf_7bfd, Some(-16)),  // stp x29, x30, [sp, #-16]!
            (0x6cc2_27e8, Some(32)),   // ldp d8, d9, [sp], #32
            (0xadbe_07e0, Some(-64)),  // stp q0, q1, [sp, #-64]!
            (0xf81f_0fe0, Some(-16)),  // str x0, [sp, #-16]!
            (0x4cdf_2fe0, Some(64)),   // ld1 {v0.2d-v3.2d}, [sp], #64
            (0xa902_7bfd, Some(0)),    // stp x29, x30, [sp, #32]
            (0xeb28_63ff, Some(0)),    // cmp sp, x8
            (0xf240_001f, Some(0)),    // tst x0, #1
            (0x9100_03fd, Some(0)),    // mov x29, sp
            (0x9100_03bf, None),       // mov sp, x29
            (0xcb28_63ff, None),       // sub sp, sp, x8
            (0x927c_ed1f, None),       // and sp, x8, #-16
            (0x4c88_2fe0, None),       // st1 {v0.2d-v3.2d}, [sp], x8
            (0x043f_57ff, None),       // addvl sp, sp, #-1
        ] {
            assert_eq!(Instruction(word).bytes_popped(), popped, "{word:#x}");
        }
    }

    #[test]
    fn each_branch_has_its_distance() {
        for (word, flow) in [
            (0x17ff_fffe, Flow::Jump(-8)),     // b .-8
            (0x5400_0068, Flow::Branch(12)),   // b.hi .+12
            (0xb5ff_ffe0, Flow::Branch(-4)),   // cbnz x0, .-4
            (0xb647_ff81, Flow::Branch(-16)),  // tbz x1, #40, .-16
            (0x9400_0001, Flow::Call),         // bl .+4
            (0xd63f_0100, Flow::Call),         // blr x8
            (0xd61f_0220, Flow::ComputedJump), // br x17
            (0xd65f_0bff, Flow::Return),       // retaa
            (0xd420_0000, Flow::Stop),         // brk #0
            (0xd503_201f, Flow::Next),         // nop
        ] {
            assert_eq!(Instruction(word).flow(), flow, "{word:#x}");
        }
    }
}
