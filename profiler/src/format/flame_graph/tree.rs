//! Which boxes a flame graph has, and the stacks that remain without the others.

use std::io;
use std::rc::Rc;

use crate::format::folded::{FoldedTable, too_large};

/// The limit on the names in the stacks that inferno is given, and in the boxes.
const MAX_NAME_BYTES: usize = 512 << 20;
const MAX_BOXES: usize = 2_000_000;
/// A browser takes a second for every 7,000 boxes.
const USUAL_BOXES: usize = 20_000;
/// A box with this share of the samples is a pixel or two wide, and is always drawn.
const VISIBLE_SHARE: f64 = 0.001;

pub struct Tree<const N: usize> {
    /// Each node comes after its caller. A root stays however narrow it is, so that all samples are
    /// counted.
    pub nodes: Vec<Node<N>>,
    /// The total of each profile.
    pub samples: [u64; N],
    /// The fewest samples of a box that is drawn.
    pub minimum: u64,
    /// Whether there were too many boxes at the usual minimum.
    pub is_minimum_raised: bool,
}

pub struct Node<const N: usize> {
    /// An index among the table's labels.
    pub label: usize,
    pub caller: Option<usize>,
    /// The node's samples in each profile, including its callees'.
    pub samples: [u64; N],
    /// The last profile's samples that are in no callee's box.
    ending_here: u64,
}

/// A node whose callees are yet to be found.
struct Caller<'a, const N: usize> {
    node: Option<usize>,
    rows: &'a [(Vec<u32>, [u64; N])],
    depth: usize,
    /// The length of the names from the root to this node.
    stack_bytes: usize,
}

impl<const N: usize> Tree<N> {
    /// Leaves out the boxes under `least_share` of the last profile, and wider ones if there are still many.
    pub fn of(mut table: FoldedTable<N>, least_share: f64) -> io::Result<Self> {
        table.rows.sort_unstable();
        let samples = sum(&table.rows);
        let [usual, visible] =
            [least_share, VISIBLE_SHARE].map(|it| (samples[N - 1] as f64 * it).ceil() as u64);
        let mut minimum = usual;
        loop {
            let limit = if minimum < visible { USUAL_BOXES } else { MAX_BOXES };
            match nodes(&table, minimum, limit) {
                Some(nodes) => {
                    return Ok(Self {
                        nodes,
                        samples,
                        minimum,
                        is_minimum_raised: minimum > usual,
                    });
                }
                None if minimum < visible => minimum = visible.min(minimum + minimum.div_ceil(2)),
                None => {
                    let mebibytes = MAX_NAME_BYTES >> 20;
                    let limits = format!("{MAX_BOXES} boxes or {mebibytes} MiB of names");
                    return Err(too_large(limits));
                }
            }
        }
    }

    /// The last profile as folded stacks, given a name for each node.
    pub fn folded(&self, names: &[Rc<str>]) -> String {
        let (mut text, mut stack) = (String::new(), Vec::new());
        for (leaf, node) in self.nodes.iter().enumerate().filter(|(_, it)| it.ending_here > 0) {
            stack.extend(std::iter::successors(Some(leaf), |&it| self.nodes[it].caller));
            text.extend(stack.drain(..).rev().flat_map(|it| [";", &names[it]]).skip(1));
            text += &format!(" {}\n", node.ending_here);
        }
        text
    }
}

/// The roots, and the nodes with at least `minimum` samples. None if there are too many.
fn nodes<const N: usize>(
    table: &FoldedTable<N>,
    minimum: u64,
    limit: usize,
) -> Option<Vec<Node<N>>> {
    let mut callers = vec![Caller { node: None, rows: &table.rows, depth: 0, stack_bytes: 0 }];
    let (mut nodes, mut boxes, mut name_bytes) = (Vec::<Node<N>>::new(), 0, 0);
    while let Some(Caller { node: caller, rows, depth, stack_bytes }) = callers.pop() {
        for rows in rows.chunk_by(|one, other| one.0.get(depth) == other.0.get(depth)) {
            let Some(label) = rows[0].0.get(depth).map(|&label| label as usize) else { continue };
            let samples = sum(rows);
            let (width, bytes) = (samples[N - 1], table.labels[label].len() + 1);
            match caller {
                Some(_) if width < minimum => continue,
                Some(caller) => nodes[caller].ending_here -= width,
                None => {}
            }
            let node = Some(nodes.len());
            callers.push(Caller { node, rows, depth: depth + 1, stack_bytes: stack_bytes + bytes });
            nodes.push(Node { label, caller, samples, ending_here: width });
            boxes += usize::from(width >= minimum);
            name_bytes += bytes;
        }
        if caller.is_some_and(|caller| nodes[caller].ending_here > 0) {
            name_bytes += stack_bytes;
        }
        (boxes <= limit && name_bytes <= MAX_NAME_BYTES).then_some(())?;
    }
    Some(nodes)
}

fn sum<const N: usize>(rows: &[(Vec<u32>, [u64; N])]) -> [u64; N] {
    std::array::from_fn(|at| rows.iter().map(|row| row.1[at]).sum())
}
