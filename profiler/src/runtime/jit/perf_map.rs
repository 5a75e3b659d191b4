//! `/tmp/perf-PID.map`, in which a JIT compiler lists its code as `START SIZE name` lines.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::code_names::CodeNames;
use crate::binary::Trouble;
use crate::process::PerfMapLocation;
use crate::sys::allowance::Allowance;
use crate::sys::backoff::Backoff;
use crate::sys::clock::Time;
use crate::sys::target_file::TargetFile;
use crate::text::printable;

/// The most that is read at once.
const MAX_UNREAD_BYTES: u64 = 256 << 20;
/// The rest of a longer line is skipped.
const MAX_LINE_BYTES: u64 = 64 << 10;
/// A process's start and a file's last write are both known only to a clock tick.
const CLOCK_SLACK: Duration = Duration::from_millis(50);
const LONGEST_RETRY_WAIT: Duration = Duration::from_mins(10);

pub struct PerfMap {
    place: Arc<PerfMapLocation>,
    file: Option<TargetFile>,
    contents: Contents,
    /// Why the map has no names until `retry` is due. A line that was not read may override any other.
    pub trouble: Option<Trouble>,
    retry: Backoff,
    /// A map that is written anew is read anew, which must not go on at each poll.
    reading_time: Allowance,
}

#[derive(Default)]
struct Contents {
    names: CodeNames,
    /// How far the file has been read, and the line, or part of a long line, that ended there.
    position: u64,
    last_line: Vec<u8>,
}

impl PerfMap {
    pub fn new(place: Arc<PerfMapLocation>) -> Self {
        let (file, contents, trouble, retry, reading_time) = Default::default();
        Self { place, file, contents, trouble, retry, reading_time }
    }

    /// None if the address may have had other code at `time`.
    pub fn name_at(&self, address: u64, time: Time) -> Option<&Arc<str>> {
        self.contents.names.at(address, time)
    }

    pub fn shown_path(&self) -> String {
        format!("/tmp/{}", self.place.name)
    }

    /// Reads what has been added. A later line overrides an earlier one, as code is moved and freed.
    pub fn refresh(&mut self) {
        if !self.retry.is_due() {
            return;
        }
        let started = Instant::now();
        self.file = self.open(&self.place.name).or(self.file.take());
        let read = match &self.file {
            Some(_) if self.reading_time.is_spent() => Err(io::ErrorKind::TimedOut.into()),
            Some(file) => self.contents.read_new_lines(file),
            None => Ok(()),
        };
        self.reading_time.spend(started.elapsed());
        self.trouble = read.err().map(|error| {
            log::debug!("{}: {error}", self.shown_path());
            self.contents = Contents::default();
            self.retry.fail_costing(started.elapsed(), LONGEST_RETRY_WAIT);
            if error.kind() == io::ErrorKind::OutOfMemory {
                Trouble::NoMemory
            } else {
                Trouble::Slow
            }
        });
    }

    /// The jitdump file that has the map's folder and pid. .NET does not map its own.
    pub fn jitdump_beside(&self) -> Option<TargetFile> {
        self.open(&self.place.name.replace("perf-", "jit-").replace(".map", ".dump"))
    }

    /// `/tmp` is open to all, and an earlier process may have had this pid.
    fn open(&self, name: &str) -> Option<TargetFile> {
        let file = self.place.folder.as_ref()?.open(Path::new(name)).ok()?;
        let metadata = file.metadata().ok()?;
        let is_trusted = [0, self.place.owner].contains(&metadata.uid()) && metadata.nlink() == 1;
        (is_trusted && metadata.modified().ok()? >= self.place.process_started - CLOCK_SLACK)
            .then_some(file)
    }
}

impl Contents {
    fn read_new_lines(&mut self, file: &TargetFile) -> io::Result<()> {
        // The JVM writes the whole map anew each time.
        let (mut line, length) = (Vec::new(), self.last_line.len() as u64);
        file.reader_at(self.position - length).take(length).read_to_end(&mut line)?;
        if line != self.last_line {
            (self.position, self.last_line) = (0, Vec::new());
        }
        let unread = file.metadata()?.len().saturating_sub(self.position);
        if unread > MAX_UNREAD_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut lines = BufReader::new(file.reader_at(self.position).take(unread));
        loop {
            line.clear();
            (&mut lines).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
            // A line without its end is still being written.
            if !line.ends_with(b"\n") && (line.len() as u64) < MAX_LINE_BYTES {
                return Ok(());
            }
            if self.last_line.last().is_none_or(|&byte| byte == b'\n')
                && let Some((range, name)) = parse(&line)
            {
                self.names.add(range, name).map_err(|_| io::ErrorKind::OutOfMemory)?;
            }
            self.position += line.len() as u64;
            std::mem::swap(&mut self.last_line, &mut line);
        }
    }
}

pub fn parse(line: &[u8]) -> Option<(Range<u64>, Arc<str>)> {
    let line = String::from_utf8_lossy(line);
    let hex = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
    let (start, rest) =
        line.trim_start_matches('\u{feff}').trim().split_once(char::is_whitespace)?;
    let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
    let range = hex(start)?..hex(start)?.checked_add(hex(size)?)?;
    (!range.is_empty()).then(|| (range, printable(name.trim_start()).into()))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn reads_the_lines_that_runtimes_write() {
        assert_eq!(
            parse(b"1f00 a0 JS:*work a.js:1\n"),
            Some((0x1f00..0x1fa0, "JS:*work a.js:1".into()))
        );
        assert_eq!(
            parse(b"0x001f00 0x0010 void A.b()\r\n"),
            Some((0x1f00..0x1f10, "void A.b()".into()))
        );
    }

    #[test]
    fn a_line_without_an_end_is_read_only_once() {
        let mut file = tempfile::tempfile().unwrap();
        let (mut contents, target) = (Contents::default(), file.try_clone().unwrap().into());
        write!(file, "10 8 {}", "f".repeat(3 * MAX_LINE_BYTES as usize - 5)).unwrap();
        contents.read_new_lines(&target).unwrap();
        assert_eq!(contents.position, 3 * MAX_LINE_BYTES);
        write!(file, "20 8 same line\n30 8 next\n").unwrap();
        contents.read_new_lines(&target).unwrap();
        let is_named = |address| contents.names.at(address, Time::now()).is_some();
        assert_eq!([0x10, 0x20, 0x30].map(is_named), [true, false, true]);
    }

    #[test]
    fn skips_invalid_lines() {
        for line in
            ["", "1f00", "1f00 10", "1f00 0 empty", "xyz 10 name", "ffffffffffffffff 2 wraps"]
        {
            assert_eq!(parse(line.as_bytes()), None, "{line:?}");
        }
    }
}
