//! Reads many of a history's files on all CPUs, in bounded memory.

use std::ops::ControlFlow;

use anyhow::Result;
use rayon::prelude::*;

use super::catalog::{Archive, Catalog, Piece};
use crate::profile::Window;

/// Files are read in batches of this size on disk. Read, they take about twenty times as much.
const BATCH_BYTES: u64 = 1 << 20;
const MAX_BATCH_FILES: usize = 32;

/// The windows that could not be read.
#[derive(Default)]
pub struct Misses {
    /// Each window with its error.
    pub unreadable: Vec<(Window, String)>,
    /// The windows that have expired or been merged since they were listed.
    pub gone: Vec<Window>,
}

/// Reads the pieces until `take` breaks. A roll-up that cannot be read is replaced by shorter ones,
/// or by its windows.
pub fn read_pieces<'a, T: Send>(
    archive: &dyn Archive,
    catalog: &Catalog,
    mut pieces: Vec<Piece<'a>>,
    read: impl Fn(&Window) -> Result<Option<T>> + Sync,
    mut take: impl FnMut(Piece<'a>, T) -> ControlFlow<()> + Send,
) -> Misses {
    let mut misses = Misses::default();
    while !pieces.is_empty() {
        let mut finer = Vec::new();
        let take = |(piece, result): (Piece<'a>, Result<Option<T>>)| {
            let Piece { file, windows } = piece;
            match result {
                Ok(Some(contents)) => return take(piece, contents),
                _ if piece.is_rollup() => finer.extend(catalog.pieces(windows, |it| {
                    it.count < file.count && (file.is_thinned || !it.is_thinned)
                })),
                Ok(None) => misses.gone.push(file),
                Err(error) => misses.unreadable.push((file, format!("{error:#}"))),
            }
            ControlFlow::Continue(())
        };
        if map_in_order(batches(archive, &pieces), |&it| (it, read(&it.file)), take).is_break() {
            break;
        }
        pieces = finer;
    }
    misses
}

fn batches<'a, 'w>(
    archive: &'a dyn Archive,
    mut pieces: &'a [Piece<'w>],
) -> impl Iterator<Item = &'a [Piece<'w>]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let has_room = |piece: &&Piece<'_>| {
            let before = bytes;
            bytes += archive.bytes(&piece.file);
            before < BATCH_BYTES
        };
        let length = pieces.iter().take(MAX_BATCH_FILES).take_while(has_room).count();
        pieces.split_off(..length).filter(|batch| !batch.is_empty())
    })
}

/// Maps one batch in parallel while `take` consumes the one before, so only two are in memory.
fn map_in_order<'a, I: Sync + 'a, T: Send>(
    batches: impl Iterator<Item = &'a [I]>,
    map: impl Fn(&'a I) -> T + Sync,
    mut take: impl FnMut(T) -> ControlFlow<()> + Send,
) -> ControlFlow<()> {
    let mut ready = Vec::new();
    for batch in batches {
        let take_earlier = || ready.into_iter().try_for_each(&mut take);
        let (flow, mapped) = rayon::join(take_earlier, || batch.par_iter().map(&map).collect());
        flow?;
        ready = mapped;
    }
    ready.into_iter().try_for_each(take)
}
