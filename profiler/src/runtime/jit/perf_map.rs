//! `/tmp/perf-PID.map`, in which a JIT compiler lists its code as `START SIZE name` lines.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rangemap::RangeMap;

use crate::process::PerfMapLocation;
use crate::sys::clock::Time;
use crate::text::printable;

/// What comes after this much of a map is not read.
const MAX_BYTES: u64 = 256 << 20;
/// A process's start and a file's last write are both known only to a clock tick.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

pub struct PerfMap {
    place: Arc<PerfMapLocation>,
    file: Option<File>,
    /// How far the file has been read, and the line that ended there.
    position: u64,
    last_line: Vec<u8>,
    /// Each name, and the time from which it is known to hold. A map has no times of its own.
    names: RangeMap<u64, (Arc<str>, Time)>,
}

impl PerfMap {
    pub fn new(place: Arc<PerfMapLocation>) -> Self {
        Self { place, file: None, position: 0, last_line: Vec::new(), names: RangeMap::new() }
    }

    /// None if the address may have had other code at `time`.
    pub fn name_at(&self, address: u64, time: Time) -> Option<&Arc<str>> {
        self.names.get(&address).filter(|(_, since)| *since <= time).map(|(name, _)| name)
    }

    /// Whether nothing but this map still refers to its process.
    pub fn is_orphaned(&self) -> bool {
        Arc::strong_count(&self.place) == 1
    }

    /// Reads what has been added. A later line overrides an earlier one, as code is moved and freed.
    pub fn refresh(&mut self) {
        self.file = self.open(&self.place.name).or(self.file.take());
        if let Err(error) = self.read_new_lines() {
            log::debug!("/tmp/{}: {error}", self.place.name);
        }
    }

    /// The jitdump file that has the map's folder and pid. .NET does not map its own.
    pub fn jitdump_beside(&self) -> Option<File> {
        self.open(&self.place.name.replace("perf-", "jit-").replace(".map", ".dump"))
    }

    /// `/tmp` is open to all, and an earlier process may have had this pid.
    fn open(&self, name: &str) -> Option<File> {
        let file = self.place.folder.as_ref()?.open(Path::new(name)).ok()?;
        let metadata = file.metadata().ok()?;
        let is_trusted = [0, self.place.owner].contains(&metadata.uid()) && metadata.nlink() == 1;
        (is_trusted && metadata.modified().ok()? + CLOCK_SLACK >= self.place.process_started)
            .then_some(file)
    }

    fn read_new_lines(&mut self) -> std::io::Result<()> {
        let Some(mut file) = self.file.as_ref() else { return Ok(()) };
        // The JVM writes the whole map anew each time.
        let mut line = Vec::new();
        file.seek(SeekFrom::Start(self.position - self.last_line.len() as u64))?;
        file.take(self.last_line.len() as u64).read_to_end(&mut line)?;
        if line != self.last_line {
            (self.position, self.last_line) = (file.seek(SeekFrom::Start(0))?, Vec::new());
        }
        let mut lines = BufReader::new(file.take(MAX_BYTES.saturating_sub(self.position)));
        loop {
            line.clear();
            lines.read_until(b'\n', &mut line)?;
            // A line without its end is still being written.
            if !line.ends_with(b"\n") {
                return Ok(());
            }
            parse(&line).into_iter().for_each(|(range, name)| add(&mut self.names, range, name));
            self.position += line.len() as u64;
            std::mem::swap(&mut self.last_line, &mut line);
        }
    }
}

/// A name that replaces another only holds from now on.
fn add(names: &mut RangeMap<u64, (Arc<str>, Time)>, range: Range<u64>, name: Arc<str>) {
    let others = names.overlapping(&range).filter(|(_, (old, _))| *old != name);
    let reused = others.map(|(old, _)| old.start.max(range.start)..old.end.min(range.end));
    let reused = Vec::from_iter(reused.map(|part| (part, (name.clone(), Time::now()))));
    let fresh =
        Vec::from_iter(names.gaps(&range).map(|part| (part, (name.clone(), Time::default()))));
    names.extend(reused.into_iter().chain(fresh));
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
    fn a_new_name_is_not_given_to_earlier_samples() {
        let mut names = RangeMap::new();
        add(&mut names, 0..20, "old".into());
        let before = Time::now();
        add(&mut names, 10..30, "new".into());
        let held = |address| names.get(&address).map(|(name, since)| (&**name, *since <= before));
        assert_eq!([5, 15, 25].map(held), [("old", true), ("new", false), ("new", true)].map(Some));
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
