//! `jit-PID.dump`, in which a JIT compiler logs its code with the time at which it was placed.
//!
//! The format is in the kernel's `tools/perf/Documentation/jitdump-specification.txt`.

use std::io::{self, BufRead, BufReader, Read, Seek};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use rangemap::RangeMap;

use crate::sys::budget::Charge;
use crate::sys::clock::Time;
use crate::sys::target_file::TargetFile;
use crate::text::printable;

const MAGIC: u32 = 0x4a69_5444;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const MAX_NAME_BYTES: u64 = 4096;
/// The limit for names and ranges. Later records are not read, and later samples then get no name.
const MAX_BYTES: usize = 64 << 20;
/// About what an entry of one of the maps takes.
const ENTRY_BYTES: usize = 64;
/// The most earlier occupants of one address that are remembered.
const MAX_OCCUPANTS: usize = 32;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct FileHeader {
    magic: u32,
    _version: u32,
    size: u32,
    _machine_and_pid: [u32; 3],
    _time: u64,
    /// The only flag says that the times are a CPU's counter, which we cannot compare with ours.
    flags: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RecordHeader {
    kind: u32,
    size: u32,
    time: u64,
}

/// A piece of code, and when it came to its address.
#[derive(Clone)]
struct Occupant {
    since: Time,
    name: Arc<str>,
}

impl PartialEq for Occupant {
    fn eq(&self, other: &Self) -> bool {
        self.since == other.since && Arc::ptr_eq(&self.name, &other.name)
    }
}

impl Eq for Occupant {}

#[derive(Default)]
pub struct JitDump {
    /// How far the file has been read.
    position: u64,
    /// For each address, what has been there, the oldest first.
    occupants: RangeMap<u64, Arc<[Occupant]>>,
    /// The names by their index, for code that moves.
    names: HashMap<u64, Arc<str>>,
    bytes: usize,
    charge: Charge,
    /// There was no room for the next record.
    pub is_full: bool,
    /// The time of the last record. Later ones may still be in the writer's buffer.
    pub latest: Time,
    /// The file ends within a record, so there are later ones.
    is_unfinished: bool,
}

impl JitDump {
    /// Reads what has been added.
    pub fn refresh(&mut self, file: &TargetFile) {
        self.is_unfinished = true;
        let mut input = BufReader::new(file.reader_at(self.position));
        let mut read = || self.read(&mut input, file.metadata()?.len());
        if let Err(error) = read() {
            log::debug!("a jitdump file cannot be read to its end: {error}");
        }
    }

    pub fn has(&self, address: u64) -> bool {
        self.occupants.contains_key(&address)
    }

    /// None unless the same code was there for all that time.
    pub fn name_at(&self, address: u64, first: Time, last: Time) -> Option<&Arc<str>> {
        let occupant = self.occupants.get(&address)?.iter().rfind(|it| it.since <= last)?;
        (occupant.since <= first && (last <= self.latest || !self.is_unfinished))
            .then_some(&occupant.name)
    }

    pub fn read(&mut self, input: &mut BufReader<impl Read + Seek>, length: u64) -> io::Result<()> {
        self.is_unfinished = true;
        if self.position == 0 {
            let header: FileHeader = read(input)?;
            let rest = header.size.checked_sub(size_of::<FileHeader>() as u32);
            let rest = rest
                .filter(|_| header.magic == MAGIC && header.flags == 0)
                .ok_or(io::ErrorKind::InvalidData)?;
            input.seek_relative(rest.into())?;
            self.position = header.size.into();
        }
        while self.position < length {
            self.is_full =
                self.bytes >= MAX_BYTES || self.charge.resize(self.bytes as u64).is_err();
            if self.is_full {
                break;
            }
            let RecordHeader { kind, size, time } = read(input)?;
            let rest = u64::from(size)
                .checked_sub(size_of::<RecordHeader>() as u64)
                .ok_or(io::ErrorKind::InvalidData)?;
            self.latest = self.latest.max(Time(time));
            if self.position + u64::from(size) > length {
                return Ok(());
            }
            let mut record = input.take(rest);
            self.add(kind, Time(time), &mut record)?;
            let unread = record.limit();
            input.seek_relative(unread as i64)?;
            (self.position, self.bytes) =
                (self.position + u64::from(size), self.bytes + 2 * ENTRY_BYTES);
        }
        self.is_unfinished = self.position < length;
        Ok(())
    }

    fn add(&mut self, kind: u32, since: Time, record: &mut impl BufRead) -> io::Result<()> {
        let (start, size, name) = match kind {
            CODE_LOAD => {
                let ([_, _, start, size, index], mut name): ([u64; 5], _) =
                    (read(record)?, Vec::new());
                record.take(MAX_NAME_BYTES).read_until(0, &mut name)?;
                let name = Arc::<str>::from(printable(name.strip_suffix(&[0]).unwrap_or(&name)));
                self.bytes += name.len();
                self.names.insert(index, name.clone());
                (start, size, name)
            }
            CODE_MOVE => {
                let [_, _, _, start, size, index]: [u64; 6] = read(record)?;
                (start, size, self.names.get(&index).ok_or(io::ErrorKind::InvalidData)?.clone())
            }
            _ => return Ok(()),
        };
        let (range, new) = (start..start.saturating_add(size), Occupant { since, name });
        if !range.is_empty() {
            let before = self.occupants.overlapping(&range).map(|(held, before)| {
                let kept = &before[before.len().saturating_sub(MAX_OCCUPANTS)..];
                let part = held.start.max(range.start)..held.end.min(range.end);
                (part, kept.iter().chain([&new]).cloned().collect())
            });
            let before: Vec<(_, Arc<[_]>)> = before.take(MAX_OCCUPANTS).collect();
            self.bytes +=
                before.iter().map(|(_, all)| 2 * ENTRY_BYTES + size_of_val(&**all)).sum::<usize>();
            self.occupants.insert(range, [new].into());
            self.occupants.extend(before);
        }
        Ok(())
    }
}

fn read<T: Pod>(input: &mut impl Read) -> io::Result<T> {
    let mut value = T::zeroed();
    input.read_exact(bytemuck::bytes_of_mut(&mut value))?;
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(time: u64, start: u64, name: &str) -> Vec<u8> {
        let words = [(57 + name.len() as u64) << 32, time, 0, start, start, 16, time];
        [bytemuck::bytes_of(&words), name.as_bytes(), &[0]].concat()
    }

    fn dump(records: &[Vec<u8>], missing: usize) -> JitDump {
        let header = [MAGIC, 1, 40, 0, 0, 0, 0, 0, 0, 0];
        let bytes = [bytemuck::bytes_of(&header), &records.concat()].concat();
        let (mut dump, length) = (JitDump::default(), (bytes.len() - missing) as u64);
        dump.read(&mut BufReader::new(io::Cursor::new(bytes)), length).unwrap();
        dump
    }

    fn name(dump: &JitDump, address: u64, [first, last]: [u64; 2]) -> Option<&str> {
        dump.name_at(address, Time(first), Time(last)).map(|name| &**name)
    }

    #[test]
    fn an_address_has_the_name_of_its_time() {
        let moved = bytemuck::bytes_of(&[64 << 32 | 1, 30_u64, 0, 0, 108, 200, 16, 20]).to_vec();
        let dump = dump(&[load(10, 100, "old"), load(20, 108, "new"), moved], 0);
        let names = [[5, 5], [15, 15], [15, 25], [25, 99]].map(|times| name(&dump, 110, times));
        assert_eq!(names, [None, Some("old"), None, Some("new")]);
        assert_eq!([25, 35].map(|time| name(&dump, 200, [time; 2])), [None, Some("new")]);
    }

    #[test]
    fn ranges_that_split_each_other_take_bounded_memory() {
        let dump = dump(&Vec::from_iter((0..100_000).map(|n| load(n, n % 64, "f"))), 0);
        assert!(dump.is_unfinished && dump.bytes < MAX_BYTES + (1 << 20));
    }

    #[test]
    fn a_file_that_ends_within_a_record_names_nothing_later() {
        let dump = dump(&[load(10, 100, "old"), load(20, 100, "new")], 2);
        assert_eq!([15, 25].map(|time| name(&dump, 100, [time; 2])), [Some("old"), None]);
    }
}
