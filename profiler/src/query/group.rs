//! All that a sample can be filtered by.

use std::sync::Arc;

use serde::Serialize;

use crate::profile::{Entry, LabelKey, Profile, Role, State, Verdict};

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Group {
    pub process: Arc<str>,
    pub pid: Option<u32>,
    pub thread: Option<Arc<str>>,
    /// Only a log has it.
    pub tid: Option<u32>,
    pub unit: Option<Arc<str>>,
    pub container: Option<Arc<str>>,
    pub namespace: Option<Arc<str>>,
    pub pod: Option<Arc<str>>,
    pub container_name: Option<Arc<str>>,
    pub state: State,
    pub verdict: Verdict,
}

impl Group {
    pub fn of(profile: &Profile, entry: Entry<'_>) -> Self {
        let frame = |depth: usize| entry.stack.frames.get(depth).map(|&id| profile.frame(id));
        let label = |key| entry.labels.get(&key).cloned();
        Self {
            process: frame(0).map(|it| it.name.clone()).unwrap_or_default(),
            pid: entry.pid,
            thread: frame(1).filter(|it| it.role == Role::Thread).map(|it| it.name.clone()),
            tid: None,
            unit: label(LabelKey::Unit),
            container: label(LabelKey::Container),
            namespace: label(LabelKey::Namespace),
            pod: label(LabelKey::Pod),
            container_name: label(LabelKey::ContainerName),
            state: entry.state,
            verdict: entry.stack.verdict,
        }
    }
}
