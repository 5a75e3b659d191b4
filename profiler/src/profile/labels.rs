//! What is known about a sample besides its stack, such as its process's systemd unit.

use std::collections::BTreeMap;
use std::sync::Arc;

use strum::{IntoStaticStr, VariantArray};

/// Stored profiles have these names, so they cannot change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum LabelKey {
    Unit,
    /// The id.
    Container,
    /// This and the next two are Kubernetes' names.
    Namespace,
    Pod,
    ContainerName,
    /// As the kubelet spells it.
    PodUid,
    CommandLine,
    /// [`TRUE`] if the thread held the GIL while another waited for it.
    GilHolder,
    /// [`TRUE`] if the thread did not run from the profile's start to its end.
    NeverRan,
}

/// The only value of a label that says yes or no.
pub const TRUE: &str = "true";

/// All values are [printable](crate::text::printable).
pub type Labels = BTreeMap<LabelKey, Arc<str>>;
