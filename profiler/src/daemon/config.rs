//! The daemon's settings. Every mistake in the file is refused with its line.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use profiler_common::MAX_CGROUPS;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Spanned;
use toml::de::DeTable;

use crate::pipeline::{RepairPolicy, SamplingSpec};
use crate::push::{ConfiguredLabels, MAX_LABELS, Protocol, otlp, pyroscope};
use crate::store;
use crate::text::{cause, printable, printable_path};

pub const DEFAULT_PATH: &str = "/etc/fp-profile/config.toml";
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_FREQUENCY_HZ: i64 = 1000;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "directory")]
    pub store: PathBuf,
    #[serde(deserialize_with = "frequency")]
    pub frequency: u32,
    #[serde(deserialize_with = "window")]
    pub window: Duration,
    #[serde(deserialize_with = "retention")]
    pub retention: Duration,
    #[serde(deserialize_with = "size")]
    pub max_store_size: u64,
    debug_info: bool,
    python: bool,
    repair: bool,
    /// Keeps its place in the file, for the error if the target is the whole host.
    wall: Spanned<bool>,
    tasks: bool,
    routes: bool,

    pub pids: Vec<NonZeroU32>,
    pub subprocesses: bool,
    #[serde(deserialize_with = "names")]
    pub cgroups: Vec<String>,
    #[serde(deserialize_with = "names")]
    pub units: Vec<String>,
    #[serde(deserialize_with = "address")]
    pub listen: Option<SocketAddr>,
    push: Option<pyroscope::PyroscopeSettings>,
    otlp: Option<otlp::OtlpSettings>,
    #[serde(deserialize_with = "labels")]
    labels: ConfiguredLabels,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            store: store::DEFAULT_PATH.into(),
            frequency: 19,
            window: Duration::from_secs(10),
            retention: Duration::from_hours(7 * 24),
            max_store_size: 1 << 30,
            debug_info: false,
            python: true,
            repair: false,
            wall: Spanned::new(0..0, false),
            tasks: true,
            routes: false,
            pids: Vec::new(),
            subprocesses: false,
            cgroups: Vec::new(),
            units: Vec::new(),
            listen: None,
            push: None,
            otlp: None,
            labels: ConfiguredLabels::default(),
        }
    }
}

impl Config {
    pub fn pids(&self) -> Vec<u32> {
        BTreeSet::from_iter(self.pids.iter().map(|pid| pid.get())).into_iter().collect()
    }

    fn wall(&self) -> bool {
        *self.wall.get_ref()
    }

    pub fn is_whole_host(&self) -> bool {
        self.pids.is_empty() && self.cgroups.is_empty() && self.units.is_empty()
    }

    /// The target, in words.
    pub fn scope(&self) -> &'static str {
        if self.is_whole_host() { "the whole host" } else { "the listed pids, cgroups and units" }
    }

    /// Whether this config profiles every process that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        fn has_all<T: PartialEq>(ours: &[T], theirs: &[T]) -> bool {
            theirs.iter().all(|each| ours.contains(each))
        }
        self.is_whole_host()
            || (!other.is_whole_host()
                && has_all(&self.pids, &other.pids)
                && self.subprocesses >= other.subprocesses
                && has_all(&self.cgroups, &other.cgroups)
                && has_all(&self.units, &other.units))
    }

    pub fn sampling(&self) -> SamplingSpec {
        SamplingSpec {
            repair: if self.repair { RepairPolicy::Requested } else { RepairPolicy::RuntimesOnly },
            waits: self.wall(),
            tasks: self.wall() && self.tasks,
            python: self.python,
            routes: self.routes,
            inlined: self.debug_info,
            lines: self.debug_info,
            target_may_change: true,
            ..SamplingSpec::at_frequency(self.frequency)
        }
    }

    pub fn store_limits(&self) -> store::Limits {
        let pyroscope = self.push.is_some().then_some(store::Backend::Pyroscope);
        let otlp = self.otlp.is_some().then_some(store::Backend::Otlp);
        let backends = pyroscope.into_iter().chain(otlp).collect();
        store::Limits { age: self.retention, bytes: self.max_store_size, backends }
    }

    /// A client for each of `[push]` and `[otlp]`. Also checks the files that they name.
    pub fn push_clients(&self) -> Result<Vec<Box<dyn Protocol>>> {
        let pyroscope = self.push.clone().map(|it| it.client(self.labels.clone()));
        let otlp = self.otlp.clone().map(|it| it.client(self.labels.clone()));
        pyroscope.into_iter().chain(otlp).collect()
    }

    /// Without a path, the default file is read if there is one.
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let path = named.unwrap_or(Path::new(DEFAULT_PATH));
        let shown = printable_path(path);
        let mut bytes = Vec::new();
        let file = std::fs::File::open(path);
        match file.and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && named.is_none() => {}
            Err(error) => bail!("cannot read {shown}: {}; check its path and mode", cause(&error)),
            Ok(size) => ensure!(
                size as u64 <= MAX_FILE_BYTES,
                "{shown} is over the limit of 1 MiB; is it the right file?"
            ),
        }
        let text = String::from_utf8_lossy(&bytes);
        let error_at = |offset: usize, message: &str| {
            let number = memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count();
            anyhow!("{shown}, line {}: {}", number + 1, printable(message))
        };
        let config: Self = toml::from_str(&text).map_err(|error| {
            // The string may hold a secret.
            let message = match error.message().rsplit_once("\", expected ") {
                Some((_, wanted)) => &format!("expected {wanted}, not a string"),
                None => error.message(),
            };
            error_at(error.span().map_or(0, |span| span.start), message)
        })?;
        if let Some((key, offset)) = first_target_list(&text).filter(|_| config.is_whole_host()) {
            let message = format!(
                "`{key}` is empty, so there is nothing to profile; list a target, or for the whole \
                 host leave out `pids`, `cgroups` and `units`"
            );
            return Err(error_at(offset, &message));
        }
        if config.wall() && config.is_whole_host() {
            let message = "`wall` would record every sleeping thread of the host; also set `pids`, `cgroups` or `units`";
            return Err(error_at(config.wall.span().start, message));
        }
        Ok(config)
    }
}

/// The first of the keys for targets that the file has, and where its value is.
fn first_target_list(text: &str) -> Option<(&'static str, usize)> {
    let table = DeTable::parse(text).ok()?.into_inner();
    ["pids", "cgroups", "units"]
        .into_iter()
        .find_map(|key| Some((key, table.get(key)?.span().start)))
}

/// Gives a value of the wrong type the same advice as a wrong value.
fn checked<'de, D: Deserializer<'de>, Raw: Deserialize<'de>, T>(
    input: D,
    advice: impl std::fmt::Display,
    check: impl FnOnce(Raw) -> Option<T>,
) -> Result<T, D::Error> {
    Raw::deserialize(input).ok().and_then(check).ok_or_else(|| D::Error::custom(advice))
}

fn directory<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
    let advice =
        r#"`store` must be a directory in quotes, without `~`, such as "/var/lib/fp-profile""#;
    checked(input, advice, |path: String| {
        (!path.starts_with('~')).then(|| std::path::absolute(path).ok())?
    })
}

fn frequency<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    let advice = format!("`frequency` must be a number of Hz from 1 to {MAX_FREQUENCY_HZ}");
    checked(input, advice, |hertz| (1..=MAX_FREQUENCY_HZ).contains(&hertz).then_some(hertz as u32))
}

fn window<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let allowed = Duration::from_millis(100)..=Duration::from_mins(10);
    checked(input, r#"`window` must be a time from "100ms" to "10m", in quotes"#, |text: String| {
        humantime::parse_duration(&text).ok().filter(|time| allowed.contains(time))
    })
}

fn retention<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    checked(
        input,
        r#"`retention` must be a time in quotes, such as "7d" or "12h""#,
        |text: String| humantime::parse_duration(&text).ok().filter(|time| !time.is_zero()),
    )
}

fn size<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    let advice =
        r#"`max_store_size` must be a size in quotes, such as "1GiB", and at least "16KiB""#;
    checked(input, advice, |size: ByteSize| Some(size.as_u64()).filter(|&bytes| bytes >= 16 << 10))
}

fn names<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let most = MAX_CGROUPS as usize / 2;
    checked(
        input,
        format!(r#"give a list of up to {most} names, such as ["a", "b"]"#),
        |names: Vec<String>| {
            (names.len() <= most && names.iter().all(|name| !name.is_empty())).then_some(names)
        },
    )
}

fn address<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SocketAddr>, D::Error> {
    let advice = r#"`listen` must be an IP address and a port, such as "127.0.0.1:9473""#;
    checked(input, advice, |text: String| {
        text.replace("localhost:", "127.0.0.1:").parse().ok().map(Some)
    })
}

fn labels<'de, D: Deserializer<'de>>(input: D) -> Result<ConfiguredLabels, D::Error> {
    let labels = ConfiguredLabels::deserialize(input)?;
    if labels.0.len() > MAX_LABELS {
        return Err(D::Error::custom(format!(
            "Pyroscope has room for at most {MAX_LABELS} labels"
        )));
    }
    Ok(labels)
}
