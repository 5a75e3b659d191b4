//! The file of a roll-up or a merged window: a pprof, with the totals of each recorded window in an
//! extra field. One file holds both, so neither is ever there without the other.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use prost::Message;

use crate::format::pprof;
use crate::profile::{Profile, State, Verdict};
use crate::query::{Group, Totals, WindowTotals};

/// Protocol buffers join two messages that follow each other, so this becomes a field of the pprof.
#[derive(Message)]
struct Extension {
    #[prost(message, optional, tag = "1100")]
    totals: Option<StoredTotals>,
}

#[derive(Message)]
struct StoredTotals {
    #[prost(string, tag = "1")]
    mode: String,
    #[prost(uint32, tag = "2")]
    frequency_hz: u32,
    #[prost(message, repeated, tag = "3")]
    groups: Vec<StoredGroup>,
    #[prost(message, repeated, tag = "4")]
    windows: Vec<StoredWindow>,
}

#[derive(Message)]
struct StoredGroup {
    #[prost(string, tag = "1")]
    process: String,
    #[prost(string, optional, tag = "2")]
    thread: Option<String>,
    #[prost(bool, tag = "3")]
    is_task: bool,
    #[prost(btree_map = "string, string", tag = "4")]
    labels: BTreeMap<String, String>,
    #[prost(string, tag = "5")]
    state: String,
    #[prost(bool, tag = "6")]
    is_idle: bool,
    #[prost(string, tag = "7")]
    verdict: String,
    #[prost(bool, tag = "8")]
    is_unjudged: bool,
}

#[derive(Message)]
struct StoredWindow {
    /// Milliseconds since 1970.
    #[prost(int64, tag = "1")]
    start: i64,
    #[prost(uint64, tag = "2")]
    milliseconds: u64,
    /// Indexes into the groups, each with its item of `samples`.
    #[prost(uint32, repeated, tag = "3")]
    groups: Vec<u32>,
    #[prost(uint64, repeated, tag = "4")]
    samples: Vec<u64>,
}

pub fn encode(profile: &Profile, totals: &Totals) -> io::Result<Vec<u8>> {
    let group = |group: &Group| StoredGroup {
        process: group.process.to_string(),
        thread: group.thread.as_deref().map(Into::into),
        is_task: group.is_task(),
        labels: group.labels.iter().map(|it| (it.key.into(), it.value.into())).collect(),
        state: group.state.name().into(),
        is_idle: group.is_idle,
        verdict: <&str>::from(group.verdict).into(),
        is_unjudged: group.is_unjudged,
    };
    let window = |window: &WindowTotals| {
        let (groups, samples) = window.samples.iter().copied().unzip();
        let milliseconds = window.length.as_millis() as u64;
        StoredWindow { start: window.start.as_millisecond(), milliseconds, groups, samples }
    };
    let totals = StoredTotals {
        mode: <&str>::from(totals.mode).into(),
        frequency_hz: totals.frequency_hz,
        groups: totals.groups.iter().map(group).collect(),
        windows: totals.windows.iter().map(window).collect(),
    };
    pprof::pack_tightly(profile, &Extension { totals: Some(totals) }.encode_to_vec())
}

/// The totals in an unpacked file that holds `count` windows.
pub fn decode_totals(bytes: &[u8], count: u64) -> Result<Totals> {
    let stored = Extension::decode(bytes).ok().and_then(|extension| extension.totals);
    let whole = stored.filter(|stored| stored.windows.len() as u64 == count);
    whole.and_then(totals).context("the totals of its windows are missing or corrupt")
}

fn totals(stored: StoredTotals) -> Option<Totals> {
    let text = |text: String| crate::text::printable(text).into();
    let group = |group: StoredGroup| {
        let verdict: Verdict = group.verdict.parse().ok()?;
        Some(Group {
            process: text(group.process),
            pid: None,
            thread: group.thread.map(text),
            tid: group.is_task.then_some(0),
            labels: group.labels.into_iter().map(|(key, value)| (key, text(value))).collect(),
            state: State::of_name(&group.state),
            is_idle: group.is_idle,
            verdict,
            is_whole: verdict.is_whole(),
            is_unjudged: group.is_unjudged,
        })
    };
    let listed = stored.groups.len();
    let window = |window: StoredWindow| {
        window.groups.iter().all(|&group| (group as usize) < listed).then_some(())?;
        Some(WindowTotals {
            start: Timestamp::from_millisecond(window.start).ok()?,
            length: Duration::from_millis(window.milliseconds),
            samples: window.groups.into_iter().zip(window.samples).collect(),
        })
    };
    let totals = Totals {
        mode: stored.mode.parse().ok()?,
        frequency_hz: stored.frequency_hz,
        groups: stored.groups.into_iter().map(group).collect::<Option<_>>()?,
        windows: stored.windows.into_iter().map(window).collect::<Option<_>>()?,
    };
    // A group that is listed twice would have shifted the indexes.
    (totals.groups.len() == listed).then_some(totals)
}
