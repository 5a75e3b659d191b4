//! Fetches debug files from the servers in `DEBUGINFOD_URLS`, through the cache that gdb also uses.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use crate::root::open_regular;
use crate::text::printable;

/// For all downloads of a run together, unless `DEBUGINFOD_TIMEOUT` gives another.
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_FILE_BYTES: u64 = 2 << 30;

#[derive(Clone)]
pub struct Debuginfod {
    servers: Vec<String>,
    cache: PathBuf,
    time_left: Duration,
}

impl Debuginfod {
    pub fn from_environment() -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        let servers: Vec<_> =
            urls.split_whitespace().filter(|word| word.contains("://")).map(String::from).collect();
        let path = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        // Under `sudo -E` the home is the user's, where root's files would get in the user's way.
        let user = nix::unistd::User::from_uid(nix::unistd::geteuid()).ok().flatten();
        let caches = match crate::target::SudoUser::from_environment() {
            Some(_) => user.map(|user| user.dir.join(".cache")),
            None => path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache"))),
        };
        let cache =
            path("DEBUGINFOD_CACHE_PATH").or_else(|| Some(caches?.join("debuginfod_client")))?;
        let seconds =
            env::var("DEBUGINFOD_TIMEOUT").ok().and_then(|seconds| seconds.parse::<u32>().ok());
        let limit = seconds
            .filter(|&seconds| seconds > 0)
            .map(|seconds| Duration::from_secs(seconds.into()));
        (!servers.is_empty()).then_some(Self {
            servers,
            cache,
            time_left: limit.unwrap_or(DEFAULT_TIME_LIMIT),
        })
    }

    /// `check` says whether a file is the right one. No other gets into the cache.
    pub fn fetch<T>(&mut self, build_id: &str, check: impl Fn(File) -> Option<T>) -> Option<T> {
        let cached = self.cache.join(build_id).join("debuginfo");
        if let Some(found) = open_regular(&cached).ok().and_then(&check) {
            return Some(found);
        }
        for server in self.servers.clone() {
            if self.time_left.is_zero() {
                break;
            }
            let started = Instant::now();
            let fetched = self.download(&server, build_id).and_then(|download| {
                let Some(found) = check(download.reopen()?) else { return Ok(None) };
                fs::create_dir_all(self.cache.join(build_id))?;
                download.persist(&cached)?;
                Ok(Some(found))
            });
            self.time_left = self.time_left.saturating_sub(started.elapsed());
            match fetched {
                Ok(None) => log::warn!(
                    "debuginfod: the file for {build_id} is of another build, or of no use"
                ),
                Ok(found) => return found,
                Err(error) => {
                    log::warn!("debuginfod: {build_id}: {}", printable(error.to_string()))
                }
            }
        }
        None
    }

    fn download(&self, server: &str, build_id: &str) -> Result<tempfile::NamedTempFile> {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let agent: Agent = Agent::config_builder()
            .timeout_global(Some(self.time_left))
            .tls_config(tls)
            .build()
            .into();
        let response = agent
            .get(format!("{}/buildid/{build_id}/debuginfo", server.trim_end_matches('/')))
            .call()?;
        fs::create_dir_all(&self.cache)?;
        // Readable by all, so that the symbolizer need not copy it.
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        let mut file =
            tempfile::Builder::new().permissions(permissions).tempfile_in(&self.cache)?;
        let size =
            io::copy(&mut response.into_body().into_reader().take(MAX_FILE_BYTES + 1), &mut file)?;
        ensure!(size <= MAX_FILE_BYTES, "the file is over {} GiB", MAX_FILE_BYTES >> 30);
        Ok(file)
    }
}
