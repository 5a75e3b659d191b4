//! The code for which V8 records no position, such as write barriers and calls of the allocator.
//!
//! The position table reads as if the position before went on there, which may be of any inlined function.
//! Such code is only reached by a jump, and really has the position of that jump.

use foldhash::HashMap;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};

use super::positions::{Position, entry_before};

/// The position of the instruction that has the byte at `offset`. None if that is unknown or in doubt.
pub fn position_at(
    code: &[u8],
    recorded: impl Iterator<Item = (u32, Position)> + Clone,
    offset: u32,
) -> Option<Position> {
    // Most code follows its entry directly, and then the rest need not be decoded.
    after_entry(code, recorded.clone(), offset).or_else(|| follow(code, recorded, offset))
}

/// The position of an instruction, but only if the instruction is reached from the last entry before it.
pub fn after_entry(
    code: &[u8],
    recorded: impl Iterator<Item = (u32, Position)>,
    offset: u32,
) -> Option<Position> {
    follow(code, entry_before(recorded, offset).into_iter(), offset)
}

/// Carries the positions along the instructions and the forward jumps, from the first that is `recorded`.
fn follow(
    code: &[u8],
    recorded: impl Iterator<Item = (u32, Position)>,
    offset: u32,
) -> Option<Position> {
    let mut recorded = recorded.peekable();
    let start = recorded.peek()?.0;
    let mut decoder =
        Decoder::with_ip(64, code.get(start as usize..)?, start.into(), DecoderOptions::NONE);
    let (mut it, mut position, mut jumps) = (Instruction::default(), None, HashMap::default());
    while decoder.can_decode() {
        decoder.decode_out(&mut it);
        position = position.or_else(|| jumps.remove(&it.ip()).flatten());
        while let Some((_, next)) = recorded.next_if(|&(from, _)| from <= it.ip32()) {
            position = Some(next);
        }
        if offset < it.next_ip32() {
            return position;
        }
        let (flow, target) = (it.flow_control(), it.near_branch_target());
        if matches!(flow, FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch)
            && (it.next_ip()..=offset.into()).contains(&target)
        {
            let shared = jumps.entry(target).or_insert(position);
            shared.take_if(|shared| Some(*shared) != position);
        }
        position = position.filter(|_| goes_on(flow));
    }
    None
}

fn goes_on(flow: FlowControl) -> bool {
    use FlowControl::{Call, ConditionalBranch, IndirectCall, Next};
    matches!(flow, Next | ConditionalBranch | Call | IndirectCall)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Option<Position> = Some(Position(0));
    const SECOND: Option<Position> = Some(Position(2));

    fn at(code: &[u8], offset: u32) -> Option<Position> {
        position_at(code, [(0, Position(0)), (2, Position(2))].into_iter(), offset)
    }

    #[test]
    fn a_slow_path_has_the_position_of_its_jump() {
        // `jnz 3` and `ret`. Then a path that jumps back, and one that nothing jumps to.
        let code = [0x75, 0x01, 0xc3, 0x90, 0xeb, 0xfc, 0x90, 0xc3];
        assert_eq!([1, 2, 3, 5, 6].map(|it| at(&code, it)), [FIRST, SECOND, FIRST, FIRST, None]);
    }

    #[test]
    fn a_path_that_two_positions_jump_to_has_none() {
        let code = [0x75, 0x04, 0x74, 0x02, 0x90, 0xc3, 0xc3];
        let recorded = [0, 2, 4].map(|offset| (offset, Position(offset.into())));
        assert_eq!(position_at(&code, recorded.into_iter(), 6), None);
    }
}
