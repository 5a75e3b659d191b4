//! Profiles as the page reads them. The page's types are generated from these.

use std::borrow::Cow;

use serde::Serialize;

use super::functions::PageFunction;
use super::policies::{Policies, Rgb};
use crate::profile::{Mode, Role};
use crate::query::Group;
use crate::query::culprits::Culprit;

/// One profile, or two to compare. A number that stands for an item is its index in a list here.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct PageData<'a> {
    pub(super) policies: Policies,
    /// The languages that the frames have.
    pub(super) languages: Vec<PageLanguage>,
    /// The frame that stands for all code of a stack that has no own function. None if no stack has one.
    pub(super) no_own_code: Option<u32>,
    pub(super) functions: Vec<PageFunction>,
    pub(super) frames: Vec<PageFrame<'a>>,
    /// The functions without a frame pointer. Their counts are zero: the page counts for itself.
    pub(super) culprits: Vec<Culprit<'a>>,
    /// The frames of each stack, from the process to the leaf.
    pub(super) stacks: Vec<Vec<u32>>,
    /// A stack, a culprit in it, and whether that culprit has left it broken.
    pub(super) blames: Vec<(usize, usize, bool)>,
    pub(super) groups: Vec<Group>,
    /// The profile that is shown, and then the one that it is compared with, if any.
    pub(super) sums: Vec<PageSum<'a>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct PageLanguage {
    pub name: &'static str,
    pub label: &'static str,
    /// Why a function may have no lines though lines were recorded, with the remedy.
    pub missing_lines: Option<&'static str>,
    /// The frame that stands for the language's frames where they are left out.
    pub stand_in: u32,
    /// The frame that stands for all code of a stack that lacks the language.
    pub absent: u32,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct PageFrame<'a> {
    pub function: usize,
    /// The full name, where the function has the short one.
    pub name: Cow<'a, str>,
    pub role: Role,
    pub language: Option<&'static str>,
    pub is_code: bool,
    pub is_inlined: bool,
    /// Whether the function is the program's own, by the rule or by `--own`.
    pub is_own: bool,
    /// What the recording has found out about that, as a pprof file has it.
    pub origin: Option<&'static str>,
    /// The role, the language and the inlining, as a pprof file has them.
    pub stored_kind: Cow<'static, str>,
    /// The frame's colour in the SVG. An inlined call has another than its function.
    pub color: Rgb,
    /// The binary, or the script.
    pub file: Option<&'a str>,
    pub build_id: Option<&'a str>,
    /// The installed dependency that the script belongs to.
    pub dependency: Option<&'a str>,
    /// The source file.
    pub source: Option<&'a str>,
    pub line: Option<u32>,
    /// Why the name is only a stand-in, as a pprof file has it.
    pub unnamed: Option<&'static str>,
    pub culprit: Option<usize>,
    /// What the culprit has done to the stack, as a sentence.
    pub explanation: Option<&'static str>,
    /// Whether the callers that the culprit has cost are still missing.
    pub is_break: bool,
}

/// A profile. Its rows are in the columns `stack`, `group` and `samples`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PageSum<'a> {
    pub title: &'a str,
    pub mode: Mode,
    /// The frequency in Hz. Zero if unknown, as is `seconds`.
    pub frequency: u32,
    /// The start, in milliseconds since 1970.
    pub started: Option<u64>,
    pub seconds: f64,
    pub lost: u64,
    pub notes: &'a [String],
    /// False if the kernel that the profile was recorded on cannot run repair.
    pub repairable: bool,
    pub stack: Vec<usize>,
    pub group: Vec<usize>,
    pub samples: Vec<u64>,
    pub log: Option<PageLog>,
    /// Set if the samples are bytes.
    pub memory: Option<PageMemory<'a>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct PageMemory<'a> {
    pub bytes_per_sample: u64,
    /// Milliseconds since the start, each with the bytes that were live then.
    pub live_over_time: &'a [[u64; 2]],
    /// How much of the resident set's growth is attributed, as a sentence.
    pub growth: Option<String>,
}

/// Single samples in order of time, in four columns.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PageLog {
    /// The time from the sample before to this one's last period. Small numbers compress well.
    pub microseconds: Vec<u64>,
    pub row: Vec<usize>,
    pub weight: Vec<u32>,
    /// The thread that has ended the wait. Zero if none is known.
    pub waker: Vec<u32>,
}
