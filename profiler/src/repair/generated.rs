//! Says where a runtime's generated code may be, which has no unwind data but one rule throughout.

use std::ops::Range;

/// Generated code is near enough to its runtime to call it directly.
const REACH: u64 = (1 << 31) - 1;
/// A compiler reserves no less, so the many gaps between libraries need no mapping.
const MIN_BYTES: u64 = 1 << 20;

/// The gaps around `runtime` between the code of `files`, which are in order of address.
///
/// The generated code itself changes its mappings with every write, far too often to follow.
pub fn possible_ranges(files: impl Iterator<Item = Range<u64>>, runtime: u64) -> Vec<Range<u64>> {
    let (mut start, end) = (runtime.saturating_sub(REACH), runtime.saturating_add(REACH));
    let gap_before = |file: Range<u64>| {
        let gap = start..file.start.min(end);
        start = start.max(file.end);
        gap
    };
    let gaps = files.chain(std::iter::once(end..end)).map(gap_before);
    gaps.filter(|gap| gap.end.saturating_sub(gap.start) >= MIN_BYTES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_large_gaps_within_reach_are_taken() {
        const AT: u64 = 1 << 40;
        let files = [0..9, AT..AT + 9, AT + 99..AT + 199, 2 * AT..2 * AT + 9];
        assert_eq!(possible_ranges(files.into_iter(), AT), [AT - REACH..AT, AT + 199..AT + REACH]);
    }
}
