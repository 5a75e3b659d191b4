//! Opens files that any user may control, as a process with its own root sees them.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{self, Dir, Mode, OFlags, ResolveFlags};

use super::blocking::{self, Subject};
use super::regular_file::HANDLE;
use super::target_file::{Found, TargetFile};

/// A root directory. Neither `..` nor a symbolic link leads out of it.
#[derive(Clone)]
pub struct ConfinedDir {
    handle: Arc<OwnedFd>,
    /// What is blamed for a path that hangs. None where the user has chosen the paths.
    subject: Option<Subject>,
    /// The user who has chosen the paths, if only files that they may read are to be opened.
    reader: Option<u32>,
}

impl ConfinedDir {
    pub fn host() -> io::Result<Self> {
        Self::at(Path::new("/"))
    }

    pub fn of_process(pid: u32) -> io::Result<Self> {
        Ok(Self::at(Path::new(&format!("/proc/{pid}/root")))?.blaming(Subject::Process(pid)))
    }

    fn at(path: &Path) -> io::Result<Self> {
        let handle = fs::open(path, HANDLE | OFlags::DIRECTORY, Mode::empty())?.into();
        Ok(Self { handle, subject: None, reader: None })
    }

    pub fn blaming(&self, subject: Subject) -> Self {
        Self { subject: Some(subject), ..self.clone() }
    }

    /// Our own rights are not lent to `user`: only their files are opened, and those that all may read.
    pub fn on_behalf_of(self, user: u32) -> Self {
        Self { reader: Some(user), ..self }
    }

    /// A mount id and an inode, which are equal for two roots that show the same files.
    pub fn identity(&self) -> io::Result<(u64, u64)> {
        let wanted = fs::StatxFlags::MNT_ID | fs::StatxFlags::INO;
        let flags = fs::AtFlags::EMPTY_PATH | fs::AtFlags::STATX_DONT_SYNC;
        let status = fs::statx(&self.handle, "", flags, wanted)?;
        Ok((status.stx_mnt_id, status.stx_ino))
    }

    /// Opens a regular file for reading.
    pub fn open(&self, path: &Path) -> io::Result<TargetFile> {
        let found = self.resolve(path, HANDLE, Found::new)?;
        if self.reader.is_some_and(|user| !found.is_readable_by(user)) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        if self.subject.is_some() { found.open() } else { found.open_directly() }
    }

    /// A directory as a root of its own, which stays reachable after it has been unmounted.
    pub fn enter(&self, directory: &Path) -> io::Result<Self> {
        let handle = self.resolve(directory, HANDLE | OFlags::DIRECTORY, Ok)?.into();
        Ok(Self { handle, ..*self })
    }

    pub fn has(&self, path: &Path) -> bool {
        self.resolve(path, HANDLE, Ok).is_ok()
    }

    /// Reads a regular file of at most `limit` bytes.
    pub fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let file = self.open(path)?;
        let length = file.metadata()?.len();
        if length > limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut bytes = Vec::with_capacity(length as usize);
        file.reader_at(0).take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The paths in a directory, sorted. Empty if it cannot be read.
    pub fn list(&self, directory: &Path) -> Vec<PathBuf> {
        const MAX_ENTRIES: usize = 100_000;
        let names = |handle| {
            let entries = Dir::new(handle)?.map_while(Result::ok).take(MAX_ENTRIES);
            Ok(Vec::from_iter(entries.map(|entry| entry.file_name().to_bytes().to_vec())))
        };
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let mut names = self.resolve(directory, flags, names).unwrap_or_default();
        names.retain(|name| !matches!(&name[..], b"." | b".."));
        names.sort_unstable();
        names.iter().map(|name| directory.join(std::ffi::OsStr::from_bytes(name))).collect()
    }

    /// `then` runs on the same thread as the lookup, so it may hang too.
    fn resolve<T: Send + 'static>(
        &self,
        path: &Path,
        flags: OFlags,
        then: impl FnOnce(OwnedFd) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (root, path) = (self.handle.clone(), path.to_owned());
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let work = move || then(fs::openat2(&root, path, flags, Mode::empty(), confined)?);
        match self.subject {
            Some(subject) => blocking::call(subject, work),
            None => work(),
        }
    }
}
