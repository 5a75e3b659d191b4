//! Reads from HotSpot's instructions how much of a frame exists, and where a call leads.

use core::hint::black_box;

use crate::Memory;
use crate::runtime::hotspot::frames::{CodeWindow, Progress};

const PUSH_RBP: u8 = 0x55;
const POP_RBP: u8 = 0x5d;
const LEAVE: u8 = 0xc9;
const RET: u8 = 0xc3;
const CALL: u8 = 0xe8;
/// How far `ret` can be from the frame's end, with a check for a safepoint or an exception between.
const RETURN_DISTANCES: [usize; 3] = [10, 13, 14];

const AT: usize = CodeWindow::AT;
type Window = [u8; 2 * AT];

/// `past_entry` is how far the instruction is after the method's verified entry.
#[inline(always)]
pub(in crate::runtime::hotspot) fn progress(
    CodeWindow(code): &CodeWindow,
    past_entry: i64,
) -> Progress {
    match code[AT - 4..] {
        _ if past_entry <= 0 || is_returning(code) => Progress::NoFrame,
        // `mov %eax,-N(%rsp)` checks that the stack has room.
        [_, _, _, _, PUSH_RBP, ..] | [_, _, _, _, 0x89, 0x84, 0x24, _, _, _, 0xff, ..] => {
            Progress::NoFrame
        }
        // At `sub $N,%rsp` or `mov %rsp,%rbp`.
        [_, _, _, PUSH_RBP, 0x48, 0x81 | 0x83 | 0x8b, 0xec, ..]
        | [PUSH_RBP, 0x48, 0x8b, 0xec, 0x48, 0x81 | 0x83, 0xec, ..]
        | [_, _, _, _, POP_RBP, ..] => Progress::Pushed,
        // `mov %rbp,N(%rsp)`, after a `sub` of 7 bytes.
        [_, _, _, _, 0x48, 0x89, 0x6c | 0xac, 0x24, ..] if past_entry == 7 => Progress::Unsaved,
        _ => Progress::Whole,
    }
}

/// Whether the instruction is between the frame's end and `ret`.
#[inline(always)]
fn is_returning(code: &Window) -> bool {
    // BPF compares by branching, and verifiers up to Linux 6.18 would follow each combination of
    // outcomes. This is non-zero for equal bytes, and the compiler cannot turn it into a branch.
    let one = black_box(1);
    let is = |byte: u8, wanted: u8| u64::from(byte ^ wanted).wrapping_sub(one) >> 8;
    // The check's instructions start at these offsets.
    let in_check =
        ended(code, 0, is) | ended(code, 4, is) | ended(code, 7, is) | ended(code, 8, is);
    is(code[AT], RET) | in_check != 0
}

/// Non-zero if a frame has ended `since` bytes before the instruction, and `ret` follows.
#[inline(always)]
fn ended(code: &Window, since: usize, is: impl Fn(u8, u8) -> u64) -> u64 {
    let (last, first) = (code[AT - since - 1], code[AT - since]);
    let [near, middle, far] = RETURN_DISTANCES;
    let after = &code[AT - since..];
    let returns = is(after[near], RET) | is(after[middle], RET) | is(after[far], RET);
    (is(last, POP_RBP) | is(last, LEAVE)) & is(first & 0xf0, 0x40) & returns
}

/// Where the call that returns to `address` leads. None unless the code names the place.
#[inline(always)]
pub(in crate::runtime::hotspot) fn call_target(
    memory: &(impl Memory + ?Sized),
    address: u64,
) -> Option<u64> {
    let [low, high]: [u64; 2] = memory.read(address.wrapping_sub(16))?;
    // `mov $target,%r10; call *%r10`
    if (low >> 24) as u16 == 0xba49 && high >> 40 == 0xd2_ff41 {
        return Some(low >> 40 | high << 24);
    }
    ((high >> 24) as u8 == CALL).then(|| address.wrapping_add_signed(high as i64 >> 32))
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::*;

    /// At each instruction of a method that starts with its verified entry.
    fn progress_of(instructions: &[&[u8]]) -> std::vec::Vec<Progress> {
        let code = [&[0; AT][..], &instructions.concat(), &[0; AT]].concat();
        let starts =
            instructions.iter().scan(0, |at, it| Some(core::mem::replace(at, *at + it.len())));
        starts
            .map(|at| progress(&CodeWindow(*code[at..].first_chunk().unwrap()), at as i64))
            .collect()
    }

    #[test]
    fn follows_a_frame_from_the_prologue_to_the_return() {
        use Progress::*;
        let (work, add): (&[u8], &[u8]) = (&[0x03, 0xc2], &[0x48, 0x83, 0xc4, 0x10]);
        let (poll, branch): (&[u8], &[u8]) =
            (&[0x49, 0x3b, 0xa7, 0x40, 0x03, 0, 0], &[0x0f, 0x87, 0x01, 0, 0, 0]);
        let bang = &[0x89, 0x84, 0x24, 0, 0xc0, 0xfe, 0xff];
        let large = [bang, &[PUSH_RBP][..], &[0x48, 0x83, 0xec, 0x10], work, add, &[POP_RBP]];
        let large = [&large[..], &[poll, branch, &[RET], work]].concat();
        let expected = [NoFrame, NoFrame, Pushed, Whole, Whole, Pushed, NoFrame, NoFrame, NoFrame];
        assert_eq!(progress_of(&large), [&expected[..], &[Whole]].concat());
        let small = [&[0x48, 0x81, 0xec, 0x18, 0, 0, 0][..], &[0x48, 0x89, 0x6c, 0x24, 0x10], work];
        assert_eq!(progress_of(&small), [NoFrame, Unsaved, Whole]);
    }
}
