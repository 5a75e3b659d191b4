//! Stands in for Pyroscope on loopback, and refuses what its default limits refuse.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, UNIX_EPOCH};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost::Message;
use serde_json::Value;
use tokio::sync::Barrier;

use super::server::Server;
use crate::pprof::{Location, Pair, Profile, Sample};

pub const CREDENTIALS: &str = "agent:s3cret";
pub const TENANT: &str = "team-a";
const SERIES_LIMIT: &str = "too many series";
/// What Pyroscope says while it starts or stops.
pub const UNAVAILABLE: &str =
    r#"{"code":"unknown","message":"rpc error: code = Unavailable desc = service is unavailable"}"#;
const MAX_DEPTH: usize = 1000;

pub struct Pyroscope {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub is_down: bool,
    /// Series of this process get a 429, as they do past the limit on series.
    pub limited_process: Option<&'static str>,
    /// Pyroscope 2 answers when it flushes. The next flush waits for a number of requests.
    pub flush: Option<Arc<Barrier>>,
    /// A bearer token to accept in place of the password.
    pub token: Option<&'static str>,
    /// A profile for each set of labels in each request.
    pub profiles: Vec<Received>,
    pub refusals: Vec<&'static str>,
}

pub struct Received {
    pub labels: BTreeMap<String, String>,
    pub samples: u64,
    /// Each stack runs from its leaf.
    pub stacks: Vec<Vec<String>>,
    millisecond: u64,
}

impl Pyroscope {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let push = |headers: HeaderMap, body: Bytes| async move {
            let (status, flush) = {
                let mut state = shared.lock().unwrap();
                (state.answer(&headers, &body), state.flush.clone())
            };
            if let Some(flush) = flush {
                flush.wait().await;
                shared.lock().unwrap().flush = None;
            }
            (StatusCode::from_u16(status).unwrap(), if status == 500 { UNAVAILABLE } else { "" })
        };
        let server = Server::start(Router::new().route("/push.v1.PusherService/Push", post(push)));
        Self { server, state }
    }

    pub fn address(&self) -> String {
        self.server.address.to_string()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn answer(&mut self, headers: &HeaderMap, body: &[u8]) -> u16 {
        let has = |name, value: &str| headers.get(name).is_some_and(|it| it == value);
        let password = || format!("Basic {}", STANDARD.encode(CREDENTIALS));
        let secret = self.token.map_or_else(password, |token| format!("Bearer {token}"));
        let is_allowed = has("Authorization", &secret) && has("X-Scope-OrgID", TENANT);
        match () {
            () if self.is_down => 500,
            () if !is_allowed => 401,
            () => {
                let body: Value = serde_json::from_slice(body).unwrap();
                let mut bytes = 0;
                // Every series is tried, whatever has become of those before it.
                let all = body["series"].as_array().unwrap().iter();
                let errors = Vec::from_iter(all.filter_map(|it| self.take(it, &mut bytes).err()));
                self.refusals.extend(errors.iter().filter(|&&error| error != SERIES_LIMIT));
                match errors.first() {
                    None => 200,
                    Some(&SERIES_LIMIT) => 429,
                    Some(_) => 400,
                }
            }
        }
    }

    fn take(&mut self, series: &Value, request_bytes: &mut usize) -> Result<(), &'static str> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let pairs = series["labels"].as_array().unwrap().iter();
        let labels: BTreeMap<_, _> =
            pairs.map(|it| (text(&it["name"]), text(&it["value"]))).collect();
        require(
            ["process_cpu", "wall"].contains(&&*labels["__name__"])
                && labels.contains_key("service_name"),
            "names",
        )?;
        for sample in series["samples"].as_array().unwrap() {
            let (packed, mut bytes) =
                (STANDARD.decode(text(&sample["rawProfile"])).unwrap(), Vec::new());
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
            *request_bytes += bytes.len();
            require(*request_bytes <= 2 << 20, "larger than a burst")?;
            let profile = Profile::decode(&bytes[..]).map_err(|_| "invalid, or not UTF-8")?;
            profile.check(labels["__name__"].trim_start_matches("process_"), labels.len())?;
            for received in profile.by_labels(&labels) {
                require(
                    received.labels.get("process").map(|it| &**it)
                        != self.limited_process.or(Some("")),
                    SERIES_LIMIT,
                )?;
                let is_same = |it: &Received| {
                    (&it.labels, it.millisecond) == (&received.labels, received.millisecond)
                };
                // It would show only one of two such profiles, or both, depending on its version.
                require(!self.profiles.iter().any(is_same), "sent twice")?;
                self.profiles.push(received);
            }
        }
        Ok(())
    }
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(otherwise)
}

impl Profile {
    fn by_labels(&self, series_labels: &BTreeMap<String, String>) -> Vec<Received> {
        let text = |index: u64| self.strings[index as usize].clone();
        let name = |id: &u64| {
            let function = self.locations[*id as usize - 1].lines[0].0;
            text(self.functions[function as usize - 1].1)
        };
        let mut series = BTreeMap::<BTreeMap<_, _>, Vec<_>>::new();
        for sample in &self.samples {
            let labels = sample.labels.iter().map(|label| (text(label.0), text(label.1)));
            series.entry(labels.chain(series_labels.clone()).collect()).or_default().push(sample);
        }
        // A deep stack loses its leaf end.
        let stack = |it: &&Sample| {
            it.locations[it.locations.len().saturating_sub(MAX_DEPTH)..].iter().map(name).collect()
        };
        let received = |(labels, samples): (_, Vec<&Sample>)| Received {
            labels,
            samples: (samples.iter().map(|it| it.values[0]).sum::<i64>() / self.period) as u64,
            stacks: samples.iter().map(stack).collect(),
            millisecond: self.time_nanos / 1_000_000,
        };
        series.into_iter().map(received).collect()
    }

    fn check(&self, column: &str, series_labels: usize) -> Result<(), &'static str> {
        let is_time = |kind: &Pair| {
            self.strings[kind.0 as usize] == column
                && self.strings[kind.1 as usize] == "nanoseconds"
        };
        require(self.sample_types.iter().chain([&self.period_type]).all(is_time), "types")?;
        require(self.samples.len() <= 16_000, "too many samples")?;
        require(self.samples.iter().all(|it| it.labels.len() + series_labels <= 30), "labels")?;
        let age = (UNIX_EPOCH + Duration::from_nanos(self.time_nanos)).elapsed();
        require(age.is_ok_and(|age| age < Duration::from_hours(1)), "too old")?;

        let ids = |entries: &[Pair]| entries.iter().map(|entry| entry.0).collect::<HashSet<_>>();
        let (mappings, functions) = (ids(&self.mappings), ids(&self.functions));
        let locations: HashSet<_> = self.locations.iter().map(|location| location.id).collect();
        require([&mappings, &functions, &locations].iter().all(|ids| !ids.contains(&0)), "id 0")?;
        let is_sound = |location: &Location| {
            (location.mapping == 0 || mappings.contains(&location.mapping))
                && location.lines.iter().all(|line| functions.contains(&line.0))
        };
        require(self.locations.iter().all(is_sound), "inconsistent ids")?;
        let is_located = |sample: &Sample| {
            !sample.locations.is_empty() && sample.locations.iter().all(|id| locations.contains(id))
        };
        require(self.samples.iter().all(is_located), "a sample without locations")
    }
}
