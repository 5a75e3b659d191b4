//! The loops of a compiled method, as its backward jumps show them.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};

use super::frame_size::is_poll;

/// Finding each safepoint's loop takes time for each pair of them.
const MAX_LOOPS: usize = 1024;

/// The innermost loop of each safepoint among `entries`, in offsets. The shortest comes first.
///
/// A safepoint is on the way back of a loop of its own method. A loop without one, as a counted
/// loop may be, could be of any method. There are none unless some safepoint `is_inlined`, as
/// finding them means decoding all the code.
pub fn with_safepoint(
    code: &[u8],
    entries: impl Iterator<Item = u32>,
    is_inlined: impl Fn(u32) -> bool,
) -> Vec<Range<u32>> {
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    // Other entries follow a call.
    let is_safepoint =
        |&offset: &u32| decoder.set_position(offset as usize).is_ok() && is_poll(&decoder.decode());
    let safepoints = Vec::from_iter(entries.filter(is_safepoint).take(MAX_LOOPS));
    if !safepoints.iter().copied().any(is_inlined) {
        return Vec::new();
    }
    let all = backward_jumps(code);
    let innermost = |at| all.iter().find(|it| it.contains(at)).cloned();
    let mut loops = Vec::from_iter(safepoints.iter().filter_map(innermost));
    loops.sort_by_key(Range::len);
    loops
}

/// The loops, each from a jump's target to the end of its jump. The shortest comes first.
fn backward_jumps(code: &[u8]) -> Vec<Range<u32>> {
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let (mut it, mut jumps) = (Instruction::default(), Vec::new());
    while decoder.can_decode() && jumps.len() < MAX_LOOPS {
        decoder.decode_out(&mut it);
        if matches!(
            it.flow_control(),
            FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch
        ) && it.near_branch_target() <= it.ip()
        {
            jumps.push(it.near_branch_target() as u32..it.next_ip32());
        }
    }
    jumps.sort_by_key(Range::len);
    jumps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_with_only_a_call_in_it_is_nobodys() {
        // A call, and a jump back to it. Then a safepoint, and a jump back to that.
        let code = [0xe8, 0, 0, 0, 0, 0x7c, 0xf9, 0x41, 0x85, 0x02, 0x7c, 0xfb];
        assert_eq!(
            with_safepoint(&code, [5, 7].into_iter(), |_| true),
            [Range { start: 7, end: 12 }]
        );
    }
}
