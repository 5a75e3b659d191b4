//! The lines of a folded file, before they are text. As text they can be a thousand times as large,
//! because each line repeats the names of all its callers.

use std::io::{self, Write};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::profile::{Entry, Frame, Profile, Role};
use crate::query::Names;

/// The largest folded file that is written.
const MAX_FILE_BYTES: usize = 16 << 30;

/// Labels by their index, and a count for each of `N` profiles.
type Row<const N: usize> = (Vec<u32>, [u64; N]);

pub struct FoldedTable<const N: usize> {
    pub labels: IndexSet<String, RandomState>,
    pub rows: Vec<Row<N>>,
}

impl<const N: usize> FoldedTable<N> {
    /// Stacks that read the same are added up, and the rows are in the order of their text.
    pub fn of(profiles: [&Profile; N], label: impl FnMut(&Frame) -> String) -> Self {
        let mut table = Self::merging(profiles, label, None);
        let mut rows = std::mem::take(&mut table.rows);
        rows.sort_unstable_by(|(one, _), (other, _)| {
            let shared = one.iter().zip(other).take_while(|(one, other)| one == other).count();
            let from = shared.saturating_sub(1);
            table
                .text(&one[from..])
                .flat_map(str::bytes)
                .cmp(table.text(&other[from..]).flat_map(str::bytes))
        });
        Self { rows, ..table }
    }

    /// With `pieces`, leaves out a frame if its callee is only a piece of it. The rows are in no order.
    pub fn merging<'a>(
        profiles: [&'a Profile; N],
        mut label: impl FnMut(&'a Frame) -> String,
        pieces: Option<&Names<'_>>,
    ) -> Self {
        let (mut labels, mut counts) = (IndexSet::default(), HashMap::default());
        for (column, profile) in profiles.into_iter().enumerate() {
            let mut known = profile.by_frame(|_| None);
            let is_shown = profile.by_frame(|frame| frame.role != Role::Hidden);
            let is_piece = profile.by_frame(|frame| pieces.is_some() && Names::is_piece(frame));
            let is_same = |caller, callee| {
                let [one, other] = [caller, callee].map(|id| profile.frame(id));
                pieces.is_some_and(|names| names.is_same_function(one, other))
            };
            for Entry { stack, samples, .. } in profile.entries() {
                let mut ids = stack.frames.iter().copied().filter(|&id| is_shown[id]).peekable();
                let mut row = Vec::with_capacity(stack.frames.len());
                while let Some(id) = ids.next() {
                    let id = ids.next_if(|&it| is_piece[it] && is_same(id, it)).unwrap_or(id);
                    let new = || labels.insert_full(label(profile.frame(id))).0 as u32;
                    row.push(*known[id].get_or_insert_with(new));
                }
                counts.entry(row).or_insert([0; N])[column] += samples;
            }
        }
        Self { labels, rows: Vec::from_iter(counts) }
    }

    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let text = self.rows.iter().flat_map(|(stack, _)| self.text(stack));
        if text.map(str::len).sum::<usize>() > MAX_FILE_BYTES {
            return Err(too_large(format!("{} GiB of text", MAX_FILE_BYTES >> 30)));
        }
        self.rows
            .iter()
            .try_for_each(|(stack, counts)| writeln!(out, "{}", self.line(stack, counts)))
    }

    fn text(&self, stack: &[u32]) -> impl Iterator<Item = &str> {
        stack.iter().flat_map(|&label| [";", &self.labels[label as usize]]).skip(1)
    }

    fn line(&self, stack: &[u32], counts: &[u64; N]) -> String {
        counts
            .iter()
            .fold(self.text(stack).collect(), |line: String, count| line + " " + &count.to_string())
    }
}

pub fn too_large(limit: String) -> io::Error {
    let text = format!("it would pass the limit of {limit}; add a filter, or write a .pb.gz");
    io::Error::new(io::ErrorKind::InvalidData, text)
}
