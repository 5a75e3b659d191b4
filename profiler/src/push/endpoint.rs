//! A server's address and credentials, and one HTTP request to it.

use std::fs;
use std::io::Read;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use ureq::Agent;
use ureq::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::text::{cause, printable, printable_path};

/// A window can have hundreds of series, and Pyroscope 2 answers only when it flushes, twice a second.
pub const MAX_REQUESTS_AT_ONCE: usize = 32;
/// The buffer of each connection, in each direction.
const BUFFER_BYTES: usize = 16 << 10;
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: u64 = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 300;
/// A wrong `Retry-After` must not end pushing for good.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);

/// A server's address, with no slash at its end.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Url(String);

impl TryFrom<String> for Url {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let base = text.trim().trim_end_matches('/');
        let is_http = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
        match base.parse().ok().filter(|url| is_http(url) && !base.contains(['?', '#'])) {
            Some(url) if url.authority().is_some_and(|host| host.as_str().contains('@')) => {
                Err("`url` must not hold credentials; put them in a `credentials_file`")
            }
            Some(url) if has_host_and_port(&url) => Ok(Self(base.into())),
            _ => Err(r#"`url` must be the server's address, such as "https://profiles.example""#),
        }
    }
}

/// `Uri` takes a port that is no number for none, which would lead to another server.
fn has_host_and_port(url: &Uri) -> bool {
    url.authority().is_some_and(|it| {
        let lacks_port = it.as_str().trim_end_matches(':') == it.host();
        !it.host().is_empty() && (lacks_port || it.port().is_some())
    })
}

/// What lets us in, and whom we trust.
pub struct ServerAccess {
    /// Holds `user:password`, or a bearer token that has no colon.
    pub credentials_file: Option<PathBuf>,
    /// Holds a bearer token of any form.
    pub bearer_token_file: Option<PathBuf>,
    /// Holds certificate authorities, which replace the system's.
    pub ca_file: Option<PathBuf>,
    pub headers: HeaderMap,
}

pub struct Endpoint {
    url: Uri,
    access: ServerAccess,
    agent: Agent,
}

pub struct Reply {
    pub status: StatusCode,
    /// Zero if the server names no time.
    pub retry_after: Duration,
    pub body: Vec<u8>,
}

impl Endpoint {
    /// Fails if a file of `access` is unusable. `section` is the config's, and `url` may end in
    /// `path`.
    pub fn new(section: &str, url: &Url, path: &str, access: ServerAccess) -> Result<Self> {
        let url: Uri = format!("{}{path}", url.0.trim_end_matches(path)).parse()?;
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let has_header = access.headers.contains_key(header::AUTHORIZATION);
        ensure!(
            access.credentials_file.is_none() || access.bearer_token_file.is_none(),
            "{section} has both a `credentials_file` and a `bearer_token_file`; keep one"
        );
        let has_file = authorization(&access)?.is_some();
        ensure!(
            !(has_file && has_header),
            "{section} has both a file of credentials and an Authorization header; keep one"
        );
        ensure!(
            !(has_file || has_header) || is_local || url.scheme_str() == Some("https"),
            "the credentials would cross the network in the clear; give {section} an https `url`"
        );
        let roots = access.ca_file.as_deref().map_or(Ok(RootCerts::PlatformVerifier), roots)?;
        let mut config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0)
            .input_buffer_size(BUFFER_BYTES)
            .output_buffer_size(BUFFER_BYTES)
            .max_response_header_size(BUFFER_BYTES)
            .max_idle_connections(MAX_REQUESTS_AT_ONCE)
            .max_idle_connections_per_host(MAX_REQUESTS_AT_ONCE)
            .user_agent(concat!("fp-profile/", env!("CARGO_PKG_VERSION")));
        if is_local {
            config = config.proxy(None);
        }
        Ok(Self { url, access, agent: config.build().into() })
    }

    pub fn post(&self, body: &[u8]) -> Result<Reply> {
        let mut request = self.agent.post(&self.url);
        for (name, value) in &self.access.headers {
            request = request.header(name, value);
        }
        // The credentials are read each time, as they may be rotated.
        if let Some(credentials) = authorization(&self.access)? {
            request = request.header(header::AUTHORIZATION, credentials);
        }
        let mut response = request.send(body)?;
        let (status, location) = (response.status(), response.headers().get(header::LOCATION));
        if let Some(location) = location.filter(|_| status.is_redirection()) {
            let place = location.as_bytes().split(|&byte| byte == b'?').next().unwrap_or_default();
            bail!(
                "{status}: redirects are not followed; if {} is right, change `url`",
                excerpt(place)
            );
        }
        ensure!(
            !status.is_success() || response.body().mime_type() != Some("text/html"),
            "the answer is a web page, such as a proxy's login; check `url` and the credentials"
        );
        let mut body = Vec::new();
        // The status has arrived, and it decides.
        let _ = response.body_mut().as_reader().take(MAX_ANSWER_BYTES).read_to_end(&mut body);
        let retry_after = response.headers().get(header::RETRY_AFTER).and_then(retry_after);
        Ok(Reply { status, retry_after: retry_after.unwrap_or_default(), body })
    }
}

/// Why a request has failed, for the log.
pub fn reason(status: StatusCode, message: &[u8]) -> String {
    let advice = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "; check the credentials",
        _ => "",
    };
    format!("{status}: {}{advice}", excerpt(message))
}

/// The start of what a server says, for the log.
pub fn excerpt(message: &[u8]) -> String {
    printable(message[..message.len().min(MAX_MESSAGE_BYTES)].trim_ascii())
}

/// The header holds a number of seconds, or a date.
fn retry_after(header: &HeaderValue) -> Option<Duration> {
    let text = header.to_str().ok()?;
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    Some(text.parse().map(Duration::from_secs).ok().or_else(until)?.min(MAX_RETRY_AFTER))
}

fn authorization(access: &ServerAccess) -> Result<Option<HeaderValue>> {
    let (path, key, contents) = match (&access.credentials_file, &access.bearer_token_file) {
        (Some(path), _) => (path, "credentials_file", "user:password, or a token"),
        (_, Some(path)) => (path, "bearer_token_file", "a token"),
        (None, None) => return Ok(None),
    };
    let bytes = read(key, path)?;
    let text = String::from_utf8_lossy(&bytes);
    let secret = text.trim_start_matches('\u{feff}').trim();
    let value = match access.credentials_file.is_some() && secret.contains(':') {
        true => format!("Basic {}", STANDARD.encode(secret)),
        false => format!("Bearer {secret}"),
    };
    let header = value.parse().ok().filter(|_| secret.lines().count() == 1);
    let mut header: HeaderValue = header
        .with_context(|| format!("{} must hold one line: {contents}", printable_path(path)))?;
    header.set_sensitive(true);
    Ok(Some(header))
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
        // What was given as a path may be the secret itself.
        let is_path = path.is_absolute() || path.exists();
        let shown = if is_path { format!(" {}", printable_path(path)) } else { String::new() };
        anyhow!("cannot read the `{key}`{shown}: {}; check its path and mode", cause(&error))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let seconds = |text: &str| retry_after(&text.parse().unwrap()).map(|it| it.as_secs());
        let soon = httpdate::fmt_http_date(SystemTime::now() + Duration::from_mins(30));
        assert_eq!(seconds("120"), Some(120));
        assert!((1500..=1800).contains(&seconds(&soon).unwrap()));
        assert_eq!(seconds("99999999999"), Some(3600));
        assert_eq!(seconds("Sun, 06 Nov 1994 08:49:37 GMT"), None);
        assert_eq!(seconds("soon"), None);
    }
}
