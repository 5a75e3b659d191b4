//! A script's text, and where its lines start.
//!
//! V8 and source maps both count in UTF-16 units. Only ASCII has a meaning here, so the text has one byte for each unit.

/// Stands for a byte order mark, as white space that no script starts with.
const BYTE_ORDER_MARK: u8 = 0x0c;
/// Stands for any other unit beyond ASCII, all of which are taken for letters.
const LETTER: u8 = 0x80;

/// The byte that stands for a UTF-16 unit.
pub fn narrowed(unit: u16) -> u8 {
    match unit {
        0..0x80 => unit as u8,
        0xa0 => b' ',
        0x2028 | 0x2029 => b'\n',
        0xfeff => BYTE_ORDER_MARK,
        _ => LETTER,
    }
}

/// Whether `source` starts with `text`, apart from a byte order mark.
pub fn is_start_of(text: &[u8], source: &str) -> bool {
    let text = text.strip_prefix(&[BYTE_ORDER_MARK]).unwrap_or(text);
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    source.encode_utf16().map(narrowed).take(text.len()).eq(text.iter().copied())
}

/// A place in a text. Both numbers count from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineColumn {
    pub line: u32,
    pub column: u32,
}

pub struct Lines {
    starts: Vec<u32>,
    length: u32,
}

impl Lines {
    pub fn of(text: &[u8]) -> Self {
        let ends = line_ends(text).map(|at| at as u32 + 1);
        let first = u32::from(text.first() == Some(&BYTE_ORDER_MARK));
        Self { starts: [first].into_iter().chain(ends).collect(), length: text.len() as u32 }
    }

    /// How much memory the lines of `text` take.
    pub fn bytes_for(text: &[u8]) -> u64 {
        4 * line_ends(text).count() as u64
    }

    /// None past the end of the text.
    pub fn place(&self, character: u32) -> Option<LineColumn> {
        let line = self.starts.partition_point(|&start| start <= character).saturating_sub(1);
        let column = character.saturating_sub(self.starts[line]);
        (character <= self.length).then_some(LineColumn { line: line as u32, column })
    }

    /// None past the end of the line.
    pub fn character(&self, LineColumn { line, column }: LineColumn) -> Option<u32> {
        let character = self.starts.get(line as usize)?.checked_add(column)?;
        let next = self.starts.get(line as usize + 1).map_or(self.length + 1, |&start| start);
        (character < next).then_some(character)
    }
}

fn line_ends(text: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr2_iter(b'\n', b'\r', text).filter(|&at| !text[at..].starts_with(b"\r\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_ending_counts_once_and_a_byte_order_mark_not_at_all() {
        let source = "\u{feff}a\r\n𝒳b\rc\u{2028}d\ne";
        let text = Vec::from_iter(source.encode_utf16().map(narrowed));
        let lines = Lines::of(&text);
        for (letter, line, column) in
            [(b'a', 0, 0), (b'b', 1, 2), (b'c', 2, 0), (b'd', 3, 0), (b'e', 4, 0)]
        {
            let (at, place) =
                (memchr::memchr(letter, &text).unwrap() as u32, LineColumn { line, column });
            assert_eq!((lines.place(at), lines.character(place)), (Some(place), Some(at)));
        }
        assert_eq!(lines.character(LineColumn { line: 2, column: 2 }), None);
        assert!(is_start_of(&text, &source[3..]) && !is_start_of(&text, &source[4..]));
    }
}
