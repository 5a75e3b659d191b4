//! The code for which V8 records no position, such as write barriers and calls of the allocator.
//!
//! The position table reads as if the position before went on there, which may be of any inlined function.
//! Such code is only reached by a jump, and really has the position of that jump.

use foldhash::HashMap;
use profiler_common::Arch;

use super::positions::{Position, entry_before};
use crate::runtime::branches;

/// The position of the instruction that has the byte at `offset`. None if that is unknown or in doubt.
pub fn position_at(
    arch: Arch,
    code: &[u8],
    recorded: impl Iterator<Item = (u32, Position)> + Clone,
    offset: u32,
) -> Option<Position> {
    // Most code follows its entry directly, and then the rest need not be decoded.
    after_entry(arch, code, recorded.clone(), offset)
        .or_else(|| follow(arch, code, recorded, offset))
}

/// The position of an instruction, but only if the instruction is reached from the last entry before it.
pub fn after_entry(
    arch: Arch,
    code: &[u8],
    recorded: impl Iterator<Item = (u32, Position)>,
    offset: u32,
) -> Option<Position> {
    follow(arch, code, entry_before(recorded, offset).into_iter(), offset)
}

/// Carries the positions along the instructions and the forward jumps, from the first that is `recorded`.
fn follow(
    arch: Arch,
    code: &[u8],
    recorded: impl Iterator<Item = (u32, Position)>,
    offset: u32,
) -> Option<Position> {
    let mut recorded = recorded.peekable();
    let start = recorded.peek()?.0;
    let (mut position, mut jumps) = (None, HashMap::default());
    for it in branches::decode(arch, code, start) {
        position = position.or_else(|| jumps.remove(&it.bytes.start).flatten());
        while let Some((_, next)) = recorded.next_if(|&(from, _)| from <= it.bytes.start) {
            position = Some(next);
        }
        if offset < it.bytes.end {
            return position;
        }
        if let Some(target) = it.target.filter(|target| (it.bytes.end..=offset).contains(target)) {
            let shared = jumps.entry(target).or_insert(position);
            shared.take_if(|shared| Some(*shared) != position);
        }
        position = position.filter(|_| it.goes_on);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Option<Position> = Some(Position(0));
    const SECOND: Option<Position> = Some(Position(2));

    fn at(code: &[u8], offset: u32) -> Option<Position> {
        position_at(Arch::X86_64, code, [(0, Position(0)), (2, Position(2))].into_iter(), offset)
    }

    #[test]
    fn a_slow_path_has_the_position_of_its_jump() {
        // `jnz 3` and `ret`. Then a path that jumps back, and one that nothing jumps to.
        let code = [0x75, 0x01, 0xc3, 0x90, 0xeb, 0xfc, 0x90, 0xc3];
        assert_eq!([1, 2, 3, 5, 6].map(|it| at(&code, it)), [FIRST, SECOND, FIRST, FIRST, None]);
    }

    #[test]
    fn an_arm64_slow_path_has_the_position_of_its_jump() {
        // `cbnz x0, 8` and `ret`. Then a path that jumps back, and one that nothing jumps to.
        let code: [u32; 4] = [0xb500_0040, 0xd65f_03c0, 0x17ff_ffff, 0xd65f_03c0];
        let recorded = [(0, Position(0)), (4, Position(2))].into_iter();
        let at = |it| position_at(Arch::Aarch64, bytemuck::cast_slice(&code), recorded.clone(), it);
        assert_eq!([0, 4, 8, 12].map(at), [FIRST, SECOND, FIRST, None]);
    }

    #[test]
    fn a_path_that_two_positions_jump_to_has_none() {
        let code = [0x75, 0x04, 0x74, 0x02, 0x90, 0xc3, 0xc3];
        let recorded = [0, 2, 4].map(|offset| (offset, Position(offset.into())));
        assert_eq!(position_at(Arch::X86_64, &code, recorded.into_iter(), 6), None);
    }
}
