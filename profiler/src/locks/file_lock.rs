//! Which locks on a file stand in the way of a request.
//!
//! `/proc/locks` only says who once took a lock. A `flock` or OFD lock belongs to the open file, which
//! that process may have passed on before it exited, so holders are read from each descriptor's fdinfo.

use std::ops::RangeInclusive;

use bytemuck::{Pod, Zeroable};

use super::open_files::DescriptorInfo;

const F_WRLCK: i16 = 1;
const SEEK_SET: i16 = 0;
const SEEK_CUR: i16 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileLock {
    pub class: LockClass,
    is_exclusive: bool,
    bytes: RangeInclusive<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockClass {
    Flock,
    /// A lock of `fcntl` or `lockf`, which belongs to a process.
    Posix,
    /// A lock of `fcntl` that belongs to an open file.
    Ofd,
}

/// The start of a `struct flock`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct LockRequest {
    kind: i16,
    whence: i16,
    padding: u32,
    start: i64,
    length: i64,
}

impl LockClass {
    pub fn label(self) -> &'static str {
        match self {
            Self::Flock => "flock",
            Self::Posix => "POSIX lock",
            Self::Ofd => "OFD lock",
        }
    }
}

impl FileLock {
    pub fn flock(is_exclusive: bool) -> Self {
        Self { class: LockClass::Flock, is_exclusive, bytes: 0..=i64::MAX }
    }

    /// None for a range that counts from the file's end, which may have moved since.
    pub fn requested(class: LockClass, request: LockRequest, position: i64) -> Option<Self> {
        let start = match request.whence {
            SEEK_SET => request.start,
            SEEK_CUR => request.start.checked_add(position)?,
            _ => return None,
        };
        let bytes = match request.length {
            0 => start..=i64::MAX,
            length @ 1.. => start..=start.checked_add(length - 1)?,
            length => start.checked_add(length)?..=start.checked_sub(1)?,
        };
        Some(Self { class, is_exclusive: request.kind == F_WRLCK, bytes })
    }

    pub fn held_through(descriptor: &DescriptorInfo) -> impl Iterator<Item = Self> {
        descriptor.values("lock:").filter_map(Self::parse)
    }

    /// Whether two different owners cannot have these locks at once.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.class == LockClass::Flock) == (other.class == LockClass::Flock)
            && (self.is_exclusive || other.is_exclusive)
            && self.bytes.start() <= other.bytes.end()
            && other.bytes.start() <= self.bytes.end()
    }

    /// Parses a line such as `1: POSIX  ADVISORY  WRITE 3568 fd:00:2531452 0 EOF`.
    fn parse(line: &str) -> Option<Self> {
        let [_, class, _, access, _, _, start, end] = Vec::from_iter(line.split_whitespace())[..]
        else {
            return None;
        };
        let class = match class {
            "FLOCK" => LockClass::Flock,
            "POSIX" => LockClass::Posix,
            "OFDLCK" => LockClass::Ofd,
            _ => return None,
        };
        let end = if end == "EOF" { i64::MAX } else { end.parse().ok()? };
        Some(Self { class, is_exclusive: access == "WRITE", bytes: start.parse().ok()?..=end })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_overlapping_locks_of_one_family_conflict() {
        let info = DescriptorInfo(
            "pos:\t0\nlock:\t1: POSIX  ADVISORY  WRITE 35 fd:00:25 10 19\n\
             lock:\t2: OFDLCK ADVISORY  READ -1 fd:00:25 30 EOF\n\
             lock:\t3: FLOCK  ADVISORY  READ 35 fd:00:25 0 EOF\n\
             lock:\t4: LEASE  ACTIVE    READ 35 fd:00:25 0 EOF"
                .into(),
        );
        let in_the_way = |wanted: FileLock| {
            let held = FileLock::held_through(&info).filter(|it| it.conflicts_with(&wanted));
            Vec::from_iter(held.map(|it| it.class))
        };
        let posix = |kind, start, length| {
            let request = LockRequest { kind, whence: SEEK_CUR, padding: 0, start, length };
            FileLock::requested(LockClass::Posix, request, 5).unwrap()
        };
        assert_eq!(in_the_way(posix(F_WRLCK, 0, 0)), [LockClass::Posix, LockClass::Ofd]);
        assert_eq!(in_the_way(posix(0, 0, 0)), [LockClass::Posix]);
        assert_eq!(in_the_way(posix(F_WRLCK, 15, 10)), []);
        assert_eq!(in_the_way(posix(F_WRLCK, 15, -1)), [LockClass::Posix]);
        assert_eq!(in_the_way(FileLock::flock(true)), [LockClass::Flock]);
        assert_eq!(in_the_way(FileLock::flock(false)), []);
    }
}
