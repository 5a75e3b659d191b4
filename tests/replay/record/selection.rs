//! Keeps a few stops that take the walker down as many of its paths as can be.

use std::collections::BTreeSet;

use fp_profile_replay::{Reader, Stop};
use profiler_common::{Arch, Memory};

const KEPT: usize = 20;
/// Prologues and epilogues are told apart by what the walker reads this close to the stack pointer.
const TOP_OF_STACK: std::ops::Range<i64> = -32..24;

pub struct Candidate {
    pub stop: Stop,
    features: BTreeSet<Feature>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Feature {
    /// The lengths of two reads in a row.
    Reads(usize, usize),
    StackRead {
        offset: i64,
        length: usize,
    },
    LeafOpcode(Option<u8>),
    /// The first part of a frame's detail, which is the rule that found it.
    Rule(String),
    LeafFunction(String),
}

impl Candidate {
    /// `accesses` are those of the stop's walk. The thread must still be held.
    pub fn new(stop: Stop, accesses: &[(u64, usize)], memory: &Reader<'_>) -> Self {
        // Any other length is that of a name.
        let lengths = accesses.iter().map(|&(_, it)| if it.is_power_of_two() { it } else { 0 });
        let lengths = Vec::from_iter(lengths);
        let mut features =
            BTreeSet::from_iter(lengths.windows(2).map(|it| Feature::Reads(it[0], it[1])));
        for &(address, length) in accesses {
            let offset = address.wrapping_sub(stop.thread.stack_pointer()) as i64;
            features.extend(
                TOP_OF_STACK.contains(&offset).then_some(Feature::StackRead { offset, length }),
            );
        }
        // An arm64 instruction ends with its opcode.
        let opcode = if stop.thread.arch() == Arch::Aarch64 { 3 } else { 0 };
        features
            .insert(Feature::LeafOpcode(memory.field(stop.thread.instruction_pointer(), opcode)));
        let native = stop.frames.iter().filter(|frame| frame.address != 0);
        features.extend(native.map(|it| Feature::Rule(it.detail.split(',').take(1).collect())));
        features.extend(stop.frames.first().map(|leaf| Feature::LeafFunction(leaf.name.clone())));
        Self { stop, features }
    }
}

/// Each time takes the stop with the most features that no earlier one has, and of those the smallest.
pub fn most_varied(mut candidates: Vec<Candidate>) -> Vec<Stop> {
    let (mut seen, mut kept) = (BTreeSet::new(), Vec::new());
    while kept.len() < KEPT {
        let worth = |&place: &usize| {
            let Candidate { stop, features } = &candidates[place];
            (features.difference(&seen).count(), std::cmp::Reverse(stop.reads.len()))
        };
        let Some(best) = (0..candidates.len()).max_by_key(worth) else { break };
        let Candidate { stop, features } = candidates.swap_remove(best);
        seen.extend(features);
        kept.push(stop);
    }
    kept
}
