//! Turns a window into requests that keep within Pyroscope's default limits.

use std::collections::BTreeMap;
use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::format::pprof::{self, Reader};
use crate::profile::{Profile, Stack, View};

const MAX_SAMPLES: usize = 16_000;
/// Of a request, before compression. One over the rate limit's burst of 2 MiB would never pass.
const MAX_BYTES: usize = 1 << 20;
/// As `docker ps` shows it.
const SHORT_CONTAINER_ID: usize = 12;

/// JSON bodies with a series for each service. The same window always gives the same ids.
pub fn bodies(window: &Profile, labels: &BTreeMap<String, String>) -> io::Result<Vec<String>> {
    let profile = window.view(View { pids: false, ..View::ALL });
    let mut services = BTreeMap::<_, Vec<_>>::new();
    for (stack, samples) in profile.entries() {
        services.entry(service_name(&profile, stack)).or_default().push((stack, samples));
    }
    let (mut requests, mut bytes) = (Vec::<Vec<Value>>::new(), 0);
    for (service, mut stacks) in services {
        stacks.sort_by_cached_key(|(stack, samples)| {
            let frames = stack.frames.iter().map(|&id| &profile.frame(id).name);
            (frames.collect::<Vec<_>>(), *samples)
        });
        let labels: Vec<_> = [("__name__", "process_cpu"), ("service_name", service)]
            .into_iter()
            .chain(labels.iter().map(|(name, value)| (name.as_str(), value.as_str())))
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect();
        let mut parts = Vec::new();
        split(&profile, &stacks, &mut parts);
        for (index, part) in parts.into_iter().enumerate() {
            let identity = format!("{:?} {labels:?} {index}", profile.started);
            let id = Uuid::new_v5(&Uuid::NAMESPACE_OID, identity.as_bytes()).to_string();
            let series = json!({
                "labels": labels,
                "samples": [{"ID": id, "rawProfile": STANDARD.encode(pprof::compress(&part)?)}],
            });
            bytes += part.len();
            match requests.last_mut() {
                Some(request) if bytes <= MAX_BYTES => request.push(series),
                _ => {
                    requests.push(vec![series]);
                    bytes = part.len();
                }
            }
        }
    }
    Ok(requests.into_iter().map(|series| json!({"series": series}).to_string()).collect())
}

/// Names that come and go, such as a login's scope or a numbered kernel thread, are not services.
fn service_name<'a>(profile: &'a Profile, stack: &'a Stack) -> &'a str {
    let container = stack.origin.container.as_deref().and_then(|id| id.get(..SHORT_CONTAINER_ID));
    let unit = || stack.origin.unit.as_deref()?.strip_suffix(".service");
    let process = || profile.process_name(stack).split('/').next();
    container.or_else(unit).or_else(process).filter(|name| !name.is_empty()).unwrap_or("unknown")
}

fn split(profile: &Profile, stacks: &[(&Stack, u64)], parts: &mut Vec<Vec<u8>>) {
    if stacks.len() <= MAX_SAMPLES {
        let reader = Reader::Pyroscope { part: parts.len() };
        let encoded = pprof::encode(profile, stacks.iter().copied(), reader);
        if encoded.len() <= MAX_BYTES || stacks.len() == 1 {
            return parts.push(encoded);
        }
    }
    let (first, second) = stacks.split_at(stacks.len() / 2);
    split(profile, first, parts);
    split(profile, second, parts);
}
