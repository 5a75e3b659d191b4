//! Tells whether an open file still has the contents that it was opened with.

use std::fs::Metadata;
use std::hash::BuildHasher;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use foldhash::quality::FixedState;

use crate::binary::Source;
use crate::sys::regular_file::last_change;

/// Linkers put the sizes of the segments, and mostly the build id, within this many bytes.
const HEAD_BYTES: u64 = 4096;

pub struct Version {
    written: Written,
    changed: SystemTime,
    /// The hash of the first bytes.
    head: u64,
}

/// Size and time of last write, both of which `cp -p` can keep.
type Written = (u64, i64, i64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    None,
    /// The file has been renamed, deleted or the like, or overwritten with one that has the same head.
    Status,
    Contents,
}

impl Version {
    pub fn of(file: &Source, metadata: &Metadata) -> Self {
        let (written, changed) = (written(metadata), last_change(metadata));
        Self { written, changed, head: head(file, metadata) }
    }

    pub fn change_in(&self, file: &Source) -> Change {
        let Ok(now) = file.metadata() else { return Change::Contents };
        if written(&now) != self.written {
            Change::Contents
        } else if last_change(&now) == self.changed {
            Change::None
        } else if head(file, &now) != self.head {
            Change::Contents
        } else {
            Change::Status
        }
    }
}

fn written(metadata: &Metadata) -> Written {
    (metadata.size(), metadata.mtime(), metadata.mtime_nsec())
}

fn head(file: &Source, metadata: &Metadata) -> u64 {
    FixedState::default().hash_one(file.read(0, metadata.size().min(HEAD_BYTES)).ok())
}
