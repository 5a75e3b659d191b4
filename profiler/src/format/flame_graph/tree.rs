//! The boxes of a flame graph.

use std::io;

use crate::format::folded::{Table, too_large};

const MAX_NAME_BYTES: usize = 512 << 20;
const MAX_BOXES: usize = 2_000_000;
/// A browser takes a second for every 7,000.
const USUAL_BOXES: usize = 20_000;
/// A box with this share of the samples is a pixel or two wide, and is always drawn.
const VISIBLE_SHARE: f64 = 0.001;

pub struct Tree<const N: usize> {
    pub nodes: Vec<Node<N>>,
    /// Of each profile.
    pub samples: [u64; N],
    /// The fewest samples that a box has to have, if there were too many boxes to draw.
    pub raised_minimum: Option<u64>,
}

pub struct Node<const N: usize> {
    /// Its index among the table's labels.
    pub label: usize,
    pub caller: Option<usize>,
    /// How many boxes are below it, without the one for all samples.
    pub depth: usize,
    /// How many samples of the last profile are to its left.
    pub start: u64,
    /// In each profile, with its callees'.
    pub samples: [u64; N],
}

impl<const N: usize> Tree<N> {
    /// Leaves out the boxes under `least_share` of the last profile, and wider ones if there are still many.
    pub fn of(mut table: Table<N>, least_share: f64) -> io::Result<Self> {
        table.rows.sort_unstable();
        let samples = sum(&table.rows);
        let [usual, visible] =
            [least_share, VISIBLE_SHARE].map(|it| (samples[N - 1] as f64 * it).ceil() as u64);
        let mut least = usual;
        loop {
            let limit = if least < visible { USUAL_BOXES } else { MAX_BOXES };
            match nodes(&table, least, limit) {
                Some(nodes) => {
                    let raised_minimum = (least > usual).then_some(least);
                    return Ok(Self { nodes, samples, raised_minimum });
                }
                None if least < visible => least = visible.min(least + least.div_ceil(2)),
                None => {
                    let mebibytes = MAX_NAME_BYTES >> 20;
                    let limits = format!("{MAX_BOXES} boxes or {mebibytes} MiB of names");
                    return Err(too_large(limits));
                }
            }
        }
    }
}

/// Those with at least `least` samples, or None if they are too many. Callees are in the order of their names.
fn nodes<const N: usize>(table: &Table<N>, least: u64, limit: usize) -> Option<Vec<Node<N>>> {
    let (mut callers, mut callees) = (vec![(None, &table.rows[..], 0, 0)], Vec::new());
    let (mut nodes, mut name_bytes) = (Vec::new(), 0);
    while let Some((caller, rows, depth, mut start)) = callers.pop() {
        callees.extend(rows.chunk_by(|one, other| one.0.get(depth) == other.0.get(depth)));
        callees
            .sort_by_key(|rows| rows[0].0.get(depth).map(|&label| &table.labels[label as usize]));
        for callee in callees.drain(..) {
            let samples = sum(callee);
            let label = callee[0].0.get(depth).map(|&label| label as usize);
            if let Some(label) = label.filter(|_| samples[N - 1] >= least) {
                callers.push((Some(nodes.len()), callee, depth + 1, start));
                nodes.push(Node { label, caller, depth, start, samples });
                name_bytes += table.labels[label].len();
            }
            start += samples[N - 1];
        }
        (nodes.len() <= limit && name_bytes <= MAX_NAME_BYTES).then_some(())?;
    }
    Some(nodes)
}

fn sum<const N: usize>(rows: &[(Vec<u32>, [u64; N])]) -> [u64; N] {
    std::array::from_fn(|at| rows.iter().map(|row| row.1[at]).sum())
}
