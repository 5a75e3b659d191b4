//! Stands in for Pyroscope on loopback, and refuses what its default limits refuse.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost::Message;
use serde_json::Value;
use tiny_http::{Request, Response, Server};

pub const CREDENTIALS: &str = "agent:s3cret";
pub const TENANT: &str = "team-a";

pub struct Pyroscope {
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub is_down: bool,
    /// By their series and millisecond, of which Pyroscope shows only one.
    pub profiles: BTreeMap<(String, u64), Received>,
    pub refusals: Vec<&'static str>,
}

pub struct Received {
    pub labels: BTreeMap<String, String>,
    pub samples: u64,
    pub stacks: usize,
    pub strings: Vec<String>,
}

impl Pyroscope {
    pub fn start() -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let state = Arc::<Mutex<State>>::default();
        let this = Self { server: server.clone(), state: state.clone() };
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let status = state.lock().unwrap().answer(&mut request);
                // The daemon may have been stopped meanwhile.
                let _ = request.respond(Response::empty(status));
            }
        });
        this
    }

    pub fn address(&self) -> String {
        self.server.server_addr().to_string()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for Pyroscope {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

impl State {
    fn answer(&mut self, request: &mut Request) -> u16 {
        let has = |name, value: &str| {
            request.headers().iter().any(|it| it.field.equiv(name) && it.value == value)
        };
        let is_allowed = has("Authorization", &format!("Basic {}", STANDARD.encode(CREDENTIALS)))
            && has("X-Scope-OrgID", TENANT);
        match () {
            () if self.is_down => 503,
            () if request.url() != "/push.v1.PusherService/Push" => 404,
            () if !is_allowed => 401,
            () => {
                let body: Value = serde_json::from_reader(request.as_reader()).unwrap();
                let mut bytes = 0;
                let taken = body["series"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .try_for_each(|it| self.take(it, &mut bytes));
                self.refusals.extend(taken.err());
                if taken.is_ok() { 200 } else { 400 }
            }
        }
    }

    fn take(&mut self, series: &Value, request_bytes: &mut usize) -> Result<(), &'static str> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let pairs = series["labels"].as_array().unwrap().iter();
        let labels: BTreeMap<_, _> =
            pairs.map(|it| (text(&it["name"]), text(&it["value"]))).collect();
        require(
            labels["__name__"] == "process_cpu" && labels.contains_key("service_name"),
            "names",
        )?;
        for sample in series["samples"].as_array().unwrap() {
            let (packed, mut bytes) =
                (STANDARD.decode(text(&sample["rawProfile"])).unwrap(), Vec::new());
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
            *request_bytes += bytes.len();
            require(*request_bytes <= 2 << 20, "larger than a burst")?;
            let profile = Profile::decode(&bytes[..]).map_err(|_| "invalid, or not UTF-8")?;
            profile.check(labels.len())?;
            let nanoseconds: i64 = profile.samples.iter().map(|sample| sample.values[0]).sum();
            let received = Received {
                labels: labels.clone(),
                samples: (nanoseconds / profile.period) as u64,
                stacks: profile.samples.len(),
                strings: profile.strings,
            };
            self.profiles.insert((format!("{labels:?}"), profile.time_nanos / 1_000_000), received);
        }
        Ok(())
    }
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(otherwise)
}

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<Pair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Pair>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Pair>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(message, required, tag = "11")]
    period_type: Pair,
    #[prost(int64, tag = "12")]
    period: i64,
}

/// The first two fields of any message that starts with two numbers.
#[derive(Message)]
struct Pair(#[prost(uint64, tag = "1")] u64, #[prost(uint64, tag = "2")] u64);

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Pair>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Pair>,
}

impl Profile {
    fn check(&self, series_labels: usize) -> Result<(), &'static str> {
        let is_cpu_time = |kind: &Pair| {
            self.strings[kind.0 as usize] == "cpu" && self.strings[kind.1 as usize] == "nanoseconds"
        };
        require(self.sample_types.iter().chain([&self.period_type]).all(is_cpu_time), "types")?;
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
