//! Regular files, and opening nothing else by mistake.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{self, CWD, FileType, Mode, OFlags};

/// Refers to a file without opening it.
pub(super) const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// Opens a regular file by a path of ours, which may be a link in `/proc`.
pub fn open_regular(path: &Path) -> io::Result<File> {
    reopen_if_regular(handle(path)?)
}

/// When the file or its status last changed. Unlike the time of modification, no copy keeps this.
pub fn last_change(metadata: &Metadata) -> SystemTime {
    // A file server can give any time, even one that `SystemTime` cannot hold.
    let seconds = metadata.ctime().clamp(0, 1 << 40) as u64;
    UNIX_EPOCH + Duration::new(seconds, metadata.ctime_nsec() as u32)
}

pub(super) fn handle(path: &Path) -> io::Result<OwnedFd> {
    Ok(fs::openat(CWD, path, HANDLE, Mode::empty())?)
}

/// The path by which this process can open a descriptor's file again.
pub fn path_of(descriptor: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_fd().as_raw_fd()).into()
}

/// Merely opening a FIFO blocks, and opening a device can set it off, so the type comes first.
pub(super) fn reopen_if_regular(handle: OwnedFd) -> io::Result<File> {
    let kind = match FileType::from_raw_mode(fs::fstat(&handle)?.st_mode) {
        // Non-blocking, so that the owner's lease on the file cannot hold us up.
        FileType::RegularFile => {
            let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
            return Ok(fs::open(path_of(&handle), flags, Mode::empty())?.into());
        }
        FileType::Fifo => "a FIFO",
        FileType::Directory => "a directory",
        FileType::Socket => "a socket",
        _ => "a device",
    };
    Err(io::Error::other(format!("{kind}, not a regular file")))
}
