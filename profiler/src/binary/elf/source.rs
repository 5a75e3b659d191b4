//! The bytes of a binary, and what they cost us. Files are read, never mapped: one that shrinks must
//! not raise SIGBUS.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use object::ReadCache;

use crate::binary::error::{Error, MAX_TABLE_BYTES, Trouble};
use crate::sys::allowance::Allowance;
use crate::sys::budget::{Charge, NoRoom};
use crate::sys::clock::thread_cpu_time;
use crate::sys::target_file::{Reader, TargetFile};

/// A larger read must fit the memory budget, even if its bytes are soon dropped.
const SMALL_READ_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub struct Source(Arc<Shared>);

struct Shared {
    file: TargetFile,
    trouble: OnceLock<Trouble>,
    cpu_time: Mutex<Allowance>,
}

impl From<TargetFile> for Source {
    fn from(file: TargetFile) -> Self {
        Self(Arc::new(Shared { file, trouble: OnceLock::new(), cpu_time: Mutex::default() }))
    }
}

impl From<File> for Source {
    fn from(file: File) -> Self {
        TargetFile::from(file).into()
    }
}

impl Source {
    pub fn file(&self) -> &TargetFile {
        &self.0.file
    }

    pub fn metadata(&self) -> io::Result<std::fs::Metadata> {
        self.checked(self.file().metadata())
    }

    pub fn len(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    pub fn read(&self, offset: u64, length: u64) -> Result<Vec<u8>, Error> {
        if length > MAX_TABLE_BYTES {
            return Err(Error::TooLarge(length));
        }
        let _while_reading =
            (length > SMALL_READ_BYTES).then(|| self.charge(length)).transpose()?;
        let mut bytes = vec![0; length as usize];
        self.cursor_at(offset).read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// The file's first failure. Most parsers take a failed read for missing data, so their answers
    /// only hold while this is None.
    pub fn trouble(&self) -> Option<Trouble> {
        self.0.trouble.get().copied()
    }

    pub fn set_aside(&self, trouble: Trouble) {
        self.0.trouble.get_or_init(|| trouble);
    }

    /// Takes `bytes` from the memory budget. The file is set aside if there is no room.
    pub fn charge(&self, bytes: u64) -> Result<Charge, NoRoom> {
        let mut charge = Charge::default();
        self.grow(&mut charge, bytes).map(|()| charge)
    }

    /// Adds `bytes` to a charge. The file is set aside if there is no room.
    pub fn grow(&self, charge: &mut Charge, bytes: u64) -> Result<(), NoRoom> {
        charge.grow(bytes).inspect_err(|_| self.set_aside(Trouble::NoMemory))
    }

    /// Runs `work` on the file's data. The file is set aside once all such work has taken too long.
    pub fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let started = thread_cpu_time();
        let result = work();
        let mut allowance = self.cpu_time();
        allowance.spend(thread_cpu_time().saturating_sub(started));
        if allowance.is_spent() {
            self.set_aside(Trouble::Slow);
        }
        result
    }

    /// Whether so much time has passed that the file's [timed](Self::timed) work could be afforded
    /// again.
    pub fn has_rested(&self) -> bool {
        self.cpu_time().is_full()
    }

    /// A view for `object`, which keeps what it reads until the view is dropped.
    pub(super) fn view(&self) -> ReadCache<Cursor<'_>> {
        ReadCache::new(self.cursor_at(0))
    }

    fn cursor_at(&self, position: u64) -> Cursor<'_> {
        Cursor { source: self, reader: self.file().reader_at(position) }
    }

    fn cpu_time(&self) -> MutexGuard<'_, Allowance> {
        self.0.cpu_time.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An offset that is out of range is the fault of the file's contents, and any other error is not.
    fn checked<T>(&self, result: io::Result<T>) -> io::Result<T> {
        use io::ErrorKind::{Interrupted, InvalidInput};
        if result.as_ref().is_err_and(|error| !matches!(error.kind(), InvalidInput | Interrupted)) {
            self.set_aside(Trouble::Slow);
        }
        result
    }
}

pub(super) struct Cursor<'a> {
    source: &'a Source,
    reader: Reader<'a>,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.checked(self.reader.read(buffer))
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.source.checked(self.reader.seek(to))
    }
}
