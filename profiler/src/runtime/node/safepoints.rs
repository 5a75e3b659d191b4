//! V8's table of the calls in a piece of optimized code, which follows its instructions.

/// V8 has a slightly different table for each of its two optimizing compilers.
#[derive(Clone, Copy)]
pub struct Format {
    /// Where the number of entries is. Their widths follow it.
    pub length: usize,
    pub is_maglev: bool,
}

/// A call after which its code can be deoptimized. Both are offsets in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub returns_to: u32,
    /// V8 makes this the return address when it deoptimizes a frame that is in the call.
    pub exit: u32,
}

/// Each exit is a call of the deoptimizer.
const EXIT_BYTES: u32 = 4;

/// `exits` is where the first exit is. Each entry must name its own exit twice, by number and by
/// offset, so a table of another format gives no calls.
pub fn calls(table: &[u8], format: Format, exits: u32) -> impl Iterator<Item = Call> {
    let word = |index: usize| number(table.get(format.length + 4 * index..)?.get(..4)?);
    let (length, widths) = word(0).zip(word(1)).unwrap_or_default();
    let [registers, offset, index] = [1, 4, 7].map(|shift| (widths >> shift & 7) as usize);
    // Maglev's has one more word in its header, and one more byte in each entry.
    let more = usize::from(format.is_maglev);
    let entries = table.get(format.length + 8 + 4 * more..).unwrap_or_default();
    let entries = entries.chunks_exact((2 * offset + index + more + registers).max(1));
    entries.take(length as usize).filter_map(move |entry| {
        let (returns_to, rest) = entry.split_at(offset);
        // Both count from one.
        let [index, exit] = [&rest[..index], &rest[index..][..offset]]
            .map(|bytes| number(bytes).and_then(|it| it.checked_sub(1)));
        let exit = exit.filter(|&it| Some(it) == index.and_then(|it| nth_exit(exits, it)))?;
        Some(Call { returns_to: number(returns_to)?, exit })
    })
}

fn nth_exit(first: u32, index: u32) -> Option<u32> {
    first.checked_add(index.checked_mul(EXIT_BYTES)?)
}

fn number(bytes: &[u8]) -> Option<u32> {
    bytes.iter().try_rfold(0_u32, |sum, &byte| Some(sum.checked_mul(256)? | u32::from(byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Eight slots, and two entries with offsets of two bytes. Only the first has an exit.
    const TURBOFAN: [u8; 22] =
        [8, 0, 0, 0, 2, 0, 0, 0, 0xa1, 4, 0, 0, 0xc2, 1, 9, 0xbc, 2, 0x35, 2, 0, 0, 0];

    #[test]
    fn only_calls_with_an_exit_are_listed() {
        let calls = calls(&TURBOFAN, Format { length: 4, is_maglev: false }, 0x29b);
        assert_eq!(Vec::from_iter(calls), [Call { returns_to: 0x1c2, exit: 0x2bb }]);
    }

    #[test]
    fn another_format_gives_no_calls() {
        for (length, is_maglev) in [(0, false), (0, true), (4, true)] {
            assert_eq!(calls(&TURBOFAN, Format { length, is_maglev }, 0x29b).count(), 0);
        }
    }
}
