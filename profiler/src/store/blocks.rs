//! The blocks of windows that are summed, and the order in which a full store merges them.

use std::ops::RangeInclusive;

/// A size of block. Each divides the next, so blocks nest.
#[derive(Clone, Copy)]
pub struct Level {
    pub windows: u64,
    /// How old such a block is when it is merged, relative to those of the other levels. If a store
    /// has room for 7 hours of 10 s, then it has 80 s up to 8 hours, 5 minutes up to 14 hours,
    /// 21 minutes up to 42 hours, and 85 minutes after that.
    pub age: u64,
}

pub const LEVELS: [Level; 5] = [
    Level { windows: 8, age: 8 },
    Level { windows: 32, age: 9 },
    Level { windows: 128, age: 16 },
    Level { windows: 512, age: 48 },
    Level { windows: 2048, age: 384 },
];

/// Window numbers that follow each other. In their order, a block comes after those inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block {
    pub last: u64,
    pub windows: u64,
}

impl Level {
    pub fn block_of(self, number: u64) -> Block {
        let last = number.max(1).checked_next_multiple_of(self.windows).unwrap_or(u64::MAX);
        Block { last, windows: self.windows }
    }
}

impl Block {
    /// The block's numbers, up to `newest`.
    pub fn numbers(self, newest: u64) -> RangeInclusive<u64> {
        self.last - (self.windows - 1)..=self.last.min(newest)
    }
}
