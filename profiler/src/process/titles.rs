//! Gives each sample its process's command line as it was at the time.
//!
//! PostgreSQL writes a new title over its arguments for each statement, and no record tells of it. So a
//! sample carries the line's first bytes. The line in `/proc` supplies the rest of a long one, and is
//! cut down to the words that have never changed for a sample that carries nothing.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use profiler_common::title::{RawTitle, Shown, TITLE_BYTES};

use super::command_line::text_of;

/// The most titles of one run of a program. A title that holds a counter is new in every sample.
pub const MAX_TITLES: usize = 64;
const OMISSION: &str = "…";

/// A command line from `/proc`.
#[derive(Clone)]
pub struct ReadLine {
    pub text: Arc<str>,
    /// The hash of as many bytes as a sample carries.
    start_hash: u64,
}

impl ReadLine {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let start_hash = hash(&bytes[..bytes.len().min(TITLE_BYTES)]);
        Some(Self { text: text_of(bytes)?.into(), start_hash })
    }
}

/// The text of the title that a sample carries. `read` completes a long one that starts alike.
pub fn of_sample(title: &RawTitle, read: Option<&ReadLine>) -> Option<Arc<str>> {
    match title.shown() {
        Shown::Whole(bytes) => text_of(bytes).map(Arc::from),
        Shown::Start(bytes) => match read.filter(|read| read.start_hash == hash(bytes)) {
            Some(read) => Some(read.text.clone()),
            // A short title is padded to the length of the arguments that it has replaced.
            None if matches!(bytes, [.., 0, 0] | [.., b' ', b' ']) => text_of(bytes).map(Arc::from),
            None => Some(format!("{}{OMISSION}", text_of(bytes)?).into()),
        },
    }
}

/// The first words that both lines have, followed by `…` if the lines differ.
pub fn shared_start(one: &str, other: &str) -> String {
    if one == other {
        return one.into();
    }
    let pairs = one.split(' ').zip(other.split(' '));
    let shared = pairs.take_while(|&(one, other)| one == other && one != OMISSION);
    Vec::from_iter(shared.map(|(word, _)| word).chain([OMISSION])).join(" ")
}

fn hash(bytes: &[u8]) -> u64 {
    FixedState::default().hash_one(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn carried(memory: &[u8], arguments_len: usize) -> RawTitle {
        let (mut bytes, read_len) = ([0; TITLE_BYTES], memory.len().min(TITLE_BYTES));
        bytes[..read_len].copy_from_slice(&memory[..read_len]);
        RawTitle { arguments_len: arguments_len as u32, read_len: read_len as u32, bytes }
    }

    #[test]
    fn a_title_ends_where_proc_ends_it_and_never_shows_the_environment() {
        let text = |memory, length| of_sample(&carried(memory, length), None);
        assert_eq!(text(b"app\0-v\0KEY=secret\0", 7).as_deref(), Some("app -v"));
        assert_eq!(text(b"app: a worker\0ret\0", 7).as_deref(), Some("app: a worker"));
        assert_eq!(text(b"\0\0\0\0KEY=secret\0", 4), None);
    }

    #[test]
    fn a_long_line_is_completed_only_by_one_that_starts_alike() {
        let line = |program: &str| format!("{program}\0{}\0last\0", "x".repeat(TITLE_BYTES));
        let read = ReadLine::of(line("cc").as_bytes());
        let text = |line: String| of_sample(&carried(line.as_bytes(), line.len()), read.as_ref());
        assert!(text(line("cc")).unwrap().ends_with("x last"));
        assert!(text(line("ld")).is_some_and(|it| it.starts_with("ld x") && it.ends_with("x…")));
        assert_eq!(text(format!("db: idle{}", "\0".repeat(300))).as_deref(), Some("db: idle"));
    }

    #[test]
    fn only_whole_words_are_shared() {
        assert_eq!(shared_start("db: ann SELECT", "db: ann SET"), "db: ann …");
        assert_eq!(shared_start("db: ann …", "db: ann …"), "db: ann …");
        assert_eq!(shared_start("db: ann …", "db: ann idle"), "db: ann …");
        assert_eq!(shared_start("db: idle", "db: idle in transaction"), "db: idle …");
        assert_eq!(shared_start("one", "other"), "…");
    }
}
