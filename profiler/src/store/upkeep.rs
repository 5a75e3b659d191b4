//! The work between two windows: roll-ups, and making room by merging old windows, or at last by
//! deleting them.

use std::collections::BTreeSet;
use std::io;
use std::iter::successors;
use std::ops::RangeInclusive;
use std::time::Duration;

use foldhash::HashMap;

use super::blocks::{Block, LEVELS, Level};
use super::inventory::Inventory;
use super::limits::Limits;
use super::rollup::{Purpose, roll_up};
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
    /// How many windows each block was left with when it was last merged.
    merged: HashMap<Block, usize>,
    /// Whether all that can be merged has been, since the last window or change of limits.
    is_exhausted: bool,
    /// Whether the last step has failed to merge, as on a full disk. The next one then frees space.
    has_failed: bool,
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
    MergeFailed(io::Error),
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
        (self.merged, self.is_exhausted) = Default::default();
    }

    pub fn urgency(&self, inventory: &Inventory, limits: &Limits) -> Urgency {
        if is_full(inventory, limits) {
            Urgency::Now
        } else if self.wants_room(inventory, limits) || !self.due.is_empty() {
            Urgency::Soon
        } else {
            Urgency::Nothing
        }
    }

    /// Sums one block, or deletes one file.
    pub fn step(&mut self, inventory: &mut Inventory, limits: &Limits, newest: u64) -> Change {
        let has_failed = std::mem::take(&mut self.has_failed);
        if has_failed && inventory.remove_newest_rollup() {
            return Change::None;
        }
        if !has_failed && self.wants_room(inventory, limits) {
            // The newest window stays, so that its number is never used again.
            let (older, pushed) = (newest.saturating_sub(1), pushed_up_to(inventory, limits));
            let bounds = [Some(older.min(pushed)), is_full(inventory, limits).then_some(older)];
            for up_to in bounds.into_iter().flatten() {
                if let Some(block) = self.choose(inventory, limits, up_to, newest) {
                    let change = merge(inventory, limits, block, up_to, pushed);
                    self.note_merge(inventory, block, up_to, change.is_ok());
                    return change.unwrap_or_else(Change::MergeFailed);
                }
            }
        }
        self.is_exhausted |= self.wants_room(inventory, limits);
        if is_full(inventory, limits) {
            return inventory
                .remove_oldest(Duration::ZERO)
                .map_or(Change::None, Change::DeletedEarly);
        }
        while let Some(block) = self.due.pop_first() {
            let numbers = block.numbers(newest);
            if is_worth_a_rollup(inventory, &numbers) {
                if let Err(error) = roll_up(inventory, &numbers, limits, Purpose::Speed) {
                    let cause = cause(&error);
                    log::warn!("cannot write a roll-up, so long reports are slower: {cause}");
                }
                break;
            }
        }
        Change::None
    }

    fn wants_room(&self, inventory: &Inventory, limits: &Limits) -> bool {
        is_full(inventory, limits)
            || (!self.is_exhausted && lacks_room(inventory, limits, limits.bytes / SPARE_PART))
    }

    /// The block that is oldest for its level, of those that merging up to that number would shrink.
    fn choose(
        &self,
        inventory: &Inventory,
        limits: &Limits,
        up_to: u64,
        newest: u64,
    ) -> Option<Block> {
        let can_shrink = |block: &Block| {
            let (windows, bytes) = inventory.size_of(&block.numbers(up_to));
            (windows > 1 || bytes > 2 * limits.bytes_per_sum())
                && self.merged.get(block) != Some(&windows)
        };
        let oldest_of = |level: Level| {
            let block_after = |number| {
                let window = inventory.window_after(number).filter(|it| it.number <= up_to)?;
                Some(level.block_of(window.number))
            };
            let block =
                successors(block_after(0), |block| block_after(block.last)).find(can_shrink)?;
            Some((block, (newest - block.last.min(up_to)) as f64 / level.age as f64))
        };
        let candidates = LEVELS.into_iter().filter_map(oldest_of);
        candidates.max_by(|one, other| one.1.total_cmp(&other.1)).map(|(block, _)| block)
    }

    fn note_merge(&mut self, inventory: &Inventory, block: Block, up_to: u64, has_worked: bool) {
        self.has_failed = !has_worked;
        if has_worked {
            let oldest = inventory.windows().next().map_or(0, |window| window.number);
            self.merged.retain(|block, _| block.last >= oldest);
            self.merged.insert(block, inventory.size_of(&block.numbers(up_to)).0);
        }
    }
}

fn merge(
    inventory: &mut Inventory,
    limits: &Limits,
    block: Block,
    up_to: u64,
    pushed: u64,
) -> io::Result<Change> {
    let numbers = &block.numbers(up_to);
    let is_largest = LEVELS.iter().all(|level| level.windows <= block.windows);
    let purpose = if is_largest { Purpose::LastResort } else { Purpose::Space };
    let mut recorded = inventory.catalog_of(numbers).windows;
    let rollups = roll_up(inventory, numbers, limits, purpose)?;
    rollups.iter().try_for_each(|&rollup| inventory.merge(rollup))?;
    recorded
        .retain(|it| it.kind == WindowKind::Recorded && rollups.iter().any(|sum| sum.holds(it)));
    let unpushed = recorded.iter().filter(|window| window.number > pushed).count() as u64;
    Ok(Change::Merged { recorded: recorded.len() as u64, unpushed })
}

fn is_worth_a_rollup(inventory: &Inventory, numbers: &RangeInclusive<u64>) -> bool {
    let catalog = inventory.catalog_of(numbers);
    let pieces = catalog.pieces(&catalog.windows, |_| true);
    let bytes = || pieces.iter().map(|piece| inventory.store.bytes(&piece.file)).sum::<u64>();
    pieces.len() >= ROLLUP_FILES || (pieces.len() > 1 && bytes() >= ROLLUP_BYTES)
}

/// Whether another window like the last would not fit.
fn is_full(inventory: &Inventory, limits: &Limits) -> bool {
    lacks_room(inventory, limits, 0)
}

/// Whether less than `spare` would be left after another window like the last. One window always fits.
fn lacks_room(inventory: &Inventory, limits: &Limits, spare: u64) -> bool {
    inventory.windows().len() > 1
        && inventory.bytes() + inventory.newest_bytes() + spare > limits.bytes
}

/// No window up to this number needs any more pushing.
fn pushed_up_to(inventory: &Inventory, limits: &Limits) -> u64 {
    let done = |&backend| inventory.store.push_progress(backend).map_or(0, |it| it.done_up_to);
    limits.backends.iter().map(done).min().unwrap_or(u64::MAX)
}
