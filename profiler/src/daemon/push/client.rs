//! Sends one request to Pyroscope.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ureq::Agent;
use ureq::http::{HeaderValue, StatusCode};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::{LabelName, LabelValue, Push};
use crate::procfs::kernel_setting;
use crate::text::{cause, printable, printable_path};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: u64 = 300;

pub struct Client {
    settings: Push,
    agent: Agent,
    pub(super) labels: BTreeMap<String, String>,
}

pub enum Failure {
    /// The server will never take this request.
    Refused(String),
    /// It may work later.
    Outage(String),
}

impl Client {
    /// Also checks the files that the settings name.
    pub fn new(settings: &Push, labels: &BTreeMap<LabelName, LabelValue>) -> Result<Self> {
        ensure!(
            settings.credentials_file.is_none() || settings.url.is_private(),
            "the credentials would cross the network in the clear; give [push] an https `url`"
        );
        settings.credentials_file.as_deref().map(authorization).transpose()?;
        let roots = settings.ca_file.as_deref().map_or(Ok(RootCerts::PlatformVerifier), roots)?;
        let mut config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("fp-profile/", env!("CARGO_PKG_VERSION")));
        if settings.url.is_local() {
            config = config.proxy(None);
        }
        let host = kernel_setting("hostname").map(|name| ("host".to_owned(), name));
        let labels = labels.iter().map(|(name, value)| (name.0.clone(), value.0.clone()));
        Ok(Self {
            settings: settings.clone(),
            agent: config.build().into(),
            labels: host.into_iter().chain(labels).collect(),
        })
    }

    pub(super) fn send(&self, body: &str) -> Result<(), Failure> {
        let outage = |error: anyhow::Error| Failure::Outage(printable(format!("{error:#}")));
        let mut request = self.agent.post(&self.settings.url.0).content_type("application/json");
        // Read each time, so that it can be rotated.
        if let Some(path) = &self.settings.credentials_file {
            request = request.header("Authorization", authorization(path).map_err(outage)?);
        }
        if let Some(tenant) = &self.settings.tenant {
            request = request.header("X-Scope-OrgID", &tenant.0);
        }
        let mut response = request.send(body).map_err(|error| outage(error.into()))?;
        let mut answer = Vec::new();
        // The status says all that matters.
        let _ = response.body_mut().as_reader().take(MAX_ANSWER_BYTES).read_to_end(&mut answer);
        let status = response.status();
        let reason = format!("{status}: {}", printable(answer.trim_ascii()));
        match status {
            _ if status.is_success() => Ok(()),
            StatusCode::BAD_REQUEST
            | StatusCode::PAYLOAD_TOO_LARGE
            | StatusCode::UNPROCESSABLE_ENTITY => Err(Failure::Refused(reason)),
            _ => Err(Failure::Outage(reason)),
        }
    }
}

fn authorization(path: &Path) -> Result<HeaderValue> {
    let bytes = read("credentials_file", path)?;
    let text = String::from_utf8_lossy(&bytes);
    let secret = text.trim_start_matches('\u{feff}').trim();
    let value = match secret.contains(':') {
        true => format!("Basic {}", STANDARD.encode(secret)),
        false => format!("Bearer {secret}"),
    };
    let header = value.parse().ok().filter(|_| secret.lines().count() == 1);
    let mut header: HeaderValue = header.with_context(|| {
        format!("{} must hold one line: user:password, or a token", printable_path(path))
    })?;
    header.set_sensitive(true);
    Ok(header)
}

fn roots(path: &Path) -> Result<RootCerts> {
    let pem = read("ca_file", path)?;
    let certificates: Vec<_> = (parse_pem(&pem).map_while(Result::ok))
        .filter_map(|item| match item {
            PemItem::Certificate(certificate) => Some(certificate),
            _ => None,
        })
        .collect();
    ensure!(!certificates.is_empty(), "{} holds no PEM certificate", printable_path(path));
    Ok(RootCerts::new_with_certs(&certificates))
}

fn read(key: &str, path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| {
        let (path, cause) = (printable_path(path), cause(&error));
        anyhow!("cannot read the `{key}` {path}: {cause}; check its path and mode")
    })
}
