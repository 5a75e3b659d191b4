//! Fetches debug files from the servers in `DEBUGINFOD_URLS`. The variables and the cache are those
//! of elfutils' client, which gdb uses: see `debuginfod-client-config(7)`.

mod cache;
mod download;

use std::env;
use std::fs::{self, File};
use std::path::Path;
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ureq::http::{HeaderMap, HeaderName, HeaderValue};

use self::cache::Cache;
use self::download::{Failure, Limits};
use crate::sys::regular_file::open_regular;
use crate::text::{cause, printable, printable_path};

/// elfutils waits for 90 s, but here samples pile up meanwhile.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// The time for all downloads of a run together, unless `DEBUGINFOD_MAXTIME` limits each.
const DEFAULT_TOTAL_TIME: Duration = Duration::from_mins(5);
const DEFAULT_MAX_BYTES: u64 = 2 << 30;
const NO_LIMIT: Duration = Duration::from_hours(24 * 365);

#[derive(Clone)]
pub struct Debuginfod {
    /// The directories of `file://` URLs, which are laid out as a server is.
    directories: Vec<String>,
    /// A server that has timed out is not asked again.
    servers: Vec<String>,
    headers: HeaderMap,
    cache: Cache,
    limits: Limits,
    time_left: Duration,
}

impl Debuginfod {
    pub fn from_environment() -> Result<Option<Self>> {
        let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
        let urls = urls.split_whitespace().filter(|word| word.contains("://"));
        let (local, servers): (Vec<_>, Vec<_>) = urls.partition(|url| url.starts_with("file://"));
        let Some(cache) = Cache::from_environment().filter(|_| local.len() + servers.len() > 0)
        else {
            return Ok(None);
        };
        let seconds = |name| {
            let seconds = number::<i32>(name)?;
            Some(if seconds > 0 { Duration::from_secs(seconds as u64) } else { NO_LIMIT })
        };
        let max_time = seconds("DEBUGINFOD_MAXTIME");
        let max_bytes =
            number("DEBUGINFOD_MAXSIZE").map(|bytes| if bytes > 0 { bytes } else { u64::MAX });
        let header_file = env::var_os("DEBUGINFOD_HEADERS_FILE").filter(|path| !path.is_empty());
        Ok(Some(Self {
            directories: local.iter().map(|url| url["file://".len()..].into()).collect(),
            servers: servers.iter().map(|url| url.trim_end_matches('/').into()).collect(),
            headers: header_file
                .map(|path| headers(path.as_ref()))
                .transpose()?
                .unwrap_or_default(),
            cache,
            limits: Limits {
                timeout: seconds("DEBUGINFOD_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT),
                max_time: max_time.unwrap_or(NO_LIMIT),
                max_bytes: max_bytes.unwrap_or(DEFAULT_MAX_BYTES),
            },
            time_left: max_time.map_or(DEFAULT_TOTAL_TIME, |_| NO_LIMIT),
        }))
    }

    /// `check` says whether a file is the right one. No other gets into the cache.
    pub fn fetch<T>(&mut self, build_id: &str, check: impl Fn(File) -> Option<T>) -> Option<T> {
        let path = format!("/buildid/{build_id}/debuginfo");
        let local = self.directories.iter().map(|directory| format!("{directory}{path}"));
        let local = local.filter_map(|path| open_regular(path.as_ref()).ok());
        let found = self.cache.open(build_id).into_iter().chain(local).find_map(&check);
        if found.is_some() || self.time_left.is_zero() || self.cache.has_missed(build_id) {
            return found;
        }
        let started = Instant::now();
        let found = self.download(build_id, &path, check);
        self.time_left = self.time_left.saturating_sub(started.elapsed());
        found
    }

    fn download<T>(
        &mut self,
        build_id: &str,
        path: &str,
        check: impl Fn(File) -> Option<T>,
    ) -> Option<T> {
        let limits = Limits { max_time: self.limits.max_time.min(self.time_left), ..self.limits };
        let (asked, mut misses) = (self.servers.len(), 0);
        for (server, answer) in download::ask_all(&self.servers, path, &self.headers, limits) {
            let found = answer.and_then(|body| {
                let mut file = self.cache.new_file()?;
                body.save_to(file.as_file_mut())?;
                let found = check(file.reopen()?).ok_or(Failure::OtherBuild)?;
                self.cache.keep(build_id, file)?;
                Ok(found)
            });
            match found {
                Ok(found) => return Some(found),
                Err(Failure::NotFound) => misses += 1,
                Err(failure) => {
                    log::warn!("debuginfod: {build_id}: {}", printable(failure.to_string()));
                    self.servers
                        .retain(|it| *it != server || !matches!(failure, Failure::TimedOut));
                }
            }
        }
        if misses == asked && misses > 0 {
            self.cache.note_miss(build_id);
        }
        None
    }
}

fn number<T: FromStr>(variable: &str) -> Option<T> {
    env::var(variable).ok()?.trim().parse().ok()
}

fn headers(path: &Path) -> Result<HeaderMap> {
    let shown = printable_path(path);
    let text = fs::read_to_string(path).map_err(|error| {
        anyhow::anyhow!(
            "cannot read DEBUGINFOD_HEADERS_FILE {shown}: {}; check its path",
            cause(&error)
        )
    })?;
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        Some((name.trim().parse::<HeaderName>().ok()?, value.trim().parse::<HeaderValue>().ok()?))
    };
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    (lines.filter(|(line, _)| !line.trim().is_empty()))
        .map(|(line, number)| {
            header(line)
                .with_context(|| format!("{shown}, line {number}: write a header as `Name: value`"))
        })
        .collect()
}
