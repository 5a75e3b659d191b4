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

/// A sum claims the time between its windows, so only the last resort puts a longer gap inside one.
const LONGEST_GAP: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The roll-ups stand beside their windows.
    Speed,
    /// The roll-ups will replace their windows, so even a lone window is worth thinning.
    Space,
    /// As [`Self::Space`], and across gaps too.
    LastResort,
}

/// Files that follow each other and can be one.
struct Run {
    window: Window,
    profile: Profile,
    totals: Totals,
    /// Whether no file holds the run yet.
    is_new: bool,
}

/// Writes a roll-up for each run of the windows with these numbers. A run ends at a window that is
/// missing or unreadable, at a long gap in time, and where the frequency or `wall` has changed.
///
/// Returns the roll-ups that now stand for those windows. Each has just been written or read, so it is sound.
pub fn roll_up(
    inventory: &mut Inventory,
    numbers: &RangeInclusive<u64>,
    limits: &Limits,
    purpose: Purpose,
) -> io::Result<Vec<Window>> {
    let entries = limits.entries_per_sum();
    // A window expires when its end does, so the start of a long one outlasts `retention`.
    let longest = (limits.age / 8).min(MAX_LENGTH);
    let longest_gap = if purpose == Purpose::LastResort { longest } else { LONGEST_GAP };
    let catalog = inventory.catalog_of(numbers);
    let mut pieces = catalog.pieces(&catalog.windows, |_| true);
    pieces.reverse();

    let (mut rollups, mut open) = (Vec::new(), None::<Run>);
    let mut finish = |run: Option<Run>, inventory: &mut Inventory| {
        let Some(mut run) = run else { return Ok(()) };
        if run.is_new || (purpose != Purpose::Speed && run.profile.entry_count() > 2 * entries) {
            run.window.kind = WindowKind::RollUp;
            run.thin(StackLimit::strict(entries, entries));
            inventory.write(run.window, &sum_file::encode(&run.profile, &run.totals)?)?;
        }
        rollups.extend((run.window.kind == WindowKind::RollUp).then_some(run.window));
        io::Result::Ok(())
    };
    while let Some(piece) = pieces.pop() {
        let Ok(Some((profile, totals))) = inventory.store.read_with_totals(&piece.file) else {
            pieces.extend(instead_of(piece, inventory, &catalog).into_iter().rev());
            continue;
        };
        let next = Run { window: piece.file, profile, totals, is_new: false };
        match open.as_mut().and_then(|run| Some((run.joined(&next, longest, longest_gap)?, run))) {
            Some((window, run)) => run.add(window, next, entries),
            None => finish(open.replace(next), inventory)?,
        }
    }
    finish(open, inventory)?;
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
    fn joined(&self, next: &Self, longest: Duration, longest_gap: Duration) -> Option<Window> {
        let settings = |run: &Self| (run.profile.mode, run.profile.frequency_hz);
        let gap = next.window.start.duration_since(self.window.end()).unsigned_abs();
        let window = self.window.rolled_up_with(&next.window)?;
        (settings(self) == settings(next) && gap <= longest_gap && window.length <= longest)
            .then_some(window)
    }

    fn add(&mut self, window: Window, next: Self, entries: usize) {
        (self.window, self.is_new) = (window, true);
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
}
