//! Tells whether an open file still has the contents that it was opened with.
//!
//! `cp -p` can keep a file's size and time of last write. Only its ctime then moves, as it also does
//! for a rename or a deletion, so a fingerprint has to tell these apart.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_getres};

use super::fingerprint::Fingerprint;
use crate::binary::Source;
use crate::sys::regular_file::last_change;

/// FAT's is the longest of the file systems that keep no fractions of a second.
const LONGEST_TICK: Duration = Duration::from_secs(2);

pub struct Version {
    opened: Stamp,
    opened_at: SystemTime,
    fingerprint: Option<Fingerprint>,
    /// The last stamp under which the contents were found to be the same.
    verified: Mutex<Option<Stamp>>,
}

/// What `stat` says about a file's contents.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    size: u64,
    written: Option<SystemTime>,
    created: Option<SystemTime>,
    changed: SystemTime,
    pub is_deleted: bool,
    /// The kernel rounds the times down by up to this much.
    tick: Duration,
}

impl Version {
    pub fn of(file: &Source, metadata: &Metadata) -> Self {
        let opened = Stamp::of(metadata);
        let verified = Mutex::new(opened.is_settled().then_some(opened));
        Self { opened, opened_at: SystemTime::now(), fingerprint: Fingerprint::of(file), verified }
    }

    /// Whether a process that mapped the file at `time` has certainly run this version.
    pub fn was_current_at(&self, time: SystemTime, file: &Source) -> bool {
        let Ok(now) = file.metadata().map(|it| Stamp::of(&it)) else { return false };
        // An unchanged stamp needs no trust in the file's times, which may be by a server's clock.
        let is_unchanged_since =
            (now == self.opened && self.opened_at <= time) || !now.may_have_changed_after(time);
        // A patch may leave the build id as it is.
        is_unchanged_since && now.written == self.opened.written && self.is_same(now, file)
    }

    pub fn is_current(&self, file: &Source) -> bool {
        file.metadata().is_ok_and(|now| self.is_same(Stamp::of(&now), file))
    }

    fn is_same(&self, now: Stamp, file: &Source) -> bool {
        let verified = || self.verified.lock().unwrap_or_else(PoisonError::into_inner);
        if *verified() == Some(now) {
            return true;
        }
        let is_settled = now.is_settled();
        let is_same = match self.fingerprint {
            Some(_) => now.size == self.opened.size && Fingerprint::of(file) == self.fingerprint,
            None => now == self.opened,
        };
        if is_same && is_settled {
            *verified() = Some(now);
        }
        is_same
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
            is_deleted: metadata.nlink() == 0,
            tick: if metadata.ctime_nsec() == 0 { LONGEST_TICK } else { of_kernel() },
        }
    }

    /// Whether the file may have changed in any way, be it only by `chmod`.
    pub fn may_have_changed_after(&self, time: SystemTime) -> bool {
        // A change in the future is by another clock, and says nothing by itself.
        self.changed + self.tick > time
            && (self.changed <= SystemTime::now() || self.written > Some(time))
    }

    /// Whether the file has certainly changed, and its deletion does not explain that.
    /// A `chmod` counts, as `cp -p` looks the same.
    pub fn has_changed_after(&self, time: SystemTime) -> bool {
        let since = time..=SystemTime::now();
        let was_written =
            [self.written, self.created].iter().flatten().any(|it| since.contains(it));
        since.contains(&self.changed) && (was_written || !self.is_deleted)
    }

    /// Until a tick has passed, a write may leave the stamp as it is.
    fn is_settled(&self) -> bool {
        !self.changed.elapsed().is_ok_and(|age| age < self.tick)
    }
}
