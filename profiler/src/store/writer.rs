//! The one process that adds to a store and expires its windows.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use super::{FORMAT, FORMAT_FILE, Store, WINDOWS, Window};
use crate::clock::since_boot;
use crate::text::{cause, printable_path};

const PARTIAL: &str = ".partial-";
/// A file takes whole blocks.
const BLOCK_BYTES: u64 = 4096;

#[derive(Clone, Copy)]
pub struct Limits {
    pub age: Duration,
    pub bytes: u64,
}

pub struct Writer {
    store: Store,
    limits: Limits,
    held: VecDeque<Held>,
    bytes: u64,
    last_number: u64,
    _lock: File,
}

/// When each window ended, on a clock that cannot be set. One writer hands it on to the next.
#[derive(Default)]
pub struct Ends(HashMap<(u64, i64), SignedDuration>);

struct Held {
    window: Window,
    bytes: u64,
    /// Since boot, so that setting the clock forward does not wipe out the history.
    ended: SignedDuration,
}

impl Writer {
    pub fn open(directory: &Path, limits: Limits, known: &Ends) -> Result<Self> {
        let shown = printable_path(directory);
        let unusable = |error: io::Error| {
            anyhow!(
                "cannot write the store {shown}: {}; set `store` to another path",
                cause(&error)
            )
        };
        let create = |path: &Path| DirBuilder::new().recursive(true).mode(0o750).create(path);
        create(directory).map_err(unusable)?;
        let lock = File::open(directory).map_err(unusable)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another daemon is using the store {shown}; stop it, or set another `store`")
            }
            locked => locked.with_context(|| format!("cannot lock the store {shown}"))?,
        }
        let windows = directory.join(WINDOWS);
        if !directory.join(FORMAT_FILE).exists() {
            ensure!(
                !windows.exists() || fs::read_dir(&windows)?.next().is_none(),
                "{shown} is no store, but has a folder `{WINDOWS}`; set `store` to another path"
            );
            create(&windows).map_err(unusable)?;
            replace(&directory.join(FORMAT_FILE), format!("{FORMAT}\n").as_bytes())
                .map_err(unusable)?;
        }
        let store = Store::open(directory)?;
        create(&windows).map_err(unusable)?;
        rustix::fs::access(&windows, rustix::fs::Access::WRITE_OK)
            .map_err(|error| unusable(error.into()))?;
        [directory, &windows].into_iter().for_each(remove_partial_files);

        let last_number = store.last_pushed();
        let mut writer =
            Self { store, limits, held: VecDeque::new(), bytes: 0, last_number, _lock: lock };
        for window in writer.store.windows()? {
            let bytes = fs::metadata(writer.store.path(&window)).map_or(0, |file| file.len());
            let age = Timestamp::now().duration_since(window.end()).max(SignedDuration::ZERO);
            let ended = known.0.get(&identity(&window)).copied();
            writer.hold(window, bytes, ended.unwrap_or_else(|| now() - age));
        }
        Ok(writer)
    }

    pub fn close(self) -> Ends {
        Ends(self.held.iter().map(|held| (identity(&held.window), held.ended)).collect())
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The windows, and the bytes that they take.
    pub fn size(&self) -> (usize, u64) {
        (self.held.len(), self.bytes)
    }

    pub fn append(
        &mut self,
        start: Timestamp,
        length: Duration,
        pprof: &[u8],
    ) -> io::Result<Window> {
        self.expire(on_disk(pprof.len() as u64));
        let window = Window { number: self.last_number + 1, start, length };
        replace(&self.store.path(&window), pprof)?;
        self.hold(window, pprof.len() as u64, now());
        Ok(window)
    }

    fn hold(&mut self, window: Window, bytes: u64, ended: SignedDuration) {
        self.held.push_back(Held { window, bytes: on_disk(bytes), ended });
        self.bytes += on_disk(bytes);
        self.last_number = self.last_number.max(window.number);
    }

    fn expire(&mut self, room: u64) {
        let is_old = |held: &Held| (now() - held.ended).unsigned_abs() >= self.limits.age;
        while let Some(oldest) = (self.held)
            .pop_front_if(|oldest| is_old(oldest) || self.bytes + room > self.limits.bytes)
        {
            self.bytes -= oldest.bytes;
            let path = self.store.path(&oldest.window);
            match fs::remove_file(&path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    log::warn!("cannot remove {}: {error}", printable_path(&path));
                }
                _ => {}
            }
        }
    }
}

fn now() -> SignedDuration {
    since_boot().try_into().unwrap_or_default()
}

/// As much as a file's name holds.
fn identity(window: &Window) -> (u64, i64) {
    (window.number, window.start.as_millisecond())
}

fn on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK_BYTES)
}

/// The file is there whole or not at all, even after a power cut.
pub(super) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = (tempfile::Builder::new().prefix(PARTIAL))
        .permissions(Permissions::from_mode(0o640))
        .tempfile_in(path.parent().unwrap_or(path))?;
    file.as_file_mut().write_all(contents)?;
    file.as_file().sync_data()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// Left by a daemon that was killed while it wrote.
fn remove_partial_files(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PARTIAL.as_bytes()) {
            // It is harmless if it stays.
            let _ = fs::remove_file(entry.path());
        }
    }
}
