//! Compares a script's numbers and strings with those of the sources that its map holds.
//!
//! Two builds can have their words in the same places, as when two similar functions have changed
//! places. Their literals still differ, and a minifier keeps a literal's value.

use std::borrow::Cow;

use oxc_sourcemap::Token;

use super::definitions::is_letter;
use super::lines::{LineColumn, Lines, narrowed};

const MAX_LITERAL_BYTES: usize = 64;

enum Literal<'a> {
    Number(f64),
    Text(&'a [u8]),
}

impl<'a> Literal<'a> {
    /// The plain literal that `code` starts with, and the code after it.
    fn at_start_of(code: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let head = code.iter().take(MAX_LITERAL_BYTES);
        match *code.first()? {
            quote @ (b'"' | b'\'') => {
                // A bundler rewrites paths, and spells escapes in its own way.
                let is_plain = |it: &&u8| it.is_ascii_alphanumeric() || b" _-:".contains(it);
                let (text, rest) = code[1..].split_at(head.skip(1).take_while(is_plain).count());
                Some((Self::Text(text), rest.strip_prefix(&[quote])?))
            }
            b'0'..=b'9' | b'.' => {
                let length = head.take_while(|&&it| is_letter(it) || it == b'.').count();
                let (digits, rest) = code.split_at(length);
                let is_octal = matches!(digits, [b'0', b'0'..=b'9', ..]);
                let number = str::from_utf8(digits).ok()?.replace('_', "").parse().ok();
                Some((Self::Number(number.filter(|_| !is_octal)?), rest))
            }
            _ => None,
        }
    }

    /// Whether no tool would have made this literal of the start of `source`.
    fn contradicts(&self, source: &[u8]) -> bool {
        let Some((original, rest)) = Literal::at_start_of(source) else { return false };
        // A constant expression is folded into one literal, which gets the place of its first.
        let next = rest.iter().take(MAX_LITERAL_BYTES).find(|it| !b" \t\r\n)".contains(it));
        next.is_some_and(|next| b",;:?]}{".contains(next))
            && match (self, original) {
                (Self::Number(ours), Literal::Number(theirs)) => ours.total_cmp(&theirs).is_ne(),
                // `typeof x == "undefined"` becomes `typeof x > "u"`.
                (Self::Text(ours), Literal::Text(theirs)) => {
                    ours.len() == theirs.len() && *ours != theirs
                }
                _ => false,
            }
    }
}

/// False if a mapping leads from a literal of the script to a different one. `sources` are the map's `sourcesContent`.
pub fn agree(
    tokens: &[Token],
    sources: &[Option<Cow<'_, str>>],
    script: &[u8],
    lines: &Lines,
) -> bool {
    let literal_at = |token: &Token| {
        let place = LineColumn { line: token.get_dst_line(), column: token.get_dst_col() };
        Some(Literal::at_start_of(script.get(lines.character(place)? as usize..)?)?.0)
    };
    let mut of_literals = Vec::from_iter(tokens.iter().filter(|it| literal_at(it).is_some()));
    of_literals.sort_by_key(|token| token.get_source_id());
    of_literals.chunk_by(|a, b| a.get_source_id() == b.get_source_id()).all(|tokens| {
        let source = tokens[0].get_source_id().and_then(|id| sources.get(id as usize)?.as_deref());
        let source = Vec::from_iter(source.unwrap_or_default().encode_utf16().map(narrowed));
        let source_lines = Lines::of(&source);
        let contradicts = |token: &Token| {
            let place = LineColumn { line: token.get_src_line(), column: token.get_src_col() };
            let original = source.get(source_lines.character(place)? as usize..)?;
            Some(literal_at(token)?.contradicts(original))
        };
        tokens.iter().all(|token| contradicts(token) != Some(true))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_literal_that_no_minifier_would_write_is_a_contradiction() {
        let contradicts = |script: &str, source: &str| {
            Literal::at_start_of(script.as_bytes()).unwrap().0.contradicts(source.as_bytes())
        };
        for (script, source) in [("600)", "200) ? a : b"), ("\"put\"", "'get',"), (".5", "0.25) {")]
        {
            assert!(contradicts(script, source), "{source}");
        }
        for (script, source) in [
            ("1e3", "1_000;"),
            ("6e4", "60 * 1000;"),
            ("16", "1) << 4;"),
            ("8", "010;"),
            ("0", "undefined;"),
            ("\"u\"", "'undefined') {"),
        ] {
            assert!(!contradicts(script, source), "{source}");
        }
    }
}
