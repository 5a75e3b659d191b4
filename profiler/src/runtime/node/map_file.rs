//! Finds the source map that a script names, and reads it with the rights of the process's user.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_decode_str;

use super::lines::is_start_of;
use crate::profile::SourceMapFault;
use crate::sys::budget::Charge;
use crate::sys::confined_dir::ConfinedDir;

const MAX_FILE_BYTES: u64 = 64 << 20;
/// One build or deployment writes a script and its map within this time.
const MAX_MAP_AGE: Duration = Duration::from_mins(1);
const DIRECTIVE: &[u8] = b" sourceMappingURL=";

pub struct MapFile {
    pub json: Vec<u8>,
    /// The path that the map's sources are relative to: its own, or the script's for an inline map.
    pub path: String,
    _charge: Charge,
}

/// Where the script has its map's URL. Only comments may follow the URL.
pub fn url_in(text: &[u8]) -> Option<Range<usize>> {
    let at = memchr::memmem::rfind(text, DIRECTIVE)?;
    let start = at + DIRECTIVE.len();
    let end = start + text[start..].iter().take_while(|it| !b" \t\r\n\"'`".contains(it)).count();
    let mut after = text[end..].split(|&it| it == b'\n').map(<[u8]>::trim_ascii);
    let is_comment = text[..at].ends_with(b"//#") || text[..at].ends_with(b"//@");
    (is_comment && start < end && after.all(|line| line.is_empty() || line.starts_with(b"//")))
        .then_some(start..end)
}

impl MapFile {
    /// `script` is the script's path or URL, and `text` what the process has loaded from there, up to `url`.
    pub fn read(
        url: &str,
        script: &str,
        text: &[u8],
        root: Option<&ConfinedDir>,
    ) -> Result<Self, SourceMapFault> {
        let script = path_of_url(script).unwrap_or_else(|| script.into());
        if let Some(data) = url.strip_prefix("data:") {
            let _charge = Charge::new(data.len() as u64)?;
            let json = decode_data(data).ok_or(SourceMapFault::Corrupt)?;
            return Ok(Self { json, path: script, _charge });
        }
        let path = match path_of_url(url) {
            Some(path) => path,
            None if has_scheme(url) || url.starts_with("//") => return Err(SourceMapFault::Remote),
            None => beside(&script, &decoded(url.split(['?', '#']).next().unwrap_or(url))),
        };
        let root = root.filter(|_| path.starts_with('/')).ok_or(SourceMapFault::Missing)?;
        let map = WholeFile::read(root, &path)?;
        // A build writes both files. The script is read last, so it also shows a build that has just begun.
        let is_stale = match WholeFile::read(root, &script) {
            // Renaming a function may leave a minified script as it was, so only the times show such a map.
            Ok(script) => {
                script.modified.duration_since(map.modified).is_ok_and(|age| age > MAX_MAP_AGE)
                    || !is_start_of(text, &String::from_utf8_lossy(&script.bytes))
            }
            Err(SourceMapFault::Missing | SourceMapFault::Unreadable) => false,
            Err(fault) => return Err(fault),
        };
        if is_stale {
            return Err(SourceMapFault::Stale);
        }
        Ok(Self { json: map.bytes, path, _charge: map.charge })
    }
}

struct WholeFile {
    bytes: Vec<u8>,
    modified: SystemTime,
    charge: Charge,
}

impl WholeFile {
    fn read(root: &ConfinedDir, path: &str) -> Result<Self, SourceMapFault> {
        let fault = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => SourceMapFault::Missing,
            _ => SourceMapFault::Unreadable,
        };
        let file = root.open(Path::new(path)).map_err(fault)?;
        let metadata = file.metadata().map_err(fault)?;
        if metadata.len() > MAX_FILE_BYTES {
            return Err(SourceMapFault::TooLarge);
        }
        let charge = Charge::new(metadata.len())?;
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        file.reader_at(0).take(metadata.len()).read_to_end(&mut bytes).map_err(fault)?;
        Ok(Self { bytes, modified: metadata.modified().map_err(fault)?, charge })
    }
}

/// What follows `data:` is a media type, a comma and the contents.
fn decode_data(url: &str) -> Option<Vec<u8>> {
    let (kind, data) = url.split_once(',')?;
    match kind.ends_with(";base64") {
        true => STANDARD_NO_PAD.decode(data.trim_end_matches('=')).ok(),
        false => Some(percent_decode_str(data).collect()),
    }
}

/// None unless the URL is that of a local file.
pub fn path_of_url(url: &str) -> Option<String> {
    url.strip_prefix("file://")?.split(['?', '#']).next().map(decoded)
}

pub fn has_scheme(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'))
}

fn decoded(url: &str) -> String {
    percent_decode_str(url).decode_utf8_lossy().into()
}

/// The path that `relative` leads to from the folder of `file`. As in a URL, `..` ignores symbolic links.
pub fn beside(file: &str, relative: &str) -> String {
    let mut parts = Vec::from_iter(if relative.starts_with('/') { "/" } else { file }.split('/'));
    parts.pop();
    for part in relative.split('/') {
        match (part, parts.last()) {
            ("" | ".", _) | ("..", Some(&"")) => {}
            ("..", Some(&last)) if last != ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_comment_at_the_end_names_the_map() {
        let url = |text: &'static str| url_in(text.as_bytes()).map(|range| &text[range]);
        assert_eq!(url("f();//# sourceMappingURL=a.map"), Some("a.map"));
        assert_eq!(
            url("f()\r\n//@ sourceMappingURL=a.map\r\n//# sourceURL=b\r\n\r\n"),
            Some("a.map")
        );
        assert_eq!(url("f('//# sourceMappingURL=a.map')"), None);
        assert_eq!(url("//# sourceMappingURL=a.map\nf()"), None);
    }

    #[test]
    fn paths_are_resolved_as_in_a_url() {
        let paths =
            ["../src/./a.ts", "/b.ts", "../../../c.ts"].map(|it| beside("/app/dist/x.map", it));
        assert_eq!(paths, ["/app/src/a.ts", "/b.ts", "/c.ts"]);
        assert_eq!(beside("x.js", "../a.ts"), "../a.ts");
        assert_eq!(path_of_url("file:///my%20app/a.mjs?v=1").unwrap(), "/my app/a.mjs");
    }

    #[test]
    fn no_map_is_fetched() {
        for url in ["https://example.invalid/a.map", "//example.invalid/a.map"] {
            assert_eq!(MapFile::read(url, "/a.js", b"", None).err(), Some(SourceMapFault::Remote));
        }
    }
}
