//! How much of a stack is true, and what stands where frames are missing.

use serde::Serialize;
use strum::{EnumString, IntoStaticStr};

use super::language::{self, Language};

/// How much of a stack is true. Where several apply, the greatest wins.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, EnumString, IntoStaticStr,
)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Complete,
    Repaired,
    Unverified,
    Skipped,
    TooDeep,
    Truncated,
}

impl Verdict {
    pub const ALL: [Self; 6] = [
        Self::Complete,
        Self::Repaired,
        Self::Unverified,
        Self::Skipped,
        Self::TooDeep,
        Self::Truncated,
    ];

    /// Whether every frame is there.
    pub fn is_whole(self) -> bool {
        self <= Self::Repaired
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Repaired => "repaired",
            Self::Unverified => "unverified",
            Self::Skipped => "skipped",
            Self::TooDeep => "too deep",
            Self::Truncated => "truncated",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Complete => "Every frame is there.",
            Self::Repaired => "Every frame is there, and unwind data gave some of them.",
            Self::Unverified => "It could not be checked to its start.",
            Self::Skipped => "A function without a frame pointer has hidden its caller.",
            Self::TooDeep => "The outermost frames are past the limit on depth.",
            Self::Truncated => "A function without a frame pointer has cut off all its callers.",
        }
    }
}

/// Stands in a stack where frames are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Marker {
    Unverified,
    CallerMissing,
    /// Compiled code may have made its call from an inlined function, which is not known.
    InlinedCallsMissing,
    /// The runtime was running code of this language, whose frames could not be read.
    FramesMissing(Language),
    TooDeep,
    Truncated,
}

impl Marker {
    pub fn of_text(text: &str) -> Option<Self> {
        let fixed = [
            Self::Unverified,
            Self::CallerMissing,
            Self::InlinedCallsMissing,
            Self::TooDeep,
            Self::Truncated,
        ];
        let of_languages = language::ALL.iter().copied().map(Self::FramesMissing);
        fixed.into_iter().chain(of_languages).find(|marker| marker.text() == text)
    }

    pub fn text(self) -> &'static str {
        match self {
            Self::Unverified => "[unverified]",
            Self::CallerMissing => "[caller missing]",
            Self::InlinedCallsMissing => "[inlined calls missing]",
            Self::TooDeep => "[too deep]",
            Self::Truncated => "[truncated]",
            Self::FramesMissing(language) => language.missing_marker,
        }
    }

    pub fn meaning(self) -> String {
        match self {
            Self::Unverified => "This stack could not be checked to its start.".into(),
            Self::CallerMissing => "At least one caller is missing here.".into(),
            Self::InlinedCallsMissing => {
                "Functions that were inlined into the caller may be missing here.".into()
            }
            Self::FramesMissing(it) => format!("{} functions are missing here.", it.label),
            Self::TooDeep => "Frames past the limit on depth are missing here.".into(),
            Self::Truncated => "The outer native callers are missing here.".into(),
        }
    }

    pub fn verdict(self) -> Verdict {
        match self {
            Self::Unverified => Verdict::Unverified,
            Self::CallerMissing | Self::InlinedCallsMissing | Self::FramesMissing(_) => {
                Verdict::Skipped
            }
            Self::TooDeep => Verdict::TooDeep,
            Self::Truncated => Verdict::Truncated,
        }
    }
}

/// What a frameless function did to a stack.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, EnumString, IntoStaticStr,
)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Effect {
    Truncates,
    Skips,
}

impl Effect {
    /// A sentence about a culprit. With `is_break`, the frames that it has cost are still missing.
    pub fn explanation(self, is_break: bool) -> &'static str {
        match self {
            _ if !is_break => "It lacks a frame pointer, but its caller was recovered.",
            Self::Skips => "It lacks a frame pointer, so its caller is missing.",
            Self::Truncates => "It lacks a frame pointer, so all its callers are missing.",
        }
    }

    pub fn label(self) -> &'static str {
        self.into()
    }
}
