//! The viewer's filters, for the one figure of a chart that the page cannot filter itself: the peak.

use serde::Deserialize;

use super::group::Group;

/// Means the same as `matches` in the page's `model/filter.ts`. An empty text accepts every group.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, deny_unknown_fields)]
pub struct ChartFilter {
    pub process: String,
    pub pid: String,
    /// A thread's id, or its name where the id is not known.
    pub thread: String,
    /// A verdict's name, `whole` or `broken`.
    pub verdict: String,
    /// Keys with their values.
    pub labels: Vec<(String, String)>,
}

impl ChartFilter {
    pub fn matches(&self, group: &Group) -> bool {
        let is_id = |wanted: &str, id: u32| wanted.parse() == Ok(id);
        let has_thread = || match group.tid {
            Some(tid) => is_id(&self.thread, tid),
            None => group.thread.as_deref() == Some(&self.thread),
        };
        let has_verdict = match self.verdict.as_str() {
            "" => true,
            "whole" => group.is_whole,
            "broken" => !group.is_whole,
            name => name.parse() == Ok(group.verdict),
        };
        let has_label = |(key, wanted): &(String, String)| {
            group.labels.get(key).is_some_and(|label| label.matches(wanted))
        };
        (self.process.is_empty() || *self.process == *group.process)
            && (self.pid.is_empty() || group.pid.is_some_and(|pid| is_id(&self.pid, pid)))
            && (self.thread.is_empty() || has_thread())
            && has_verdict
            && self.labels.iter().all(has_label)
    }
}
