//! Turns a request's target into its [route](crate::profile::label::ROUTE), which has no query and no id.

use std::sync::Arc;

use profiler_common::request::RawTarget;

use crate::text::printable;

const ID: &str = "*";
/// A longer part of a path is a token or a title.
const MAX_WORD_BYTES: usize = 32;
/// A word with a digit, such as `oauth2`, is shorter than this.
const MIN_TOKEN_BYTES: usize = 10;
const MIN_MIXED_TOKEN_BYTES: usize = 6;

/// None unless the text has a path.
pub fn of(RawTarget { read_len, bytes }: &RawTarget) -> Option<Arc<str>> {
    let mut text = bytes.get(..*read_len as usize)?;
    let method = text.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
    text = text[method..].strip_prefix(b" ").unwrap_or(text);
    let end = text.iter().position(|byte| b"\0 ?#;".contains(byte));
    let target = String::from_utf8_lossy(&text[..end.unwrap_or(text.len())]);
    // A request to a proxy starts with a host, which may have a password before it.
    let path = match target.strip_prefix("http://").or(target.strip_prefix("https://")) {
        Some(rest) => rest.split_once('/').map_or("", |(_, path)| path),
        None => target.strip_prefix('/')?,
    };
    let mut parts = Vec::from_iter(path.split('/').map(|part| if is_id(part) { ID } else { part }));
    if let (None, Some(unfinished)) = (end, parts.last_mut()) {
        *unfinished = "…";
    }
    Some(printable(format!("/{}", parts.join("/"))).into())
}

/// Takes numbers, dates, hashes, UUIDs, tokens, mail addresses and escaped text for ids.
fn is_id(part: &str) -> bool {
    let digits = part.bytes().filter(u8::is_ascii_digit).count();
    // Over half of a random token is capitals and digits, and far less of a name such as `getUserById`.
    let capitals = part.bytes().filter(u8::is_ascii_uppercase).count();
    (part.len() >= MIN_MIXED_TOKEN_BYTES && 3 * (capitals + digits) >= part.len())
        || part.starts_with(|first: char| first.is_ascii_digit())
        || digits > 2
        || (digits > 0 && part.len() >= MIN_TOKEN_BYTES)
        || part.len() > MAX_WORD_BYTES
        || part.contains(['@', '%', '=', '&'])
}

#[cfg(test)]
mod tests {
    use profiler_common::request::TARGET_BYTES;

    use super::*;

    fn route(text: &str) -> Option<Arc<str>> {
        let memory = [text.as_bytes(), b"\0COOKIE=secret", &[0; TARGET_BYTES]].concat();
        of(&RawTarget { read_len: TARGET_BYTES as u64, bytes: *memory.first_chunk().unwrap() })
    }

    #[test]
    fn a_route_has_no_query_and_no_id() {
        for (target, expected) in [
            ("/", "/"),
            ("/index.php?token=a/b", "/index.php"),
            ("GET /cart/42/items?x=1 HTTP/1.1", "/cart/*/items"),
            ("POST http://ann:secret@shop/api/v2/oauth2 HTTP/1.1", "/api/v2/oauth2"),
            ("/u/f47ac10b-58cc-4372-a567-0e02b2c3d479/", "/u/*/"),
            ("/reset/ann@example.com/kQzTwPa7xLmn", "/reset/*/*"),
            ("/s/aB3xYz9k/kQzTwPaLxLmnRbVcXsDfGhJk/getUserById", "/s/*/*/getUserById"),
            ("/login;jsessionid=abc", "/login"),
            ("/find%3Fq=secret", "/*"),
        ] {
            assert_eq!(route(target).as_deref(), Some(expected), "{target}");
        }
        assert!(!route("/a\x1b[m").unwrap().contains('\x1b'));
        assert_eq!([route(""), route("OPTIONS * HTTP/1.1"), route("secret")], [None, None, None]);
    }

    #[test]
    fn a_part_that_was_cut_off_is_not_shown() {
        let expected = format!("{}/…", "/abcdefghi".repeat(12));
        assert_eq!(route(&"/abcdefghi".repeat(20)).as_deref(), Some(&*expected));
    }
}
