//! Says whether bytes are a pprof message, and how much memory it would take, before it is decoded.
//!
//! An empty sample is two bytes in the file and a hundred in memory.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

const BYTES_PER_ENTRY: u64 = 100;
const BYTES_PER_LABEL: u64 = 24;
const BYTES_PER_FRAME: u64 = 200;
const SAMPLE: u32 = 2;
const LOCATION: u32 = 4;
const STRING: u32 = 6;

/// A pprof message's table of strings starts with an empty one, whose length is a zero byte that no
/// text has.
pub fn is_pprof(bytes: &[u8]) -> bool {
    entries(bytes).any(|(tag, entry)| tag == STRING && entry.is_empty())
}

/// Counts up to the first error, where decoding would end too.
pub fn estimate(profile: &[u8]) -> u64 {
    let of_entry = |(tag, entry): (u32, &[u8])| match tag {
        // Each byte may be a number in a list, and each part a label or a line.
        SAMPLE | LOCATION => {
            let per_part = if tag == SAMPLE { BYTES_PER_LABEL } else { BYTES_PER_FRAME };
            BYTES_PER_ENTRY + 8 * entry.len() as u64 + per_part * entries(entry).count() as u64
        }
        _ => BYTES_PER_ENTRY + entry.len() as u64,
    };
    entries(profile).map(of_entry).sum()
}

/// The fields that have a length, with their tags.
fn entries(mut rest: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        loop {
            let (tag, wire_type) = decode_key(&mut rest).ok()?;
            if wire_type == WireType::LengthDelimited {
                let length = decode_varint(&mut rest).ok()?;
                return Some((tag, rest.split_off(..length as usize)?));
            }
            skip_field(wire_type, tag, &mut rest, DecodeContext::default()).ok()?;
        }
    })
}
