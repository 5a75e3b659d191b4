//! V8's table from offsets in code to places in the source.

use prost::encoding::decode_varint;

/// A place in a script, and the inlined call whose function it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position(pub u64);

impl Position {
    /// In characters.
    pub fn in_script(self) -> Option<u32> {
        (self.0 as u32 >> 1 & 0x3fff_ffff).checked_sub(1)
    }

    /// None in the function that was compiled.
    pub fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// Each position holds from its offset on. The table has pairs of varints: the step in the code,
/// which starts at -1, and the zigzag-coded change of the position.
///
/// None if it goes past `code_bytes`. Without `lines`, only those are kept that enter or leave an inlined call.
pub fn decode(
    mut table: &[u8],
    (flag_bits, code_bytes): (u32, u32),
    lines: bool,
) -> Option<Vec<(u32, Position)>> {
    let (mut entries, mut offset, mut position) = (Vec::<(_, Position)>::new(), -1_i64, 0_u64);
    while !table.is_empty() {
        offset = offset.checked_add_unsigned(decode_varint(&mut table).ok()? >> flag_bits)?;
        let change = decode_varint(&mut table).ok()?;
        position = position.wrapping_add(change >> 1 ^ (change & 1).wrapping_neg());
        let entry =
            (offset.max(0).try_into().ok().filter(|&it| it <= code_bytes)?, Position(position));
        if lines || entries.last().is_none_or(|last| last.1.inlining() != entry.1.inlining()) {
            entries.push(entry);
        }
    }
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_encodings_give_what_node_prints() {
        let tables: [(&[u8], _); 2] = [
            (&[0x19, 0xe4, 0x02, 0x1d, 0xc4, 0xfe, 0xff, 0xff, 0x0f], 1),
            (&[0x32, 0xe4, 0x02, 0x3a, 0xc4, 0xfe, 0xff, 0xff, 0x0f], 2),
        ];
        for (table, flag_bits) in tables {
            let entries = decode(table, (flag_bits, 0x20), true).unwrap().into_iter();
            let entries =
                Vec::from_iter(entries.map(|(at, it)| (at, it.in_script(), it.inlining())));
            assert_eq!(entries, [(0xb, Some(88), None), (0x19, Some(41), Some(0))]);
        }
    }

    #[test]
    fn without_lines_only_the_changes_of_function_are_kept() {
        // Two places in the function itself, and then one in an inlined call.
        let table = [0x19, 0xe4, 0x02, 0x03, 0x04, 0x1d, 0xc4, 0xfe, 0xff, 0xff, 0x0f];
        let offsets = |code_bytes, lines| {
            Some(Vec::from_iter(decode(&table, (1, code_bytes), lines)?.into_iter().map(|it| it.0)))
        };
        assert_eq!(offsets(0x20, true).unwrap(), [0xb, 0xc, 0x1a]);
        assert_eq!(offsets(0x20, false).unwrap(), [0xb, 0x1a]);
        assert_eq!(offsets(0x19, false), None);
    }
}
