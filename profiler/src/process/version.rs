//! Tells whether an open file still has the contents that it was opened with.
//!
//! `cp -p` can keep a file's size and time of last write. Only its ctime then moves, as it also does
//! for a rename or a deletion, so a fingerprint has to tell these apart.

use std::fs::Metadata;
use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use foldhash::quality::FixedState;
use rustix::time::{ClockId, clock_getres};

use crate::binary::{Layout, Source};
use crate::sys::regular_file::last_change;

/// A file this new is still in the page cache, and is the likeliest to be deleted or written again.
const MAX_HASHED_AGE: Duration = Duration::from_mins(1);
const MAX_HASHED_BYTES: u64 = 16 << 20;
const HASHED_BYTES_PER_READ: u64 = 64 << 10;
/// A shorter note holds a constant, such as Bazel's `redacted`.
const GO_NOTE_BYTES: Range<u64> = 64..1024;
/// FAT's is the longest of the file systems that keep no fractions of a second.
const LONGEST_TICK: Duration = Duration::from_secs(2);

pub struct Version {
    opened: Stamp,
    opened_at: SystemTime,
    fingerprint: Option<Fingerprint>,
    /// The last stamp under which the contents were found to be the same.
    verified: Mutex<Option<Stamp>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// Most likely a rename, a deletion or the like, but nothing proves it.
    Status,
    Contents,
}

/// What `stat` says about a file's contents.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    size: u64,
    written: Option<SystemTime>,
    created: Option<SystemTime>,
    changed: SystemTime,
    /// The kernel rounds the times down by up to this much.
    tick: Duration,
}

enum Fingerprint {
    BuildId(Vec<u8>),
    Hash(u64),
}

impl Version {
    pub fn of(file: &Source, metadata: &Metadata) -> Self {
        let opened = Stamp::of(metadata);
        let verified = Mutex::new(opened.is_settled().then_some(opened));
        let is_cheap_to_hash = opened.is_newer_than(MAX_HASHED_AGE)
            && opened.size <= MAX_HASHED_BYTES
            && file.file().is_local();
        let hashed = || is_cheap_to_hash.then(|| hash(file, opened.size))?.map(Fingerprint::Hash);
        let fingerprint = build_id(file).map(Fingerprint::BuildId).or_else(hashed);
        Self { opened, opened_at: SystemTime::now(), fingerprint, verified }
    }

    /// Whether a process that mapped the file at `time` has certainly run this version.
    pub fn was_current_at(&self, time: SystemTime, file: &Source) -> bool {
        let Ok(now) = file.metadata().map(|it| Stamp::of(&it)) else { return false };
        // The first needs no trust in the file's times, which may be by a server's clock.
        let is_unchanged_since =
            (now == self.opened && self.opened_at <= time) || !now.may_have_changed_after(time);
        // A patch may leave the build id as it is.
        is_unchanged_since
            && now.written == self.opened.written
            && self.change_to(now, file).is_none()
    }

    pub fn change_in(&self, file: &Source) -> Option<Change> {
        file.metadata().map_or(Some(Change::Contents), |now| self.change_to(Stamp::of(&now), file))
    }

    fn change_to(&self, now: Stamp, file: &Source) -> Option<Change> {
        let verified = || self.verified.lock().unwrap_or_else(PoisonError::into_inner);
        if *verified() == Some(now) {
            return None;
        }
        let is_settled = now.is_settled();
        let change = match &self.fingerprint {
            _ if now.size != self.opened.size => Some(Change::Contents),
            Some(it) => (!it.matches(file, now.size)).then_some(Change::Contents),
            None if now.written != self.opened.written => Some(Change::Contents),
            None => (now != self.opened).then_some(Change::Status),
        };
        if change.is_none() && is_settled {
            *verified() = Some(now);
        }
        change
    }
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let of_kernel = || clock_getres(ClockId::RealtimeCoarse).try_into().unwrap_or(LONGEST_TICK);
        Self {
            size: metadata.size(),
            written: metadata.modified().ok(),
            created: metadata.created().ok(),
            changed: last_change(metadata),
            tick: if metadata.ctime_nsec() == 0 { LONGEST_TICK } else { of_kernel() },
        }
    }

    /// Whether the file may have changed in any way, be it only by `chmod`.
    pub fn may_have_changed_after(&self, time: SystemTime) -> bool {
        // A change in the future is by another clock, and says nothing by itself.
        self.changed + self.tick > time
            && (self.changed <= SystemTime::now() || self.written > Some(time))
    }

    /// Whether the file has been written, or its inode has gone to a new file.
    pub fn was_written_after(&self, time: SystemTime) -> bool {
        let since = time..=SystemTime::now();
        since.contains(&self.changed)
            && [self.written, self.created].iter().flatten().any(|it| since.contains(it))
    }

    /// Until a tick has passed, a write may leave the stamp as it is.
    fn is_settled(&self) -> bool {
        !self.is_newer_than(self.tick)
    }

    fn is_newer_than(&self, age: Duration) -> bool {
        self.changed.elapsed().is_ok_and(|it| it < age)
    }
}

impl Fingerprint {
    fn matches(&self, file: &Source, size: u64) -> bool {
        match self {
            Self::BuildId(id) => build_id(file).as_ref() == Some(id),
            Self::Hash(old) => hash(file, size) == Some(*old),
        }
    }
}

/// Before 1.24, Go writes only an id of its own.
fn build_id(file: &Source) -> Option<Vec<u8>> {
    let layout = file.timed(|| Layout::parse(file)).ok()?;
    let of_go = || {
        let note =
            layout.section(".note.go.buildid").filter(|it| GO_NOTE_BYTES.contains(&it.size))?;
        file.read(note.offset.0, note.size).ok()
    };
    layout.build_id.clone().map(String::into_bytes).or_else(of_go)
}

fn hash(file: &Source, size: u64) -> Option<u64> {
    file.timed(|| {
        let mut hasher = FixedState::default().build_hasher();
        for offset in (0..size).step_by(HASHED_BYTES_PER_READ as usize) {
            hasher.write(&file.read(offset, HASHED_BYTES_PER_READ.min(size - offset)).ok()?);
        }
        Some(hasher.finish())
    })
}
