//! Stands in for an OpenTelemetry collector on loopback. It yields what `tests/peers/otlp-receiver` prints.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value::StringValue;
use opentelemetry_proto::tonic::profiles::v1development::ProfilesDictionary;
use prost::Message;
use serde_json::{Value, json};

use super::server::Server;

pub struct Collector {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub is_down: bool,
    /// The answers to the next requests, whose samples are not kept.
    pub answers: VecDeque<Response>,
    pub requests: Vec<Received>,
    pub samples: Vec<Value>,
}

pub struct Received {
    pub time: Instant,
    pub headers: HeaderMap,
    pub profile_ids: Vec<Vec<u8>>,
    pub bytes: usize,
}

impl Collector {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let export =
            |headers, body: Bytes| async move { shared.lock().unwrap().answer(headers, &body) };
        let server = Server::start(Router::new().route("/v1development/profiles", post(export)));
        Self { server, state }
    }

    /// The collector's section of the daemon's config.
    pub fn section(&self) -> String {
        format!("[otlp]\nurl = 'http://{}'\n", self.server.address)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn received(&self) -> u64 {
        cpu_samples(&self.state().samples)
    }
}

pub fn cpu_samples(samples: &[Value]) -> u64 {
    samples
        .iter()
        .filter(|it| it["type"] == "samples")
        .map(|it| it["value"].as_u64().unwrap())
        .sum()
}

impl State {
    fn answer(&mut self, headers: HeaderMap, body: &[u8]) -> Response {
        if self.is_down {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(body).read_to_end(&mut bytes).unwrap();
        let export = ExportProfilesServiceRequest::decode(&bytes[..]).unwrap();
        let tables = Tables(export.dictionary.unwrap());
        let mut profile_ids = Vec::new();
        for resource in export.resource_profiles {
            let attributes = resource.resource.unwrap().attributes.into_iter();
            let attributes = Value::from_iter(attributes.map(|it| (it.key, plain(&it.value))));
            for profile in resource.scope_profiles.into_iter().flat_map(|scope| scope.profiles) {
                let samples = profile.samples.iter().filter(|_| self.answers.is_empty());
                self.samples.extend(samples.map(|sample| {
                    json!({
                        "resource": attributes,
                        "type": tables.text(profile.sample_type.unwrap().type_strindex),
                        "period": profile.period,
                        "attributes": tables.attributes(&sample.attribute_indices),
                        "frames": tables.frames(sample.stack_index),
                        "value": sample.values[0],
                    })
                }));
                profile_ids.push(profile.profile_id);
            }
        }
        let time = Instant::now();
        self.requests.push(Received { time, headers, profile_ids, bytes: bytes.len() });
        self.answers.pop_front().unwrap_or_default()
    }
}

struct Tables(ProfilesDictionary);

impl Tables {
    fn text(&self, index: i32) -> &str {
        &self.0.string_table[index as usize]
    }

    fn attributes(&self, indices: &[i32]) -> Value {
        let attributes = indices.iter().map(|&index| &self.0.attribute_table[index as usize]);
        attributes.map(|it| (self.text(it.key_strindex), plain(&it.value))).collect()
    }

    fn frames(&self, stack: i32) -> Vec<Value> {
        let mut frames = Vec::new();
        for &index in &self.0.stack_table[stack as usize].location_indices {
            let location = &self.0.location_table[index as usize];
            let mapping = &self.0.mapping_table[location.mapping_index as usize];
            frames.extend(location.lines.iter().map(|line| {
                let function = &self.0.function_table[line.function_index as usize];
                json!({
                    "name": self.text(function.name_strindex),
                    "source": self.text(function.filename_strindex),
                    "attributes": self.attributes(&location.attribute_indices),
                    "mapping": self.attributes(&mapping.attribute_indices),
                })
            }));
        }
        frames
    }
}

fn plain(value: &Option<AnyValue>) -> Value {
    match value.as_ref().and_then(|it| it.value.as_ref()) {
        Some(StringValue(text)) => json!(text),
        other => panic!("{other:?}"),
    }
}
