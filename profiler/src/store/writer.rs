//! The one process that adds to a store and keeps it within its limits.

use std::fs::{self, File, Metadata, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use strum::VariantArray;

use super::atomic::{create_folder, remove_partial_files, replace};
use super::directory::{FORMAT, FORMAT_FILE, Store, WINDOWS};
use super::file_name::{self, MAX_NUMBER};
use super::inventory::Inventory;
use super::limits::Limits;
use super::progress::Backend;
use super::upkeep::{Change, Upkeep, Urgency};
use crate::profile::{Window, WindowKind};
use crate::text::{cause, printable_path};

pub struct Writer {
    inventory: Inventory,
    upkeep: Upkeep,
    limits: Limits,
    last_number: u64,
    lock: File,
}

impl Writer {
    pub fn open(directory: &Path, limits: Limits) -> Result<Self> {
        let lock = lock(directory)?;
        let store = create(directory)?;
        [directory, &directory.join(WINDOWS)].into_iter().for_each(remove_partial_files);
        let inventory = Inventory::list_and_tidy(store)?;

        // A new window must not take the number of a removed one that counts as pushed.
        let mut numbers = Vec::from_iter(inventory.windows().map(|window| window.last_number()));
        for &backend in Backend::VARIANTS {
            let pushed = inventory.store.push_progress(backend)?;
            numbers.extend(pushed.parts_left.into_keys().chain([pushed.done_up_to]));
        }
        let last_number = numbers.into_iter().filter(|&it| it <= MAX_NUMBER).max().unwrap_or(0);
        let upkeep = Upkeep::of(&inventory, last_number);
        Ok(Self { inventory, upkeep, limits, last_number, lock })
    }

    pub fn set_limits(&mut self, limits: Limits) {
        self.limits = limits;
        self.upkeep.note_limits();
        self.expire();
    }

    pub fn store(&self) -> &Store {
        &self.inventory.store
    }

    /// The recorded and the merged windows, oldest first.
    pub fn windows(&self) -> impl DoubleEndedIterator<Item = Window> + ExactSizeIterator {
        self.inventory.windows()
    }

    /// The space that the windows and the roll-ups take.
    pub fn bytes(&self) -> u64 {
        self.inventory.bytes()
    }

    pub fn append(
        &mut self,
        start: Timestamp,
        length: Duration,
        pprof: &[u8],
    ) -> io::Result<Window> {
        self.expire();
        let exact = Window::recorded(self.last_number + 1, start, length);
        // A name has whole milliseconds, and readers know only the name.
        let window =
            file_name::parse(&file_name::of(&exact), WindowKind::Recorded).unwrap_or(exact);
        match self.inventory.write(window, pprof) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.restore().map_err(io::Error::other)?;
                self.inventory.write(window, pprof)?;
            }
            written => written?,
        }
        self.last_number = window.number;
        self.upkeep.note_window(window.number);
        Ok(window)
    }

    /// How soon [`Self::upkeep`] should be called.
    pub fn urgency(&self) -> Urgency {
        self.upkeep.urgency(&self.inventory, &self.limits)
    }

    /// Takes one step towards a store that has all its roll-ups, and room for the next window.
    pub fn upkeep(&mut self) -> Change {
        self.upkeep.step(&mut self.inventory, &self.limits, self.last_number)
    }

    fn expire(&mut self) {
        while self.inventory.remove_oldest(self.limits.age).is_some() {}
    }

    /// Creates the store again after somebody has removed it, or its folder of windows.
    fn restore(&mut self) -> Result<()> {
        let directory = &self.inventory.store.directory;
        let inode = |metadata: io::Result<Metadata>| metadata.ok().map(|it| (it.dev(), it.ino()));
        if inode(fs::metadata(directory)) != inode(self.lock.metadata()) {
            self.lock = lock(directory)?;
        }
        let store = create(directory)?;
        log::warn!("the windows of the store {} were removed", printable_path(directory));
        self.inventory = Inventory::list_and_tidy(store)?;
        Ok(())
    }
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

fn unusable(directory: &Path, error: &io::Error) -> anyhow::Error {
    let shown = printable_path(directory);
    anyhow!("cannot write the store {shown}: {}; set `store` to another path", cause(error))
}
