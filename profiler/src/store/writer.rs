//! The one process that adds to a store and expires its windows.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, DirEntry, File, Metadata, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use strum::VariantArray;

use super::atomic::{remove_partial_files, replace};
use super::directory::{FORMAT, FORMAT_FILE, Store, WINDOWS};
use super::file_name::MAX_NUMBER;
use super::progress::Backend;
use super::rollup::ROLLUPS;
use crate::format::pprof;
use crate::profile::Window;
use crate::sys::clock::since_boot;
use crate::text::{cause, printable_path};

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
    windows: VecDeque<StoredWindow>,
    bytes: u64,
    last_number: u64,
    /// The number of the first window of each block whose roll-up is yet to be made.
    to_roll_up: Vec<u64>,
    lock: File,
}

struct StoredWindow {
    window: Window,
    /// The roll-up of the block that this window begins. The two expire together.
    rollup: Option<PathBuf>,
    /// The size on disk, including the roll-up.
    bytes: u64,
    /// The window's end as time since boot, so that setting the clock forward expires nothing.
    ended: SignedDuration,
}

impl Writer {
    pub fn open(directory: &Path, limits: Limits) -> Result<Self> {
        let lock = lock(directory)?;
        let store = create(directory)?;
        [directory, &directory.join(WINDOWS)].into_iter().for_each(remove_partial_files);

        // A new window must not take the number of a removed one that counts as pushed.
        let mut last_number = 0;
        for &backend in Backend::VARIANTS {
            let pushed = store.push_progress(backend)?;
            let numbers = pushed.parts_left.into_keys().chain([pushed.done_up_to]);
            last_number = numbers.filter(|&it| it <= MAX_NUMBER).fold(last_number, u64::max);
        }
        let (windows, to_roll_up) = Default::default();
        let mut writer = Self { store, limits, windows, bytes: 0, last_number, to_roll_up, lock };
        for window in writer.store.windows()? {
            let bytes = fs::metadata(writer.store.path(&window)).map_or(0, |file| file.len());
            let age = Timestamp::now().duration_since(window.end()).max(SignedDuration::ZERO);
            writer.add(window, bytes, now() - age);
        }
        writer.take_over_rollups();
        Ok(writer)
    }

    /// Finds each block's roll-up, and removes any whose windows an older version has expired.
    fn take_over_rollups(&mut self) {
        let entries = fs::read_dir(self.store.directory.join(ROLLUPS)).into_iter().flatten();
        let size = |entry: DirEntry| Some((entry.path(), entry.metadata().ok()?.len()));
        let mut found = HashMap::from_iter(entries.flatten().filter_map(size));
        for first in std::mem::take(&mut self.to_roll_up) {
            let path = self.store.rollup_path(&self.block_from(first));
            match path.and_then(|path| found.remove_entry(&path)) {
                Some((path, bytes)) => self.add_rollup(first, path, bytes),
                None => self.to_roll_up.push(first),
            }
        }
        found.keys().for_each(|path| remove(path));
    }

    pub fn is_roll_up_due(&self) -> bool {
        !self.to_roll_up.is_empty()
    }

    /// Makes the newest roll-up that is due, and only that, so that a long history is caught up slowly.
    pub fn roll_up(&mut self) -> io::Result<()> {
        let Some(first) = self.to_roll_up.pop() else { return Ok(()) };
        let block = self.block_from(first);
        let Some(path) = self.store.rollup_path(&block) else { return Ok(()) };
        let Some(sum) = self.store.add_up(&block) else { return Ok(()) };
        let mut bytes = Vec::new();
        pprof::write(&sum, &mut bytes)?;
        self.expire(on_disk(bytes.len() as u64));
        if self.position(first).is_some() {
            create_folder(&self.store.directory.join(ROLLUPS))?;
            replace(&path, &bytes)?;
            self.add_rollup(first, path, bytes.len() as u64);
        }
        Ok(())
    }

    fn position(&self, number: u64) -> Option<usize> {
        self.windows.binary_search_by_key(&number, |stored| stored.window.number).ok()
    }

    fn block_from(&self, first: u64) -> Vec<Window> {
        let rest = self.windows.range(self.position(first).unwrap_or(self.windows.len())..);
        rest.take(Window::PER_BLOCK).map(|stored| stored.window).collect()
    }

    fn add_rollup(&mut self, first: u64, path: PathBuf, bytes: u64) {
        if let Some(stored) = self.position(first).map(|index| &mut self.windows[index]) {
            (stored.rollup, stored.bytes) = (Some(path), stored.bytes + on_disk(bytes));
            self.bytes += on_disk(bytes);
        }
    }

    pub fn set_limits(&mut self, limits: Limits) {
        self.limits = limits;
    }

    pub fn windows(&self) -> impl Iterator<Item = Window> {
        self.windows.iter().map(|stored| stored.window)
    }

    /// Creates the store again after somebody has removed it, or its folder of windows.
    fn restore(&mut self) -> Result<()> {
        let directory = &self.store.directory;
        let inode = |metadata: io::Result<Metadata>| metadata.ok().map(|it| (it.dev(), it.ino()));
        if inode(fs::metadata(directory)) != inode(self.lock.metadata()) {
            self.lock = lock(directory)?;
        }
        create(directory)?;
        log::warn!("the windows of the store {} were removed", printable_path(directory));
        (self.windows, self.bytes) = (VecDeque::new(), 0);
        self.take_over_rollups();
        Ok(())
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The windows, and the bytes that they take.
    pub fn size(&self) -> (usize, u64) {
        (self.windows.len(), self.bytes)
    }

    pub fn append(
        &mut self,
        start: Timestamp,
        length: Duration,
        pprof: &[u8],
    ) -> io::Result<Window> {
        self.expire(on_disk(pprof.len() as u64));
        let window = Window { number: self.last_number + 1, start, length };
        match replace(&self.store.path(&window), pprof) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.restore().map_err(io::Error::other)?;
                replace(&self.store.path(&window), pprof)?;
            }
            written => written?,
        }
        self.add(window, pprof.len() as u64, now());
        Ok(window)
    }

    fn add(&mut self, window: Window, bytes: u64, ended: SignedDuration) {
        self.windows.push_back(StoredWindow { window, rollup: None, bytes: on_disk(bytes), ended });
        self.bytes += on_disk(bytes);
        let per_block = Window::PER_BLOCK as u64;
        if window.number.is_multiple_of(per_block) {
            self.to_roll_up.extend(window.number.checked_sub(per_block - 1));
        }
        if window.number <= MAX_NUMBER {
            self.last_number = self.last_number.max(window.number);
        }
    }

    fn expire(&mut self, room: u64) {
        let is_old =
            |stored: &StoredWindow| (now() - stored.ended).unsigned_abs() >= self.limits.age;
        while let Some(oldest) = (self.windows)
            .pop_front_if(|oldest| is_old(oldest) || self.bytes + room > self.limits.bytes)
        {
            self.bytes -= oldest.bytes;
            oldest.rollup.iter().for_each(|path| remove(path));
            remove(&self.store.path(&oldest.window));
        }
    }
}

fn remove(path: &Path) {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            log::warn!("cannot remove {}: {error}", printable_path(path));
        }
        _ => {}
    }
}

fn now() -> SignedDuration {
    since_boot().try_into().unwrap_or_default()
}

/// Makes the directory if need be, and keeps other daemons out of it.
fn lock(directory: &Path) -> Result<File> {
    let shown = printable_path(directory);
    let lock = create_folder(directory).and_then(|()| File::open(directory));
    let lock = lock.map_err(|error| unusable(directory, &error))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!("another daemon is using the store {shown}; stop it, or set another `store`")
        }
        locked => locked.map(|()| lock).with_context(|| format!("cannot lock the store {shown}")),
    }
}

/// Adds what a store lacks.
fn create(directory: &Path) -> Result<Store> {
    let (windows, format) = (directory.join(WINDOWS), directory.join(FORMAT_FILE));
    if !format.exists() {
        ensure!(
            !windows.exists() || fs::read_dir(&windows)?.next().is_none(),
            "{} is no store, but has a folder `{WINDOWS}`; set `store` to another path",
            printable_path(directory)
        );
        create_folder(&windows)
            .and_then(|()| replace(&format, format!("{FORMAT}\n").as_bytes()))
            .map_err(|error| unusable(directory, &error))?;
    }
    let store = Store::open(directory)?;
    create_folder(&windows)
        .and_then(|()| Ok(rustix::fs::access(&windows, rustix::fs::Access::WRITE_OK)?))
        .map_err(|error| unusable(directory, &error))?;
    Ok(store)
}

fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(path)
}

fn unusable(directory: &Path, error: &io::Error) -> anyhow::Error {
    let shown = printable_path(directory);
    anyhow!("cannot write the store {shown}: {}; set `store` to another path", cause(error))
}

fn on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK_BYTES)
}
