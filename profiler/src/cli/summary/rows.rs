//! What the summary's tables have in common.

use crate::cli::style::{STRONG, paint};
use crate::profile::percent;
use crate::text::shortened;

pub const WIDTH: usize = 100;
/// What a [`share`] takes.
pub const SHARE_WIDTH: usize = 8;

/// How much the summary says.
#[derive(Clone, Copy)]
pub struct Length {
    /// `--top`
    pub rows: Option<usize>,
    /// `-v`: every culprit and file, with nothing cut to fit a line.
    pub is_full: bool,
    /// `--lines`
    pub has_lines: bool,
}

impl Length {
    pub fn rows_or(self, usual: usize) -> usize {
        self.rows.unwrap_or(usual)
    }

    /// The rows of a table of problems, which `-v` lists in full.
    pub fn problems_or(self, usual: usize) -> usize {
        self.rows_or(if self.is_full { usize::MAX } else { usual })
    }

    pub fn fit(self, text: &str, width: usize) -> String {
        shortened(text, if self.is_full { usize::MAX } else { width })
    }
}

pub fn share(samples: u64, total: u64) -> String {
    format!("{:5.1}%  ", percent(samples, total))
}

/// The rows under their heading, or nothing if there are no rows.
pub fn section(heading: &str, rows: Vec<String>) -> Vec<String> {
    if rows.is_empty() { rows } else { [vec![paint(STRONG, heading)], rows].concat() }
}
