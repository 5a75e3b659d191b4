//! The loops of a compiled method, as its backward jumps show them.

use std::ops::Range;

use profiler_common::Arch;

use super::frame_size::starts_with_poll;
use crate::runtime::branches;

/// Finding each safepoint's loop takes time for each pair of them.
const MAX_LOOPS: usize = 1024;

/// The innermost loop of each safepoint among `entries`, in offsets. The shortest comes first.
///
/// A safepoint is on the way back of a loop of its own method. A loop without one, as a counted
/// loop may be, could be of any method. There are none unless some safepoint `is_inlined`, as
/// finding them means decoding all the code.
pub fn with_safepoint(
    arch: Arch,
    code: &[u8],
    entries: impl Iterator<Item = u32>,
    is_inlined: impl Fn(u32) -> bool,
) -> Vec<Range<u32>> {
    // Other entries follow a call.
    let is_safepoint =
        |&offset: &u32| code.get(offset as usize..).is_some_and(|it| starts_with_poll(arch, it));
    let safepoints = Vec::from_iter(entries.filter(is_safepoint).take(MAX_LOOPS));
    if !safepoints.iter().copied().any(is_inlined) {
        return Vec::new();
    }
    let all = backward_jumps(arch, code);
    let innermost = |at| all.iter().find(|it| it.contains(at)).cloned();
    let mut loops = Vec::from_iter(safepoints.iter().filter_map(innermost));
    loops.sort_by_key(Range::len);
    loops
}

/// The loops, each from a jump's target to the end of its jump. The shortest comes first.
fn backward_jumps(arch: Arch, code: &[u8]) -> Vec<Range<u32>> {
    let jumps = branches::decode(arch, code, 0)
        .filter_map(|it| Some(it.target.filter(|&target| target <= it.bytes.start)?..it.bytes.end));
    let mut jumps = Vec::from_iter(jumps.take(MAX_LOOPS));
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
            with_safepoint(Arch::X86_64, &code, [5, 7].into_iter(), |_| true),
            [Range { start: 7, end: 12 }]
        );
        let code: [u32; 4] = [0x9400_0010, 0x54ff_ffeb, 0xb940_015f, 0x54ff_ffeb];
        assert_eq!(
            with_safepoint(Arch::Aarch64, bytemuck::cast_slice(&code), [4, 8].into_iter(), |_| {
                true
            }),
            [Range { start: 8, end: 16 }]
        );
    }
}
