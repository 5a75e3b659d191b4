//! Answers questions about profiles that have been stored: what ran, and when.

mod filter;
mod merge;
mod range;
mod timeline;

use anyhow::Result;
use rayon::prelude::*;

pub use self::filter::Filter;
pub use self::merge::Merged;
pub use self::range::{Moment, TimeRange, local};
pub use self::timeline::{Step, Timeline};
use crate::profile::{Profile, View};
use crate::store::{Store, Window};

/// Windows are unpacked on all CPUs, this many at a time.
const BATCH: usize = 32;

/// Hands over the wanted samples of each window in turn, or why it cannot be read.
pub fn read_windows(
    store: &Store,
    windows: &[Window],
    (filter, view): (&Filter, View),
    mut take: impl FnMut(Result<Profile>) + Send,
) {
    let read = |window: &Window| {
        let profile = store.read(window).transpose()?;
        Some(profile.map(|profile| filter.select(&profile, view)))
    };
    let mut ready = Vec::new();
    for batch in windows.chunks(BATCH) {
        let earlier = ready;
        let merge = || earlier.into_iter().for_each(&mut take);
        ((), ready) = rayon::join(merge, || batch.par_iter().filter_map(read).collect());
    }
    ready.into_iter().for_each(take);
}
