//! The work between two windows: roll-ups, and making room by merging old windows, or at last by
//! deleting them.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use foldhash::HashMap;

use super::blocks::{Block, LEVELS, Level};
use super::inventory::Inventory;
use super::limits::Limits;
use super::rollup::roll_up;
use crate::profile::{Window, WindowKind};
use crate::query::history::Archive;
use crate::text::cause;

/// Merging begins when this part of the store is left, so that it seldom has to hurry.
const SPARE_PART: u64 = 64;
/// A block gets a roll-up if that saves reading this many files or bytes. Less is read quickly anyway.
const ROLLUP_FILES: usize = 64;
const ROLLUP_BYTES: u64 = 512 << 10;

#[derive(Default)]
pub struct Upkeep {
    /// The blocks that may lack a roll-up.
    due: BTreeSet<Block>,
    /// How many windows each block was left with, if merging it has left several.
    left_over: HashMap<Block, usize>,
    /// Whether all that can be merged has been, since the last window or change of limits.
    is_exhausted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    Nothing,
    /// There is work, which can be spread out.
    Soon,
    /// The next window would not fit.
    Now,
}

/// What a step has done to the history.
pub enum Change {
    None,
    Merged {
        /// How many recorded windows have lost their own files, and how many of those were yet to be pushed.
        recorded: u64,
        unpushed: u64,
    },
    DeletedEarly(Window),
}

impl Upkeep {
    pub fn of(inventory: &Inventory, newest: u64) -> Self {
        let blocks =
            inventory.windows().flat_map(|it| LEVELS.map(|level| level.block_of(it.number)));
        Self { due: blocks.filter(|block| block.last <= newest).collect(), ..Self::default() }
    }

    pub fn note_window(&mut self, number: u64) {
        let blocks = LEVELS.map(|level| level.block_of(number));
        self.due.extend(blocks.into_iter().filter(|block| block.last == number));
        self.is_exhausted = false;
    }

    pub fn note_limits(&mut self) {
        (self.left_over, self.is_exhausted) = Default::default();
    }

    pub fn urgency(&self, inventory: &Inventory, limits: &Limits) -> Urgency {
        if is_full(inventory, limits, 0) {
            Urgency::Now
        } else if self.wants_room(inventory, limits) || !self.due.is_empty() {
            Urgency::Soon
        } else {
            Urgency::Nothing
        }
    }

    /// Sums one block, or deletes one window.
    pub fn step(&mut self, inventory: &mut Inventory, limits: &Limits, newest: u64) -> Change {
        if self.wants_room(inventory, limits) {
            // The newest window stays, so that its number is never used again.
            let (older, pushed) = (newest.saturating_sub(1), pushed_up_to(inventory, limits));
            let mut choice = self.choose(inventory, older.min(pushed), newest);
            if choice.is_none() && is_full(inventory, limits, 0) {
                choice = self.choose(inventory, older, newest);
            }
            match choice {
                Some((block, up_to)) => return self.merge(inventory, limits, block, up_to, pushed),
                None => self.is_exhausted = true,
            }
        }
        if is_full(inventory, limits, 0) {
            return inventory
                .remove_oldest(Duration::ZERO)
                .map_or(Change::None, Change::DeletedEarly);
        }
        while let Some(block) = self.due.pop_first() {
            let numbers = block.numbers(newest);
            if is_worth_a_rollup(inventory, &numbers) {
                if let Err(error) = roll_up(inventory, &numbers, limits) {
                    let cause = cause(&error);
                    log::warn!("cannot write a roll-up, so long reports are slower: {cause}");
                }
                break;
            }
        }
        Change::None
    }

    fn wants_room(&self, inventory: &Inventory, limits: &Limits) -> bool {
        is_full(inventory, limits, 0)
            || (!self.is_exhausted && is_full(inventory, limits, limits.bytes / SPARE_PART))
    }

    /// The block that is oldest for its level, of those that have windows to merge up to that number.
    fn choose(&self, inventory: &Inventory, up_to: u64, newest: u64) -> Option<(Block, u64)> {
        let oldest_of = |level: Level| {
            let mut after = 0;
            while let Some(window) = inventory.window_after(after).filter(|it| it.number < up_to) {
                let block = level.block_of(window.number);
                if inventory.count_in(&block.numbers(up_to))
                    > *self.left_over.get(&block).unwrap_or(&1)
                {
                    return Some((
                        block,
                        (newest - block.last.min(up_to)) as f64 / level.age as f64,
                    ));
                }
                after = block.last;
            }
            None
        };
        let candidates = LEVELS.into_iter().filter_map(oldest_of);
        candidates.max_by(|one, other| one.1.total_cmp(&other.1)).map(|(block, _)| (block, up_to))
    }

    fn merge(
        &mut self,
        inventory: &mut Inventory,
        limits: &Limits,
        block: Block,
        up_to: u64,
        pushed: u64,
    ) -> Change {
        let numbers = block.numbers(up_to);
        let recorded_after = |inventory: &Inventory, number| {
            let windows = inventory.catalog_of(&numbers).windows.into_iter();
            windows.filter(|it| it.kind == WindowKind::Recorded && it.number > number).count()
                as u64
        };
        let before = [0, pushed].map(|number| recorded_after(inventory, number));
        let merged = roll_up(inventory, &numbers, limits)
            .and_then(|rollups| rollups.into_iter().try_for_each(|it| inventory.merge(it)));
        if let Err(error) = merged {
            log::warn!(
                "cannot merge old windows: {}; check the store's file system",
                cause(&error)
            );
        }
        let oldest = inventory.windows().next().map_or(0, |window| window.number);
        self.left_over.insert(block, inventory.count_in(&numbers));
        self.left_over.retain(|block, &mut windows| windows > 1 && block.last >= oldest);
        Change::Merged {
            recorded: before[0] - recorded_after(inventory, 0),
            unpushed: before[1] - recorded_after(inventory, pushed),
        }
    }
}

fn is_worth_a_rollup(inventory: &Inventory, numbers: &RangeInclusive<u64>) -> bool {
    let catalog = inventory.catalog_of(numbers);
    let pieces = catalog.pieces(&catalog.windows, |_| true);
    let bytes = || pieces.iter().map(|piece| inventory.store.bytes(&piece.file)).sum::<u64>();
    pieces.len() >= ROLLUP_FILES || (pieces.len() > 1 && bytes() >= ROLLUP_BYTES)
}

/// Whether less than `spare` would be left after another window like the last. One window always fits.
fn is_full(inventory: &Inventory, limits: &Limits, spare: u64) -> bool {
    inventory.windows().len() > 1
        && inventory.bytes() + inventory.newest_bytes() + spare > limits.bytes
}

/// No window up to this number needs any more pushing.
fn pushed_up_to(inventory: &Inventory, limits: &Limits) -> u64 {
    let done = |&backend| inventory.store.push_progress(backend).map_or(0, |it| it.done_up_to);
    limits.backends.iter().map(done).min().unwrap_or(u64::MAX)
}
