//! What is known about a sample besides its stack: pairs of text, such as its systemd unit.
//!
//! Any key is allowed, so another tool's labels are kept. [`KNOWN`] describes those that we set.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::workload::workload_of;

// Stored profiles have these keys, so they cannot change.
pub const UNIT: &str = "unit";
/// The container's id.
pub const CONTAINER: &str = "container";
pub const NAMESPACE: &str = "namespace";
pub const POD: &str = "pod";
/// The container's name in its pod.
pub const CONTAINER_NAME: &str = "container_name";
/// The pod's UID, as the kubelet spells it.
pub const POD_UID: &str = "pod_uid";
pub const COMMAND_LINE: &str = "command_line";
/// The path of the request that the thread was serving, without its query and with `*` for each id.
pub const ROUTE: &str = "route";
/// [`TRUE`] if the thread held the GIL while another waited for it.
pub const GIL_HOLDER: &str = "gil_holder";
/// [`TRUE`] if the thread did not run from the profile's start to its end.
pub const NEVER_RAN: &str = "never_ran";
/// The peer's address, the file, the pipe or the lock of a wait.
pub const WAITS_ON: &str = "waits_on";
/// The process of the thread that ended a wait.
pub const ENDED_BY_PROCESS: &str = "ended_by_process";
/// The function in which that thread ended the wait.
pub const ENDED_BY_FUNCTION: &str = "ended_by_function";

/// Ties a wait to its waker's stack until that has become [`ENDED_BY_FUNCTION`]. No file has this key.
pub const WAKER_STACK: &str = "waker_stack";

/// The only value of a label that says yes or no.
pub const TRUE: &str = "true";
/// How much of a container's id `docker ps` shows.
const SHORT_ID_LENGTH: usize = 12;
/// Anyone who can send a request can make up a route.
const MAX_ROUTES: usize = 500;

/// The order decides how a window is divided into requests, and a restart must divide it alike.
pub const KNOWN: &[KnownLabel] = &[
    KnownLabel {
        title: Some("Namespace"),
        otlp_names: &["service.namespace", "k8s.namespace.name"],
        labels_series: true,
        ..KnownLabel::plain(NAMESPACE)
    },
    KnownLabel {
        title: Some("Pod"),
        otlp_names: &["k8s.pod.name"],
        short_name: |pod| Some(workload_of(pod)),
        ..KnownLabel::plain(POD)
    },
    KnownLabel { otlp_names: &["k8s.pod.uid"], ..KnownLabel::plain(POD_UID) },
    KnownLabel {
        title: Some("Container name"),
        otlp_names: &["k8s.container.name"],
        labels_series: true,
        ..KnownLabel::plain(CONTAINER_NAME)
    },
    KnownLabel {
        title: Some("Container"),
        otlp_names: &["container.id"],
        short_name: |id| id.get(..SHORT_ID_LENGTH),
        is_id: true,
        ..KnownLabel::plain(CONTAINER)
    },
    KnownLabel {
        title: Some("Unit"),
        otlp_names: &["systemd.unit.name"],
        short_name: |unit| unit.strip_suffix(".service"),
        ..KnownLabel::plain(UNIT)
    },
    KnownLabel::plain(COMMAND_LINE),
    KnownLabel::plain(GIL_HOLDER),
    KnownLabel::plain(NEVER_RAN),
    KnownLabel {
        title: Some("Route"),
        otlp_sample_name: Some("http.route"),
        max_values: Some(MAX_ROUTES),
        ..KnownLabel::plain(ROUTE)
    },
];

/// How the filters, the viewer and the servers treat a label that we set.
pub struct KnownLabel {
    pub key: &'static str,
    /// The heading of the label's filter in the viewer. None if the viewer offers none.
    pub title: Option<&'static str>,
    /// The resource attributes that carry the label in OTLP.
    pub otlp_names: &'static [&'static str],
    /// The attribute of a sample that carries the label in OTLP, if it varies within a process.
    pub otlp_sample_name: Option<&'static str>,
    /// The most values in one profile. None if the host bounds them.
    pub max_values: Option<usize>,
    /// Whether Pyroscope gets the label. Each of its values starts new series there.
    pub labels_series: bool,
    /// Gives a value's other name, which a filter accepts too and a service is called by.
    short_name: fn(&str) -> Option<&str>,
    /// Whether a filter accepts any start of a value.
    is_id: bool,
}

impl KnownLabel {
    const fn plain(key: &'static str) -> Self {
        let short_name: fn(&str) -> Option<&str> = |_| None;
        Self {
            key,
            title: None,
            otlp_names: &[],
            otlp_sample_name: None,
            max_values: None,
            labels_series: false,
            short_name,
            is_id: false,
        }
    }

    pub fn of(key: &str) -> Option<&'static Self> {
        KNOWN.iter().find(|known| known.key == key)
    }
}

/// One of a sample's labels.
#[derive(Clone, Copy)]
pub struct Label<'a> {
    pub key: &'a str,
    pub value: &'a str,
}

impl<'a> Label<'a> {
    /// A pod's workload, the start of a container's id, or a service's unit without its ending.
    pub fn short_name(self) -> Option<&'a str> {
        (KnownLabel::of(self.key)?.short_name)(self.value)
    }

    pub fn is_id(self) -> bool {
        KnownLabel::of(self.key).is_some_and(|known| known.is_id)
    }

    /// Whether a filter for the value `wanted` takes a sample with this label.
    pub fn matches(self, wanted: &str) -> bool {
        self.value == wanted
            || self.short_name() == Some(wanted)
            || (self.is_id() && self.value.starts_with(wanted))
    }
}

/// A sample's labels, in the order of their keys. All text is [printable](crate::text::printable).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(BTreeMap<Cow<'static, str>, Arc<str>>);

impl Labels {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn get(&self, key: &str) -> Option<Label<'_>> {
        self.0.get_key_value(key).map(|(key, value)| Label { key, value })
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| &**value)
    }

    pub fn iter(&self) -> impl Iterator<Item = Label<'_>> {
        self.0.iter().map(|(key, value)| Label { key, value })
    }

    pub fn insert(&mut self, key: impl Into<Cow<'static, str>>, value: Arc<str>) {
        self.0.insert(key.into(), value);
    }

    /// A copy with only the labels whose key is wanted.
    pub fn only(&self, is_wanted: impl Fn(&str) -> bool) -> Self {
        let wanted = self.0.iter().filter(|(key, _)| is_wanted(key));
        wanted.map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

impl<K: Into<Cow<'static, str>>> Extend<(K, Arc<str>)> for Labels {
    fn extend<I: IntoIterator<Item = (K, Arc<str>)>>(&mut self, pairs: I) {
        pairs.into_iter().for_each(|(key, value)| self.insert(key, value));
    }
}

impl<K: Into<Cow<'static, str>>> FromIterator<(K, Arc<str>)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, Arc<str>)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}

impl IntoIterator for Labels {
    type Item = (Cow<'static, str>, Arc<str>);
    type IntoIter = std::collections::btree_map::IntoIter<Cow<'static, str>, Arc<str>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
