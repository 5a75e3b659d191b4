//! Turns a window into export requests, with one resource for each kind of process in a service.

use std::collections::BTreeMap;
use std::io;
use std::time::UNIX_EPOCH;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use opentelemetry_proto::tonic::common::v1::{InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::profiles::v1development::{
    self as otlp, ResourceProfiles, ScopeProfiles,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use uuid::Uuid;

use super::dictionary::{Dictionary, text_value};
use crate::format::pprof::{self, COUNT, CPU_TIME, WALL_TIME};
use crate::profile::{Entry, Mode, Profile, label};
use crate::push::labels::{HOST, node_name, service_name};
use crate::push::protocol::{Part, Series, split};

/// `common` goes on every resource. Adding it last gives it no say in where a window is split.
pub fn parts(window: &Profile, mut common: BTreeMap<String, String>) -> io::Result<Vec<Part>> {
    let of_host = [("host.name", common.remove(HOST)), ("k8s.node.name", node_name())];
    common.extend(of_host.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
    let common = Vec::from_iter(common.iter().map(|(key, value)| key_value(key, value)));

    let (mut entries, mut requests) = (Vec::from_iter(window.entries()), Vec::new());
    entries.sort_by_cached_key(|&entry| resource(window, entry));
    split(&entries, &mut requests, &|entries, _| {
        let request = request(window, entries);
        let bytes = request.encoded_len();
        (request, bytes)
    });
    requests.retain(|request| !request.resource_profiles.is_empty());
    let part = |(index, mut request): (usize, ExportProfilesServiceRequest)| {
        for profiles in &mut request.resource_profiles {
            let resource = profiles.resource.get_or_insert_default();
            // `[labels]` may have `k8s.pod.uid`, and a pod's own comes first.
            let is_new = |new: &&KeyValue| resource.attributes.iter().all(|it| it.key != new.key);
            let new = Vec::from_iter(common.iter().filter(is_new).cloned());
            resource.attributes.extend(new);
            // A retry has the same ids, by which a back end can drop what it has already.
            for profile in profiles.scope_profiles.iter_mut().flat_map(|it| &mut it.profiles) {
                let place = (index, profile.time_unix_nano, profile.sample_type);
                let identity = [resource.encode_to_vec(), format!("{place:?}").into()].concat();
                profile.profile_id = Uuid::new_v5(&Uuid::NAMESPACE_OID, &identity).into();
            }
        }
        Ok(Part { series: Series::default(), body: pprof::compress(&request.encode_to_vec())? })
    };
    requests.into_iter().enumerate().map(part).collect()
}

fn resource<'a>(window: &'a Profile, entry: Entry<'a>) -> Vec<(&'static str, &'a str)> {
    let process = pprof::process_label(window.process_name(entry.stack));
    let labels = label::KNOWN.iter().flat_map(|known| {
        let value = entry.labels.value(known.key).unwrap_or_default();
        known.otlp_names.iter().map(move |&name| (name, value))
    });
    let names = [("service.name", service_name(window, entry)), ("process.title", process)];
    names.into_iter().chain(labels).filter(|(_, value)| !value.is_empty()).collect()
}

fn request<'a>(window: &'a Profile, entries: &[Entry<'a>]) -> ExportProfilesServiceRequest {
    let mut dictionary = Dictionary::default();
    let scope = InstrumentationScope {
        name: "fp-profile".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..InstrumentationScope::default()
    };
    let modes =
        [Mode::Cpu, Mode::Wall].into_iter().filter(|&it| it == Mode::Cpu || it == window.mode);
    let mut by_resource = BTreeMap::<_, Vec<_>>::new();
    for &entry in entries {
        by_resource.entry(resource(window, entry)).or_default().push(entry);
    }
    let resource_profiles = by_resource.into_iter().map(|(attributes, entries)| {
        let profiles =
            modes.clone().filter_map(|it| profile(window, it, &entries, &mut dictionary));
        let attributes = attributes.into_iter().map(|(key, it)| key_value(key, it)).collect();
        ResourceProfiles {
            resource: Some(Resource { attributes, ..Resource::default() }),
            scope_profiles: vec![ScopeProfiles {
                scope: Some(scope.clone()),
                profiles: profiles.collect(),
                schema_url: String::new(),
            }],
            schema_url: String::new(),
        }
    });
    let resource_profiles = resource_profiles.collect();
    ExportProfilesServiceRequest { resource_profiles, dictionary: Some(dictionary.finish()) }
}

/// CPU time is a count of samples, as OpenTelemetry's own profiler sends it. Wall time is nanoseconds.
fn profile<'a>(
    window: &'a Profile,
    mode: Mode,
    entries: &[Entry<'a>],
    dictionary: &mut Dictionary<'a>,
) -> Option<otlp::Profile> {
    let period = pprof::period_ns(window).unwrap_or(0);
    let (sample_type, period_type, each) =
        if mode == Mode::Cpu { (COUNT, CPU_TIME, 1) } else { (WALL_TIME, WALL_TIME, period) };
    // Entries that differ only in hidden frames or pids are one sample here. A back end would make
    // a series of each pid.
    let mut values = IndexMap::<_, i64, RandomState>::default();
    for entry in entries.iter().filter(|entry| mode.includes(entry.state)) {
        let state = (mode != Mode::Cpu).then(|| entry.state.name());
        let attributes =
            [("fp_profile.verdict", Some(entry.stack.verdict.into())), ("fp_profile.state", state)];
        let labels = label::KNOWN.iter();
        let labels =
            labels.filter_map(|it| Some((it.otlp_sample_name?, entry.labels.value(it.key))));
        let attributes =
            attributes.into_iter().chain(labels).filter_map(|(key, it)| Some((key, it?)));
        let attributes = Vec::from_iter(attributes.map(|(key, it)| dictionary.attribute(key, it)));
        let value = values.entry((dictionary.stack(window, entry.stack.frames), attributes));
        let value = value.or_default();
        *value = value.saturating_add(each.saturating_mul(entry.samples as i64));
    }
    let sample = |((stack_index, attribute_indices), value)| otlp::Sample {
        stack_index,
        attribute_indices,
        values: vec![value],
        ..otlp::Sample::default()
    };
    let since_epoch = window.started.and_then(|started| started.duration_since(UNIX_EPOCH).ok());
    (!values.is_empty()).then(|| otlp::Profile {
        sample_type: Some(dictionary.value_type(sample_type)),
        samples: values.into_iter().map(sample).collect(),
        time_unix_nano: since_epoch.unwrap_or_default().as_nanos() as u64,
        duration_nano: window.duration.as_nanos() as u64,
        period_type: Some(dictionary.value_type(period_type)),
        period,
        ..otlp::Profile::default()
    })
}

fn key_value(key: &str, value: &str) -> KeyValue {
    KeyValue { key: key.into(), value: Some(text_value(value)), key_strindex: 0 }
}
