//! The walker of `--repair`: frame pointers by default, and a table's rule where they would fail.
//!
//! Tables can be late or stale, so each entry is tagged with the rule that found it. The agent holds
//! that against the file's own unwind data before it believes the entry.

mod cursor;
mod driver;
mod rule;
mod stack_copy;
mod table;

pub use self::cursor::{Cursor, Position};
pub use self::driver::follow_frame_pointers;
pub use self::rule::Rule;
pub use self::stack_copy::{COPIED_PAGES, StackPage};
pub use self::table::{
    CHUNK_BYTES, CachedRule, MAPPINGS_PER_PAGE, MAX_LEVELS, MAX_PAGES, MAX_RULES, Mapping, NO_RULE,
    Node, NodeKey, Page, PageKey, ROWS_PER_NODE, Tables,
};

/// The most frames of one user stack.
pub const MAX_FRAMES: usize = 1024;
const ADDRESS_BITS: u32 = 48;
/// The part of an entry that is its address.
pub const ADDRESS_MASK: u64 = (1 << ADDRESS_BITS) - 1;

/// The [`Rule::tag`] of the rule that found an entry.
pub fn tag_of(entry: u64) -> u16 {
    (entry >> ADDRESS_BITS) as u16
}
