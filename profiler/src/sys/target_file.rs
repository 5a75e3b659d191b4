//! A file that a target has chosen. No call on it can hang the caller.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use nix::libc;

use super::blocking::{self, Subject};
use super::regular_file::{handle, reopen_if_regular};

/// The most that one call reads from a server, so that a slow link is not taken for a hang.
const REMOTE_READ_BYTES: usize = 256 << 10;
/// `f_type` of ext4, XFS, Btrfs, F2FS, ZFS, SquashFS, EROFS, tmpfs and ramfs, which ask no server.
const LOCAL_FILE_SYSTEMS: [u32; 9] = [
    0xef53,
    0x5846_5342,
    0x9123_683e,
    0xf2f5_2010,
    0x2fc1_2fc1,
    0x7371_7368,
    0xe0f5_e1e2,
    0x0102_1994,
    0x8584_58f6,
];

pub struct TargetFile {
    file: Arc<File>,
    /// None if the file is on a local disk or in memory, and so is read directly.
    remote: Option<RemoteClose>,
    pub is_on_overlay: bool,
}

/// Holds the last reference to a remote file, as closing it also asks the server.
struct RemoteClose {
    subject: Subject,
    file: Option<Arc<File>>,
}

/// A file that has been found but not opened, and what the kernel already knows about it.
pub struct Found {
    handle: OwnedFd,
    status: rustix::fs::Statx,
}

impl Found {
    /// Finds a file by a path of ours, which may be a link in `/proc`. The lookup may hang.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::new(handle(path)?)
    }

    /// `handle` was opened with `O_PATH`.
    pub(super) fn new(handle: OwnedFd) -> io::Result<Self> {
        use rustix::fs::{AtFlags, StatxFlags};
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
        let status = rustix::fs::statx(&handle, "", flags, StatxFlags::MODE | StatxFlags::UID)?;
        Ok(Self { handle, status })
    }

    /// Whether the file is that user's, or anyone may read it.
    pub(super) fn is_readable_by(&self, user: u32) -> bool {
        self.status.stx_uid == user || u32::from(self.status.stx_mode) & libc::S_IROTH != 0
    }

    pub fn open(self) -> io::Result<TargetFile> {
        let device = rustix::fs::makedev(self.status.stx_dev_major, self.status.stx_dev_minor);
        let subject = Subject::FileSystem(device);
        blocking::call(subject, move || {
            let file = Arc::new(reopen_if_regular(self.handle)?);
            let close = || RemoteClose { subject, file: Some(file.clone()) };
            let kind = rustix::fs::fstatfs(&file).map_or(0, |system| system.f_type as u32);
            let is_on_overlay = kind == libc::OVERLAYFS_SUPER_MAGIC as u32;
            let is_local =
                LOCAL_FILE_SYSTEMS.contains(&kind) || (is_on_overlay && has_extents(&file));
            Ok(TargetFile { remote: (!is_local).then(close), is_on_overlay, file })
        })
    }

    /// Opens without a time limit, for a path that the user has chosen and would rather wait for.
    pub(super) fn open_directly(self) -> io::Result<TargetFile> {
        reopen_if_regular(self.handle).map(TargetFile::from)
    }
}

/// Wraps a file of our own, or one that the user has named.
impl From<File> for TargetFile {
    fn from(file: File) -> Self {
        Self { file: Arc::new(file), remote: None, is_on_overlay: false }
    }
}

impl TargetFile {
    /// The descriptor, to pass on. Any call on it may hang, unless the file [is local](Self::is_local).
    pub fn descriptor(&self) -> &File {
        &self.file
    }

    pub fn is_local(&self) -> bool {
        self.remote.is_none()
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        let Some(remote) = &self.remote else { return self.file.metadata() };
        let file = self.file.clone();
        blocking::call(remote.subject, move || file.metadata())
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let Some(remote) = &self.remote else { return self.file.read_at(buffer, offset) };
        let (file, mut bytes) = (self.file.clone(), vec![0; buffer.len().min(REMOTE_READ_BYTES)]);
        let read = move || file.read_at(&mut bytes, offset).map(|length| (bytes, length));
        let (bytes, length) = blocking::call(remote.subject, read)?;
        buffer[..length].copy_from_slice(&bytes[..length]);
        Ok(length)
    }

    pub fn reader_at(&self, position: u64) -> Reader<'_> {
        Reader { file: self, position }
    }
}

impl Drop for RemoteClose {
    fn drop(&mut self) {
        blocking::discard(self.subject, self.file.take());
    }
}

/// A reader with its own position, because the descriptor is shared with other threads and processes.
pub struct Reader<'a> {
    file: &'a TargetFile,
    position: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.position)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::End(delta) => self.file.metadata()?.len().saturating_add_signed(delta),
            SeekFrom::Current(delta) => self.position.saturating_add_signed(delta),
        };
        Ok(self.position)
    }
}

/// Overlayfs hides what its layers are on, but passes this question down. FUSE and NFS refuse it.
#[allow(unsafe_code, reason = "rustix and nix have no wrapper for FS_IOC_FIEMAP")]
fn has_extents(file: &File) -> bool {
    const FS_IOC_FIEMAP: u32 = 0xc020_660b;
    // A `struct fiemap` that asks about the first byte, and has room for no extent.
    let mut query = [0_u64, 1, 0, 0];
    // SAFETY: without room for extents, the kernel only reads and writes these 32 bytes.
    unsafe { libc::ioctl(file.as_raw_fd(), FS_IOC_FIEMAP as _, query.as_mut_ptr()) == 0 }
}
