//! Turns a window into requests that keep within Pyroscope's default limits.
//!
//! Pyroscope divides a profile by its samples' labels, and takes or refuses each series on its own.
//! So each request holds a single series, or a retry would count the others twice.

use std::collections::BTreeMap;
use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use uuid::Uuid;

use crate::format::pprof::{self, Consumer};
use crate::profile::{Entry, Mode, Profile, View, label};
use crate::push::labels::service_name;
use crate::push::protocol::{Part, Series, split};

/// Pyroscope would cut a deeper stack at its leaf end, without a mark.
const MAX_FRAMES: usize = 1000;

/// `common` labels every series.
pub fn parts(window: &Profile, common: &BTreeMap<String, String>) -> io::Result<Vec<Part>> {
    let mut parts = Vec::new();
    let mut profile = window.view(View { pids: false, ..View::ALL });
    profile.limit_depth(MAX_FRAMES);
    if profile.mode != Mode::Cpu {
        add_parts(&profile.in_mode(Mode::Cpu), common, &mut parts)?;
    }
    add_parts(&profile, common, &mut parts)?;
    Ok(parts)
}

fn add_parts(
    profile: &Profile,
    common: &BTreeMap<String, String>,
    parts: &mut Vec<Part>,
) -> io::Result<()> {
    let name = if profile.mode == Mode::Cpu { "process_cpu" } else { "wall" };
    let mut services = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for entry @ Entry { stack, labels, .. } in profile.entries() {
        let of_series = label::KNOWN.iter().filter(|known| known.labels_series);
        let of_pod = Vec::from_iter(of_series.map(|it| Some((it.key, labels.value(it.key)?))));
        let service = services.entry((service_name(profile, entry), of_pod)).or_default();
        let process = pprof::process_label(profile.process_name(stack));
        service.entry((process, stack.verdict)).or_default().push(entry);
    }
    let encode = |stacks: &[Entry<'_>], part| {
        let encoded = pprof::encode(profile, stacks.iter().copied(), Consumer::Pyroscope { part });
        let bytes = encoded.len();
        (encoded, bytes)
    };
    for ((service, of_pod), by_sample_labels) in services {
        let mut labels = BTreeMap::from_iter(common.iter().map(|(key, it)| (&**key, &**it)));
        labels.extend(of_pod.iter().copied().flatten());
        let labels = [("__name__", name), ("service_name", service)].into_iter().chain(labels);
        let labels = Vec::from_iter(labels.map(|(key, it)| json!({"name": key, "value": it})));
        let (mut encoded, first) = (Vec::new(), parts.len());
        for (sample_labels, mut stacks) in by_sample_labels {
            stacks.sort_by_cached_key(|Entry { stack, samples, .. }| {
                let frames = stack.frames.iter().map(|&id| &profile.frame(id).name);
                (frames.collect::<Vec<_>>(), *samples)
            });
            split(&stacks, &mut encoded, &encode);
            let key = format!("{name} {of_pod:?} {sample_labels:?}");
            for pprof in &encoded[parts.len() - first..] {
                let identity = format!("{:?} {labels:?} {}", profile.started, parts.len());
                let sample = json!({
                    "ID": Uuid::new_v5(&Uuid::NAMESPACE_OID, identity.as_bytes()).to_string(),
                    "rawProfile": STANDARD.encode(pprof::compress(pprof)?),
                });
                let body = json!({"series": [{"labels": labels, "samples": [sample]}]});
                let series = Series { service: service.into(), key: key.clone() };
                parts.push(Part { series, body: body.to_string().into() });
            }
        }
    }
    Ok(())
}
