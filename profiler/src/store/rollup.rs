//! Sums the windows of a block into roll-ups.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::file_name::MAX_LENGTH;
use super::inventory::Inventory;
use super::limits::Limits;
use super::sum_file;
use crate::profile::{Note, Profile, StackLimit, View, Window, WindowKind};
use crate::query::Totals;
use crate::query::history::{Catalog, Piece};
use crate::query::own::OwnRule;

/// The most entries of a roll-up. A report over a busy day reads about twenty.
const MAX_ENTRIES: usize = 8_000;
/// A small store gets fewer, so that it has room for this many roll-ups.
const LEAST_FILES: u64 = 64;
const TYPICAL_ENTRY_BYTES: u64 = 50;

/// Files that follow each other and can be one.
struct Run {
    window: Window,
    profile: Profile,
    totals: Totals,
    files: usize,
}

/// Writes a roll-up for each run of the windows with these numbers. A run ends at a window that is
/// missing or unreadable, at a long gap in time, and where the frequency or `wall` has changed.
///
/// Returns the roll-ups that now stand for those windows. Each has just been written or read, so it is sound.
pub fn roll_up(
    inventory: &mut Inventory,
    numbers: &RangeInclusive<u64>,
    limits: &Limits,
) -> io::Result<Vec<Window>> {
    let entries = (limits.bytes / LEAST_FILES / TYPICAL_ENTRY_BYTES).clamp(1, MAX_ENTRIES as u64);
    let entries = entries as usize;
    // A window expires when its end does, so the start of a long one outlasts `retention`.
    let longest = (limits.age / 8).min(MAX_LENGTH);
    let catalog = inventory.catalog_of(numbers);
    let mut pieces = catalog.pieces(&catalog.windows, |_| true);
    pieces.reverse();

    let (mut rollups, mut open) = (Vec::new(), None::<Run>);
    while let Some(piece) = pieces.pop() {
        let Ok(Some((profile, totals))) = inventory.store.read_with_totals(&piece.file) else {
            pieces.extend(instead_of(piece, inventory, &catalog).into_iter().rev());
            continue;
        };
        let next = Run { window: piece.file, profile, totals, files: 1 };
        match open.as_mut().and_then(|run| Some((run.joined(&next, longest)?, run))) {
            Some((window, run)) => run.add(window, next, entries),
            None => {
                let ended = open.replace(next);
                rollups.extend(ended.map(|run| run.write(inventory, entries)).transpose()?);
            }
        }
    }
    rollups.extend(open.map(|run| run.write(inventory, entries)).transpose()?);
    rollups.retain(|window| window.kind == WindowKind::RollUp);
    Ok(rollups)
}

/// Removes a roll-up that cannot be read, and returns what it was made of. A window has nothing.
fn instead_of<'a>(
    piece: Piece<'a>,
    inventory: &mut Inventory,
    catalog: &Catalog,
) -> Vec<Piece<'a>> {
    if !piece.is_rollup() {
        return Vec::new();
    }
    inventory.remove_rollups(|rollup| *rollup == piece.file);
    catalog.pieces(piece.windows, |rollup| rollup.count < piece.file.count)
}

impl Run {
    /// The window of both runs, if they can be one.
    fn joined(&self, next: &Self, longest: Duration) -> Option<Window> {
        let settings = |run: &Self| (run.profile.mode, run.profile.frequency_hz);
        let gap = next.window.start.duration_since(self.window.end()).unsigned_abs();
        let is_near = gap <= self.window.length.max(next.window.length);
        let window = self.window.join(&next.window)?;
        (settings(self) == settings(next) && is_near && window.length <= longest).then_some(window)
    }

    fn add(&mut self, window: Window, next: Self, entries: usize) {
        (self.window, self.files) = (window, self.files + 1);
        self.profile.add_profile(&next.profile);
        self.totals.append(next.totals);
        // Bounds the daemon's memory.
        self.thin(StackLimit::strict(8 * entries, 2 * entries));
    }

    fn thin(&mut self, limit: StackLimit) {
        if self.profile.entry_count() <= limit.most {
            return;
        }
        self.window.is_thinned = true;
        if self.profile.merge_rare_stacks(limit, OwnRule::default_frames) {
            self.profile.notes.add_throughout(Note::RareStacksMergedInStore);
        }
        self.profile = self.profile.view(View::ALL);
    }

    /// Returns the file that holds the run. A run of one file needs no other.
    fn write(mut self, inventory: &mut Inventory, entries: usize) -> io::Result<Window> {
        if self.files > 1 {
            self.thin(StackLimit::strict(entries, entries));
            inventory.write(self.window, &sum_file::encode(&self.profile, &self.totals)?)?;
        }
        Ok(self.window)
    }
}
