//! How a command ends.

use super::style::{BAD, paint, say};

/// The exit status. Where several apply, the greatest is reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Done,
    CheckFailed,
    Failed,
}

pub fn report_error(error: &anyhow::Error) -> Status {
    say(format!("{} {error:#}", paint(BAD, "error:")));
    Status::Failed
}
