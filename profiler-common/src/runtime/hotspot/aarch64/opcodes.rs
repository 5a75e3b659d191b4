//! Reads from HotSpot's instructions how much of a frame exists, and where a call leads.

use crate::Memory;
use crate::aarch64::Instruction;
use crate::runtime::hotspot::frames::{CodeWindow, Progress};

/// `cmp sp, x8`, which is the second of the three instructions that check for a safepoint before `ret`.
const CHECK_AT_RETURN: Instruction = Instruction(0xeb28_63ff);
/// `ldr wzr, [x8]`, which is the last of JDK 11's two.
const POLL_AT_RETURN: Instruction = Instruction(0xb940_011f);
/// `ldr x8, .+8; br x8`, which a call goes through if its target is out of reach.
const TRAMPOLINE: u64 = 0xd61f_0100_5800_0048;

/// `past_entry` is how far the instruction is after the method's verified entry.
#[inline(always)]
pub(in crate::runtime::hotspot) fn progress(window: &CodeWindow, past_entry: i64) -> Progress {
    let [_, _, _, last, this, next, second, third]: [Instruction; 8] = bytemuck::cast(*window);
    let stores = |it: Instruction| it.stored_record_end().is_some();
    let polls = |it, after| it == POLL_AT_RETURN && after == Instruction::RETURN;
    if past_entry <= 0 || this == Instruction::PUSH_RECORD || this == Instruction::RETURN {
        Progress::NoFrame
    } else if this == Instruction::POP_RECORD || last == Instruction::PUSH_RECORD {
        Progress::Pushed
    } else if stores(this) || last.is(0xa940_7bfd, 0xffc0_7fff) {
        Progress::Unsaved
    } else if (past_entry <= 16 && (stores(next) || stores(second) || stores(third)))
        || (last == CHECK_AT_RETURN || this == CHECK_AT_RETURN || next == CHECK_AT_RETURN)
        || (polls(this, next) || polls(next, second))
    {
        Progress::NoFrame
    } else {
        Progress::Whole
    }
}

/// Where the call that returns to `address` leads. None unless the code names the place.
#[inline(always)]
pub(in crate::runtime::hotspot) fn call_target(memory: &impl Memory, address: u64) -> Option<u64> {
    let at = address.wrapping_sub(Instruction::BYTES);
    let [first, second, third, call]: [Instruction; 4] = memory.read(address.wrapping_sub(16))?;
    if let Some(distance) = call.call_distance() {
        let target = at.wrapping_add_signed(distance);
        let [code, far_target]: [u64; 2] = memory.read(target)?;
        return Some(if code == TRAMPOLINE { far_target } else { target });
    }
    // `blr x8`
    (call.0 == 0xd63f_0100).then_some(())?;
    if second.is(0x9000_0008, 0x9f00_001f) && third.is(0x9100_0108, 0xffc0_03ff) {
        // `adrp x8, page; add x8, x8, #rest`
        let pages = second.signed_field(5, 19) << 2 | second.field(29, 2).cast_signed();
        let page = (at.wrapping_sub(8) & !0xfff).wrapping_add_signed(pages << 12);
        return Some(page | third.field(10, 12));
    }
    // `movz x8`, and two `movk`.
    let target = first.field(5, 16) | second.field(5, 16) << 16 | third.field(5, 16) << 32;
    (first.is(0xd280_0008, 0xffe0_001f) && third.is(0xf2c0_0008, 0xffe0_001f)).then_some(target)
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::vec::Vec;

    use super::*;

    /// At each instruction of a method that starts with its verified entry.
    fn progress_of(method: &[u32]) -> Vec<Progress> {
        let code = [&[0; 4], method, &[0; 3]].concat();
        let windows = code.array_windows::<8>().map(|&window| bytemuck::cast(window));
        windows.zip(0..).map(|(window, index)| progress(&window, 4 * index)).collect()
    }

    #[test]
    fn follows_a_frame_from_the_prologue_to_the_return() {
        use Progress::*;
        let (method, expected): (Vec<_>, Vec<_>) = [
            (0xd503_201f, NoFrame), // nop
            (0xd140_53e9, NoFrame), // sub x9, sp, #0x14, lsl #12
            (0xf900_013f, NoFrame), // str xzr, [x9]
            (0xd100_c3ff, NoFrame), // sub sp, sp, #48
            (0xa902_7bfd, Unsaved), // stp x29, x30, [sp, #32]
            (0x0b02_0020, Whole),   // add w0, w1, w2
            (0xa942_7bfd, Whole),   // ldp x29, x30, [sp, #32]
            (0x9100_c3ff, Unsaved), // add sp, sp, #48
            (0xf941_a388, NoFrame), // ldr x8, [x28, #832]
            (0xeb28_63ff, NoFrame), // cmp sp, x8
            (0x5400_0048, NoFrame), // b.hi .+8
            (0xd65f_03c0, NoFrame), // ret
            (0x0b02_0020, Whole),   // add w0, w1, w2
        ]
        .into_iter()
        .unzip();
        assert_eq!(progress_of(&method), expected);
    }

    #[test]
    fn a_call_is_followed_to_its_target_however_far_that_is() {
        let target_of = |call: &[u32], after: &[u32]| {
            let code = [&[0; 4][call.len()..], call, after, &[0; 4]].concat();
            call_target(&bytemuck::cast_slice::<_, u8>(&code), 16)
        };
        // `bl .+4`, to plain code and to a trampoline.
        assert_eq!(target_of(&[0x9400_0001], &[]), Some(16));
        assert_eq!(target_of(&[0x9400_0001], &[0x5800_0048, 0xd61f_0100, 7, 1]), Some(1 << 32 | 7));
        // `adrp x8, .+0x5000; add x8, x8, #0x40; blr x8`
        assert_eq!(target_of(&[0xb000_0028, 0x9101_0108, 0xd63f_0100], &[]), Some(0x5040));
        let moves = [0xd280_0028, 0xf2a0_0048, 0xf2c0_0068, 0xd63f_0100];
        assert_eq!(target_of(&moves, &[]), Some(0x3_0002_0001));
        assert_eq!(target_of(&[0xd63f_0100], &[]), None);
    }
}
