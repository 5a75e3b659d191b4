//! The names under which samples are pushed: those of the config, the host's and the service's.

use std::collections::BTreeMap;
use std::env;

use serde::Deserialize;

use crate::format::pprof::process_label;
use crate::profile::{Entry, Profile, label};

/// Pyroscope takes 30 labels. The rest are its own, and those that we give each series and sample.
pub const MAX_LABELS: usize = 16;
const OUR_LABELS: [&str; 5] = ["service_name", "process", label::UNIT, label::CONTAINER, "verdict"];
/// The OTLP attributes that we set, besides those of a sample's labels. Pyroscope gets `_` for `.`,
/// which rules out `service.name` too.
const OUR_ATTRIBUTES: [&str; 3] = ["host.name", "k8s.node.name", "process.title"];
pub const HOST: &str = "host";

#[derive(Clone, Default, PartialEq, Deserialize)]
pub struct ConfiguredLabels(pub BTreeMap<LabelName, LabelValue>);

impl ConfiguredLabels {
    /// The labels, with [`HOST`] unless they set it. The name is read each time, as a host can be
    /// renamed.
    pub(super) fn with_host(&self) -> BTreeMap<String, String> {
        let host = || rustix::system::uname().nodename().to_string_lossy().into();
        let configured = self.0.iter().map(|(name, value)| (name.0.clone(), value.0.clone()));
        [(HOST.into(), node_name().unwrap_or_else(host))].into_iter().chain(configured).collect()
    }
}

/// The DaemonSet sets the variable, because a pod's host name is the pod's own.
pub fn node_name() -> Option<String> {
    env::var("FP_PROFILE_NODE_NAME").ok().filter(|name| !name.is_empty())
}

/// Names that come and go, such as a pod's, a login's scope or a numbered kernel thread, are not services.
pub fn service_name<'a>(profile: &'a Profile, Entry { stack, labels, .. }: Entry<'a>) -> &'a str {
    let short_name = |key| labels.get(key)?.short_name();
    let service = [label::POD, label::CONTAINER, label::UNIT].into_iter().find_map(short_name);
    match service.unwrap_or_else(|| process_label(profile.process_name(stack))) {
        "" => "unknown",
        name => name,
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct LabelName(String);

impl TryFrom<String> for LabelName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.len() <= 1024
            && name.chars().all(|each| each.is_ascii_alphanumeric() || "_.".contains(each));
        if is_ours(&name) {
            Err(format!("fp-profile sets the label `{name}` itself; choose another name"))
        } else if is_word {
            Ok(Self(name))
        } else {
            Err("a label's name must be a letter, then letters, digits, _ and .".into())
        }
    }
}

/// Released configs may set the pod's UID, which a sample's own then overrides.
fn is_ours(name: &str) -> bool {
    let mut of_samples = label::KNOWN.iter().filter(|known| known.key != label::POD_UID);
    OUR_LABELS.contains(&&*name.replace('.', "_"))
        || OUR_ATTRIBUTES.contains(&name)
        || of_samples.any(|known| known.otlp_names.contains(&name))
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct LabelValue(String);

impl TryFrom<toml::Value> for LabelValue {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value {
            toml::Value::String(text) if (1..=2048).contains(&text.len()) => Ok(Self(text)),
            toml::Value::Table(_) => Err("put a label's name in quotes if it has dots"),
            _ => Err("a label's value must have 1 to 2048 bytes, in quotes"),
        }
    }
}
