//! The sum of a block of windows, which saves a long report from reading each of them.
//!
//! A roll-up has all that its windows have, but for their times. Any of them may be missing.

use std::path::PathBuf;
use std::time::Duration;

use super::directory::Store;
use super::file_name;
use crate::format::input;
use crate::profile::{Profile, Window};
use crate::sys::regular_file::open_regular;

pub(super) const ROLLUPS: &str = "rollups";
/// Bounds the daemon's memory. Windows that have so little in common gain little from a roll-up.
const MAX_ENTRIES: usize = 50_000;

impl Store {
    /// None unless `block` is a whole one, and has a roll-up that can be read.
    pub fn read_rollup(&self, block: &[Window]) -> Option<Profile> {
        input::read_pprof(open_regular(&self.rollup_path(block)?).ok()?).ok()
    }

    /// A roll-up is named as one long window, so other windows with the same numbers do not find it.
    pub(super) fn rollup_path(&self, block: &[Window]) -> Option<PathBuf> {
        let is_next =
            |[one, next]: &[Window; 2]| one.number < next.number && one.block() == next.block();
        (block.len() == Window::PER_BLOCK && block.array_windows().all(is_next)).then_some(())?;
        let in_name = |window: &Window| Duration::from_millis(window.length.as_millis() as u64);
        let whole = Window { length: block.iter().map(in_name).sum(), ..block[0] };
        Some(self.directory.join(ROLLUPS).join(file_name::of(&whole)))
    }

    /// None if a window cannot be read, or was recorded with other settings than the first.
    pub(super) fn add_up(&self, block: &[Window]) -> Option<Profile> {
        let mut profiles = block.iter().map(|window| self.read(window).ok().flatten());
        let first = profiles.next()??;
        profiles.try_fold(first, |mut sum, next| {
            let next =
                next.filter(|it| (it.mode, it.frequency_hz) == (sum.mode, sum.frequency_hz))?;
            sum.add_profile(&next);
            (sum.entry_count() <= MAX_ENTRIES).then_some(sum)
        })
    }
}
