//! Which samples a report is about.

use std::collections::{BTreeMap, BTreeSet};

use super::group::Group;
use crate::profile::{Entry, Labels, Mode, Profile, View};
use crate::text::printable;

/// The kernel cuts a process's name to this many bytes.
const NAME_BYTES: usize = 15;

/// A sample must match one value of each list that has any.
#[derive(Clone, Default)]
pub struct Filter {
    pub pids: Vec<u32>,
    pub names: Vec<String>,
    pub labels: BTreeMap<String, Vec<String>>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && !self.needs_labels()
    }

    pub fn needs_labels(&self) -> bool {
        !(self.pids.is_empty() && self.labels.is_empty())
    }

    /// Keeps all detail of the samples that match.
    pub fn apply(&self, profile: Profile) -> Profile {
        if self.is_empty() { profile } else { self.select(&profile, View::ALL, profile.mode) }
    }

    /// Each filter on a label as a phrase for a title, such as `pod shop or cart`.
    pub fn describe_labels(&self) -> impl Iterator<Item = String> {
        let describe = |(key, values): (&String, &Vec<String>)| {
            printable(format!("{key} {}", values.join(" or ")))
        };
        self.labels.iter().map(describe)
    }

    /// A remark for each wanted key that is not among the keys that the input has.
    pub(super) fn absent_keys(&self, present: &BTreeSet<String>) -> Vec<String> {
        let others = match Vec::from_iter(present.iter().map(String::as_str)).join(", ") {
            none if none.is_empty() => "the input has no labels".into(),
            keys => format!("the input's labels are {keys}"),
        };
        let absent = self.labels.keys().filter(|&key| !present.contains(key));
        let remark = |key: &String| {
            match key.as_str() {
            "process" | "comm" => "filter by the process's name with --comm, not --label".into(),
            "pid" => "filter by pid with --pid, not --label".into(),
            "verdict" | "state" | "thread" => format!("--label cannot filter by a sample's {key}"),
            "route" => "no sample has a route; only PHP's do, and the service stores them only with `routes = true`".into(),
            _ => printable(format!("no sample has the label `{key}`; {others}")),
        }
        };
        absent.map(remark).collect()
    }

    /// A copy with the samples that match and that `mode` takes, in the detail of `view`.
    pub fn select(&self, profile: &Profile, view: View, mode: Mode) -> Profile {
        let is_wanted = |entry: Entry<'_>| {
            mode.includes(entry.state)
                && allows(&self.pids, |&pid| entry.pid == Some(pid))
                && self.accepts(profile.process_name(entry.stack), entry.labels)
        };
        let mut selected = profile.select(view, is_wanted);
        selected.mode = mode;
        if !self.is_empty() {
            selected.heap = selected.heap.of_part();
        }
        selected
    }

    /// Leaves the pids aside, which a group of totals lacks.
    pub(super) fn accepts_group(&self, group: &Group) -> bool {
        self.accepts(&group.process, &group.labels)
    }

    fn accepts(&self, name: &str, labels: &Labels) -> bool {
        let is_name = |wanted: &String| {
            name == wanted || (name.len() == NAME_BYTES && wanted.starts_with(name))
        };
        let has_label = |(key, wanted): (&String, &Vec<String>)| {
            let label = labels.get(key);
            allows(wanted, |wanted| label.is_some_and(|label| label.matches(wanted)))
        };
        allows(&self.names, is_name) && self.labels.iter().all(has_label)
    }
}

fn allows<T>(wanted: &[T], matches: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}
