//! A store's files as its writer knows them, with the space that they take.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};

use super::atomic::{create_folder, replace};
use super::directory::Store;
use crate::profile::{Window, WindowKind};
use crate::query::history::{Archive, Catalog, Piece};
use crate::sys::clock::since_boot;
use crate::text::printable_path;

/// A file takes whole blocks.
const BLOCK_BYTES: u64 = 4096;

pub struct Inventory {
    pub store: Store,
    /// The recorded and the merged windows, in the order of their numbers.
    windows: VecDeque<StoredFile>,
    rollups: Vec<StoredFile>,
    bytes: u64,
}

struct StoredFile {
    window: Window,
    bytes: u64,
    /// The window's end as time since boot, so that setting the clock forward expires nothing.
    ended: SignedDuration,
}

impl Inventory {
    /// Removes what a killed daemon has left behind, and the roll-ups that fit no windows.
    pub fn list_and_tidy(store: Store) -> Result<Self> {
        let Catalog { windows, mut rollups } = store.catalog()?;
        rollups.retain(|rollup| {
            let first = windows.partition_point(|window| window.number < rollup.number);
            Piece::of(*rollup, &windows[first..]).is_some()
        });
        let merged = Vec::from_iter(windows.iter().filter(|it| it.kind == WindowKind::Merged));
        for window in store.files()?.iter().filter(|it| it.kind != WindowKind::RollUp) {
            if merged.iter().any(|&merged| merged != window && merged.holds(window)) {
                remove(&store.path(window));
            }
        }
        let kept = HashSet::from_iter(rollups.iter().map(|rollup| store.path(rollup)));
        let found = fs::read_dir(store.folder(WindowKind::RollUp)).into_iter().flatten().flatten();
        found.map(|entry| entry.path()).filter(|it| !kept.contains(it)).for_each(|it| remove(&it));

        let stored = |window: Window| {
            let age = Timestamp::now().duration_since(window.end()).max(SignedDuration::ZERO);
            StoredFile { window, bytes: on_disk(store.bytes(&window)), ended: now() - age }
        };
        let windows = VecDeque::from_iter(windows.into_iter().map(stored));
        let rollups = Vec::from_iter(rollups.into_iter().map(stored));
        let bytes = windows.iter().chain(&rollups).map(|file| file.bytes).sum();
        Ok(Self { store, windows, rollups, bytes })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn newest_bytes(&self) -> u64 {
        self.windows.back().map_or(0, |file| file.bytes)
    }

    pub fn windows(&self) -> impl DoubleEndedIterator<Item = Window> + ExactSizeIterator {
        self.windows.iter().map(|file| file.window)
    }

    /// The first window whose number is above this one.
    pub fn window_after(&self, number: u64) -> Option<Window> {
        self.windows.get(self.positions(&(0..=number)).end).map(|file| file.window)
    }

    /// How many windows begin with one of these numbers, and the bytes of the first.
    pub fn size_of(&self, numbers: &RangeInclusive<u64>) -> (usize, u64) {
        let mut files = self.windows.range(self.positions(numbers));
        (files.len(), files.next().map_or(0, |file| file.bytes))
    }

    /// The windows and the roll-ups that begin with one of these numbers.
    pub fn catalog_of(&self, numbers: &RangeInclusive<u64>) -> Catalog {
        let rollups = self.rollups.iter().filter(|it| numbers.contains(&it.window.number));
        let files = self.windows.range(self.positions(numbers)).chain(rollups);
        Catalog::new(files.map(|file| file.window).collect())
    }

    /// Writes a recorded window or a roll-up.
    pub fn write(&mut self, window: Window, contents: &[u8]) -> io::Result<()> {
        let file = StoredFile { window, bytes: on_disk(contents.len() as u64), ended: now() };
        if window.kind == WindowKind::RollUp {
            create_folder(&self.store.folder(window.kind))?;
            self.remove_rollups(|rollup| *rollup == window);
        }
        replace(&self.store.path(&window), contents)?;
        self.bytes += file.bytes;
        match window.kind {
            WindowKind::RollUp => self.rollups.push(file),
            _ => self.windows.insert(self.positions(&window.numbers()).end, file),
        }
        Ok(())
    }

    /// Makes a roll-up the merged window that replaces its windows. The rename is the one step that
    /// counts: from then on readers skip those windows, whether or not they have been removed.
    pub fn merge(&mut self, rollup: Window) -> io::Result<()> {
        let merged = Window { kind: WindowKind::Merged, ..rollup };
        let folder = self.store.folder(merged.kind);
        create_folder(&folder)?;
        fs::rename(self.store.path(&rollup), self.store.path(&merged))?;
        // After a power cut, the windows must not be gone while the rename is undone.
        let synced = [&folder, &self.store.directory].map(|it| File::open(it)?.sync_all());

        self.remove_rollups(|it| merged.numbers().contains(&it.number) && !is_above(it, &merged));
        let (positions, mut ended) = (self.positions(&merged.numbers()), SignedDuration::MIN);
        for file in self.windows.drain(positions.clone()) {
            (self.bytes, ended) = (self.bytes - file.bytes, ended.max(file.ended));
            // A window that is thinned again keeps its name.
            if file.window != merged && synced.iter().all(Result::is_ok) {
                remove(&self.store.path(&file.window));
            }
        }
        let bytes = on_disk(self.store.bytes(&merged));
        self.bytes += bytes;
        self.windows.insert(positions.start, StoredFile { window: merged, bytes, ended });
        synced.into_iter().collect()
    }

    pub fn remove_rollups(&mut self, is_unwanted: impl Fn(&Window) -> bool) {
        for file in self.rollups.extract_if(.., |file| is_unwanted(&file.window)) {
            self.bytes -= file.bytes;
            remove(&self.store.path(&file.window));
        }
    }

    /// Returns whether there was one.
    pub fn remove_newest_rollup(&mut self) -> bool {
        let newest = self.rollups.iter().map(|file| file.window).max_by_key(|it| it.number);
        self.remove_rollups(|rollup| Some(*rollup) == newest);
        newest.is_some()
    }

    /// Removes the oldest window if it ended at least `age` ago, and the roll-ups that have it.
    pub fn remove_oldest(&mut self, age: Duration) -> Option<Window> {
        let oldest = self.windows.pop_front_if(|it| (now() - it.ended).unsigned_abs() >= age)?;
        self.remove_rollups(|rollup| rollup.number <= oldest.window.number);
        self.bytes -= oldest.bytes;
        remove(&self.store.path(&oldest.window));
        Some(oldest.window)
    }

    fn positions(&self, numbers: &RangeInclusive<u64>) -> Range<usize> {
        let first = self.windows.partition_point(|file| file.window.number < *numbers.start());
        first..first.max(self.windows.partition_point(|it| it.window.number <= *numbers.end()))
    }
}

/// Whether a roll-up has all of a merged window and more.
fn is_above(rollup: &Window, merged: &Window) -> bool {
    rollup.holds(merged) && rollup.count > merged.count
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

fn on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK_BYTES)
}
