//! V8's table from offsets in code to places in the source.

use prost::encoding::decode_varint;

/// A place in a script, and the inlined call whose function it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position(pub u64);

impl Position {
    /// The offset in the script, in characters.
    pub fn in_script(self) -> Option<u32> {
        (self.0 as u32 >> 1 & 0x3fff_ffff).checked_sub(1)
    }

    /// None in the function that was compiled.
    pub fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// Pairs of varints: the step in the code, which starts at -1, and the zigzag-coded change of the
/// position. It is kept as it is, which takes less room than its entries.
pub struct PositionTable {
    bytes: Vec<u8>,
    flag_bits: u32,
    /// Where the last entry starts in the code.
    pub last: u32,
}

impl PositionTable {
    /// None if the table is empty or broken, or goes past `code_bytes`.
    pub fn new(bytes: Vec<u8>, flag_bits: u32, code_bytes: u32) -> Option<Self> {
        let last = decode(&bytes, flag_bits)
            .try_fold(None, |_, entry| entry.map(|(offset, _)| Some(offset)))??;
        (last <= code_bytes).then_some(Self { bytes, flag_bits, last })
    }

    /// Each position after its offset in the code, in order.
    pub fn entries(&self) -> impl Iterator<Item = (u32, Position)> + Clone {
        decode(&self.bytes, self.flag_bits).flatten()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }
}

/// The last of `entries` that starts at or before `offset`.
pub fn entry_before(
    entries: impl Iterator<Item = (u32, Position)>,
    offset: u32,
) -> Option<(u32, Position)> {
    entries.take_while(|&(from, _)| from <= offset).last()
}

fn decode(
    mut table: &[u8],
    flag_bits: u32,
) -> impl Iterator<Item = Option<(u32, Position)>> + Clone {
    let (mut offset, mut position) = (-1_i64, 0_u64);
    let mut entry = move |table: &mut &[u8]| {
        offset = offset.checked_add_unsigned(decode_varint(table).ok()? >> flag_bits)?;
        let change = decode_varint(table).ok()?;
        position = position.wrapping_add(change >> 1 ^ (change & 1).wrapping_neg());
        Some((offset.max(0).try_into().ok()?, Position(position)))
    };
    std::iter::from_fn(move || (!table.is_empty()).then(|| entry(&mut table)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: [u8; 9] = [0x19, 0xe4, 0x02, 0x1d, 0xc4, 0xfe, 0xff, 0xff, 0x0f];
    const NEW: [u8; 9] = [0x32, 0xe4, 0x02, 0x3a, 0xc4, 0xfe, 0xff, 0xff, 0x0f];

    #[test]
    fn both_encodings_give_what_node_prints() {
        for (table, flag_bits) in [(OLD, 1), (NEW, 2)] {
            let table = PositionTable::new(table.into(), flag_bits, 0x20).unwrap();
            let entries = table.entries().map(|(at, it)| (at, it.in_script(), it.inlining()));
            assert_eq!(Vec::from_iter(entries), [(0xb, Some(88), None), (0x19, Some(41), Some(0))]);
        }
    }

    #[test]
    fn a_table_must_be_whole_and_within_its_code() {
        let last = |length, code_bytes| {
            Some(PositionTable::new(OLD[..length].into(), 1, code_bytes)?.last)
        };
        assert_eq!([last(9, 0x19), last(3, 0x19)], [Some(0x19), Some(0xb)]);
        assert_eq!([last(9, 0x18), last(8, 0x19), last(0, 0x19)], [None; 3]);
    }
}
