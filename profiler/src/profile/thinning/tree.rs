//! Finds which rare stacks become one, and how many of their callers they keep.

use crate::profile::FrameId;

/// Enough halvings to find the threshold of rarity within a percent.
const SEARCH_STEPS: usize = 12;

/// An entry that may be merged.
pub struct Row<'a> {
    pub entry: usize,
    /// The same number for the rows that may become one.
    pub family: usize,
    /// The frames from the root that are known to follow each other.
    pub callers: &'a [FrameId],
    pub weight: f64,
}

/// How many callers each entry keeps, for about `limit` entries to stay. None for one that stays whole.
pub fn depths_within(rows: &mut [Row<'_>], limit: usize) -> Vec<Option<usize>> {
    rows.sort_unstable_by_key(|row| (row.family, row.callers));
    let shared =
        |[row, next]: &[Row<'_>; 2]| (row.family == next.family).then(|| shared(row, next));
    let shared_with_next = Vec::from_iter(rows.array_windows().map(shared).chain([None]));
    let total: f64 = rows.iter().map(|row| row.weight).sum();
    let least = rows.iter().map(|row| row.weight).filter(|&it| it > 0.0).fold(total, f64::min);
    let (mut too_low, mut threshold) = (least, 2.0 * total);
    for _ in 0..SEARCH_STEPS {
        let (middle, mut entries) = ((too_low * threshold).sqrt(), 0);
        gather(rows, &shared_with_next, middle, |_| entries += 1);
        *(if entries > limit { &mut too_low } else { &mut threshold }) = middle;
    }
    let mut depths = vec![None; rows.len()];
    gather(rows, &shared_with_next, threshold, |members| {
        if let (Some(first), Some(last)) = (members.first(), members.last())
            && first.weight < threshold
        {
            let depth = self::shared(first, last);
            members.iter().for_each(|row| depths[row.entry] = Some(depth));
        }
    });
    depths
}

/// How many callers two rows have in common.
fn shared(one: &Row<'_>, other: &Row<'_>) -> usize {
    one.callers.iter().zip(other.callers).take_while(|(one, other)| one == other).count()
}

/// Calls `found` with the members of each entry that is to stay. The sorted rows of a family are the
/// leaves of a tree. Light rows climb it together until they reach the threshold or the root.
fn gather<'a>(
    rows: &'a [Row<'a>],
    shared_with_next: &[Option<usize>],
    threshold: f64,
    mut found: impl FnMut(&[&'a Row<'a>]),
) {
    /// A node of the tree that may get more rows.
    struct Node {
        depth: usize,
        weight: f64,
        /// Where the node's rows begin among those that are climbing.
        first: usize,
    }
    let (mut open, mut climbing) = (Vec::<Node>::new(), Vec::new());
    for (row, &shared) in rows.iter().zip(shared_with_next) {
        let mut node = Node { depth: row.callers.len(), weight: 0.0, first: climbing.len() };
        if row.weight >= threshold {
            found(&[row]);
        } else {
            node.weight = row.weight;
            climbing.push(row);
        }
        loop {
            if let Some(earlier) = open.pop_if(|it| it.depth == node.depth) {
                node = Node { weight: earlier.weight + node.weight, ..earlier };
            }
            if shared.is_some_and(|shared| node.depth <= shared) {
                break open.push(node);
            }
            let is_root = node.depth == 0;
            if node.first < climbing.len() && (node.weight >= threshold || is_root) {
                found(&climbing[node.first..]);
                climbing.truncate(node.first);
                node.weight = 0.0;
            }
            if is_root {
                break;
            }
            node.depth = shared.unwrap_or(0).max(open.last().map_or(0, |it| it.depth));
        }
    }
}
