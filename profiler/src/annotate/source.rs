//! A source file's lines, and how sure it is that they are the ones that were sampled.

use std::fs::Metadata;
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Result, anyhow, bail, ensure};
use md5::{Digest, Md5};

use super::program::{ProfiledProgram, cause_as_caller};
use crate::sys::regular_file::{last_change, open_regular};
use crate::text::printable;

const MAX_BYTES: u64 = 32 << 20;
const TAB_WIDTH: usize = 4;

pub struct SourceText {
    text: String,
    checksum: [u8; 16],
    metadata: Metadata,
}

/// Each variant has its reason, as words that follow the file's name.
pub enum Likeness {
    Matches(&'static str),
    Doubtful(&'static str),
}

impl SourceText {
    pub fn read(path: &Path) -> Result<Self> {
        let file = open_regular(path).map_err(|error| anyhow!(cause_as_caller(&error)))?;
        let metadata = file.metadata()?;
        ensure!(metadata.len() <= MAX_BYTES, "it is past the limit of {} MiB", MAX_BYTES >> 20);
        // The files in `/proc` claim to be empty, and so are not read.
        let mut bytes = Vec::new();
        file.take(metadata.len()).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let text = if text.contains('\n') { text } else { text.replace('\r', "\n") };
        Ok(Self { text, checksum: Md5::digest(&bytes).into(), metadata })
    }

    /// Up to `count` lines from the one with the number `first`, made printable.
    pub fn lines(&self, first: u32, count: usize) -> Vec<String> {
        let lines = self.text.lines().skip(first.saturating_sub(1) as usize).take(count);
        lines.map(|line| printable(line.trim_end().replace('\t', &" ".repeat(TAB_WIDTH)))).collect()
    }

    pub fn has_line(&self, number: u32) -> bool {
        self.text.lines().count() >= number as usize
    }

    /// Whether none of these lines is empty or only a comment. The numbers are in order.
    pub fn has_code_on(&self, numbers: impl Iterator<Item = u32>) -> bool {
        let mut lines = (1..).zip(self.text.lines().map(str::trim));
        let mut sampled = numbers.filter_map(|number| lines.find(|&(at, _)| at >= number));
        sampled.all(|(_, it)| !(it.is_empty() || it.starts_with("//") || it.starts_with("# ")))
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.text.contains(word)
    }

    /// For a file that `program` was compiled from, under the path `recorded`. Fails if it is known
    /// to be another version.
    pub fn likeness_to(
        &self,
        program: &ProfiledProgram,
        recorded: &Path,
    ) -> Result<Option<Likeness>> {
        let sums = if program.doubt.is_none() { program.checksums(recorded) } else { Vec::new() };
        Ok(match sums[..] {
            [] => None,
            [only] if only == self.checksum => {
                Some(Likeness::Matches("has the checksum in the binary"))
            }
            _ if sums.contains(&self.checksum) => Some(Likeness::Doubtful(
                "is one of several versions that the binary was built from",
            )),
            _ => bail!(
                "its checksum is not the one in the binary; pass that version to --source-dir"
            ),
        })
    }

    /// For a file at its recorded path. `built` is when its binary was, if it has one.
    pub fn likeness_by_time(
        &self,
        recorded: Option<SystemTime>,
        built: Option<SystemTime>,
    ) -> Likeness {
        let modified = self.metadata.modified().ok();
        match (recorded, built) {
            (None, _) => Likeness::Doubtful("cannot be compared with a recording that has no time"),
            (Some(recorded), _) if last_change(&self.metadata) > recorded => {
                Likeness::Doubtful("has changed since the recording began")
            }
            (_, Some(built)) if modified > Some(built) => {
                Likeness::Doubtful("is newer than the binary")
            }
            (_, Some(_)) => Likeness::Matches("is older than the binary and the recording"),
            (_, None) => Likeness::Matches(
                "is older than the recording. It may not match if it was edited after the program was built or started, or if that ran in a container",
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> SourceText {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        SourceText::read(file.path()).unwrap()
    }

    #[test]
    fn lines_are_the_same_however_they_were_saved_and_stay_text() {
        for saved in ["a\n\tb\x1b[2J\n", "\u{feff}a\r\n\tb\x1b[2J\r\n", "a\r\tb\x1b[2J"] {
            assert_eq!(read(saved.as_bytes()).lines(1, 9), ["a", "    b\u{fffd}[2J"]);
        }
    }

    #[test]
    fn a_comment_is_no_code() {
        let source = read(b"a();\n  // b\n\n# c\n#d();\n");
        let has_code =
            [[1, 5], [1, 2], [3, 5], [4, 5]].map(|it| source.has_code_on(it.into_iter()));
        assert_eq!(has_code, [true, false, false, false]);
    }

    #[test]
    fn only_a_regular_file_within_the_limit_is_read() {
        let error = |path: &Path| SourceText::read(path).err().unwrap().to_string();
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(MAX_BYTES + 1).unwrap();
        assert!(error(file.path()).contains("limit of 32 MiB"));
        assert!(error(file.path().parent().unwrap()).contains("not a regular file"));
    }
}
