//! Sorts, formats and hashes strings for ever, through the standard library and the allocator.

use std::collections::{BTreeMap, HashSet};
use std::hint::black_box;

fn main() {
    for round in 0_u64.. {
        let mut words: Vec<_> = (0..5000).map(|n| format!("{:x}", (n + round) * 7919 % 4093)).collect();
        words.sort();
        let lengths: BTreeMap<_, _> = words.iter().map(|word| (word.clone(), word.len())).collect();
        black_box(lengths.into_keys().collect::<HashSet<_>>());
    }
}
