//! Which windows and roll-ups a history has, and the fewest files that hold some of its windows.

use std::cmp::Reverse;

use anyhow::Result;
use jiff::Timestamp;

use crate::profile::{Profile, Window, WindowKind};
use crate::query::range::local;
use crate::query::totals::Totals;

/// Where a history is kept. A read gives None for a file that has gone since it was listed.
pub trait Archive: Sync {
    fn catalog(&self) -> Result<Catalog>;
    fn bytes(&self, window: &Window) -> u64;
    fn read(&self, window: &Window) -> Result<Option<Profile>>;
    fn read_totals(&self, window: &Window) -> Result<Option<Totals>>;
}

/// Both lists are in the order of their numbers, with a longer roll-up before a shorter one.
pub struct Catalog {
    /// The recorded and the merged windows. Each sample is in one of them.
    pub windows: Vec<Window>,
    pub rollups: Vec<Window>,
}

/// A file that holds all of some windows: their roll-up, or the one window itself.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub file: Window,
    pub windows: &'a [Window],
}

impl Catalog {
    /// Leaves out the windows that a merged one holds, which stay until they have been removed.
    pub fn new(mut files: Vec<Window>) -> Self {
        files.sort_by_key(|file| {
            (file.number, Reverse(file.count), file.kind != WindowKind::Merged)
        });
        let (rollups, mut windows): (_, Vec<_>) =
            files.into_iter().partition(|file| file.kind == WindowKind::RollUp);
        let mut merged = None::<Window>;
        windows.retain(|window| {
            let is_held = merged.is_some_and(|merged| merged.holds(window));
            if !is_held && window.kind == WindowKind::Merged {
                merged = Some(*window);
            }
            !is_held
        });
        Self { windows, rollups }
    }

    /// The fewest pieces for some of the windows, in order, with only the roll-ups that are `usable`.
    pub fn pieces<'a>(
        &self,
        mut windows: &'a [Window],
        usable: impl Fn(&Window) -> bool,
    ) -> Vec<Piece<'a>> {
        let mut pieces = Vec::new();
        while let Some(&first) = windows.first() {
            let later =
                &self.rollups[self.rollups.partition_point(|it| it.number < first.number)..];
            let rollups = later.iter().take_while(|it| it.number == first.number);
            let piece = (rollups.filter(|it| usable(it)).find_map(|it| Piece::of(*it, windows)))
                .unwrap_or(Piece { file: first, windows: &windows[..1] });
            windows = &windows[piece.windows.len()..];
            pieces.push(piece);
        }
        pieces
    }
}

impl<'a> Piece<'a> {
    /// None unless the first of `windows` are exactly those that the roll-up has summed.
    pub fn of(rollup: Window, windows: &'a [Window]) -> Option<Self> {
        let windows = &windows[..windows.partition_point(|it| it.number <= rollup.last_number())];
        let (first, rest) = windows.split_first()?;
        let sum = rest.iter().try_fold(*first, |sum, next| sum.rolled_up_with(next))?;
        (rollup == Window { is_thinned: rollup.is_thinned, ..sum })
            .then_some(Self { file: rollup, windows })
    }

    pub fn is_rollup(&self) -> bool {
        self.file.kind == WindowKind::RollUp
    }
}

/// The time that the windows cover, in words.
pub fn extent(windows: &[Window]) -> String {
    let (first, last) = bounds(windows);
    format!("{} to {}", local(first), local(last))
}

pub fn bounds(windows: &[Window]) -> (Timestamp, Timestamp) {
    let first = windows.iter().map(|window| window.start).min();
    first.zip(windows.iter().map(Window::end).max()).unwrap_or_default()
}
