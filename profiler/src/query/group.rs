//! Everything that the viewer can filter a sample by.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::standing::Standings;
use super::tables::is_unjudged;
use crate::profile::{Entry, Frame, KnownLabel, Labels, Profile, Role, State, Verdict, label};

/// The samples that every filter treats alike.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub process: Arc<str>,
    pub pid: Option<u32>,
    pub thread: Option<Arc<str>>,
    /// Known only for a logged sample. Zero for a task, whose root is its `thread`.
    pub tid: Option<u32>,
    /// All labels but the command line, which may hold a secret.
    #[serde(serialize_with = "with_short_names")]
    #[cfg_attr(test, ts(as = "Vec<GroupLabel<'static>>"))]
    pub labels: Labels,
    /// `running`, or the reason for a wait.
    #[cfg_attr(test, ts(type = "string"))]
    pub state: State,
    /// Whether the wait is that of an idle pool, an event loop or housekeeping.
    pub is_idle: bool,
    pub verdict: Verdict,
    pub is_whole: bool,
    /// Whether the stack is from a file that does not say if it is whole.
    pub is_unjudged: bool,
}

/// A label, with what a filter needs to match it.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
struct GroupLabel<'a> {
    key: &'a str,
    value: &'a str,
    /// Another name that a filter accepts, such as a pod's workload.
    short_name: Option<&'a str>,
    /// Whether a filter accepts any start of the value.
    is_id: bool,
}

impl Group {
    pub fn of(profile: &Profile, entry: Entry<'_>, standings: &Standings<'_>) -> Self {
        let frame = |depth: usize| entry.stack.frames.get(depth).map(|&id| profile.frame(id));
        let task_root = profile.task_root(entry.stack);
        let names_thread = |it: &&Frame| it.role == Role::Thread || task_root.is_some();
        Self {
            process: frame(0).map(|it| it.name.clone()).unwrap_or_default(),
            pid: entry.pid,
            thread: frame(1).filter(names_thread).map(|it| it.name.clone()),
            tid: task_root.map(|_| 0),
            labels: entry.labels.only(|key| key != label::COMMAND_LINE),
            state: entry.state,
            is_idle: standings.is_idle(entry),
            verdict: entry.stack.verdict,
            is_whole: entry.stack.verdict.is_whole(),
            is_unjudged: is_unjudged(profile, entry),
        }
    }

    pub fn is_task(&self) -> bool {
        self.tid == Some(0)
    }

    /// Drops the pid, of which a busy host has thousands in a minute, and labels without a filter.
    pub(super) fn for_chart(self) -> Self {
        let has_filter = |key: &str| KnownLabel::of(key).is_none_or(|known| known.title.is_some());
        Self { pid: None, labels: self.labels.only(has_filter), ..self }
    }
}

fn with_short_names<S: Serializer>(labels: &Labels, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(labels.iter().map(|label| GroupLabel {
        key: label.key,
        value: label.value,
        short_name: label.short_name(),
        is_id: label.is_id(),
    }))
}
