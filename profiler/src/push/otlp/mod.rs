//! OTLP profiles over HTTP, as protobuf: version 1.11 of the protocol, in which they are alpha.

mod dictionary;
mod request;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceResponse;
use prost::Message;
use serde::Deserialize;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, header};

use super::endpoint::{Endpoint, Reply, ServerAccess, Url, excerpt, reason};
use super::labels::ConfiguredLabels;
use super::protocol::{Failure, Part, Protocol};
use crate::profile::Profile;
use crate::store::Backend;
use crate::text::counted;

const PATH: &str = "/v1development/profiles";
const OUR_HEADERS: [HeaderName; 4] = [
    header::CONTENT_ENCODING,
    header::CONTENT_LENGTH,
    header::CONTENT_TYPE,
    header::TRANSFER_ENCODING,
];

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a section [otlp] with a `url`")]
pub struct OtlpSettings {
    url: Url,
    credentials_file: Option<PathBuf>,
    bearer_token_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    #[serde(default)]
    headers: Headers,
}

/// No error repeats a name or a value, as either may be a misplaced secret.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Headers(HeaderMap);

impl TryFrom<toml::Value> for Headers {
    type Error = String;

    fn try_from(table: toml::Value) -> Result<Self, Self::Error> {
        let header = |(name, value): (String, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let headers: HeaderMap = (table.try_into::<BTreeMap<_, _>>().ok())
            .and_then(|table| table.into_iter().map(header).collect())
            .ok_or(r#"`headers` must be names with one line of text each, such as { X-Scope-OrgID = "team-a" }"#)?;
        match OUR_HEADERS.iter().find(|&name| headers.contains_key(name)) {
            Some(name) => Err(format!("fp-profile sets the header {name} itself; leave it out")),
            None => Ok(Self(headers)),
        }
    }
}

/// The body of a failure: `google.rpc.Status`.
#[derive(Message)]
struct RpcStatus {
    #[prost(string, tag = "2")]
    message: String,
}

struct OtlpClient {
    endpoint: Endpoint,
    labels: ConfiguredLabels,
}

impl OtlpSettings {
    /// Fails if a file that the settings name is unusable.
    pub fn client(self, labels: ConfiguredLabels) -> Result<Box<dyn Protocol>> {
        let Self { url, credentials_file, bearer_token_file, ca_file, headers } = self;
        let Headers(mut headers) = headers;
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        let access = ServerAccess { credentials_file, bearer_token_file, ca_file, headers };
        Ok(Box::new(OtlpClient { endpoint: Endpoint::new("[otlp]", &url, PATH, access)?, labels }))
    }
}

impl Protocol for OtlpClient {
    fn backend(&self) -> Backend {
        Backend::Otlp
    }

    /// The protocol has no limit. This keeps a fleet that turns it on from sending all its history.
    fn max_age(&self) -> Duration {
        Duration::from_hours(24)
    }

    fn parts(&self, window: &Profile) -> io::Result<Vec<Part>> {
        request::parts(window, self.labels.with_host())
    }

    fn send(&self, body: &[u8]) -> Result<(), Failure> {
        let Reply { status, retry_after, body } = self.endpoint.post(body)?;
        if status.is_success() {
            return check_partial_success(&body);
        }
        // A proxy in between answers in plain text.
        let decoded = RpcStatus::decode(&body[..]).ok().filter(|it| !it.message.is_empty());
        let reason = reason(status, &decoded.map_or(body, |it| it.message.into()));
        Err(match status.as_u16() {
            ..400 | 429 | 502..=504 => Failure::Outage { reason, retry_after },
            // The specification forbids a retry after any other 4xx or 5xx. These three are about
            // the credentials and not the data, which the server has not taken.
            401 | 403 | 407 => Failure::Outage { reason, retry_after },
            400 | 413 | 422 => Failure::Refused(reason),
            404 => Failure::RefusedAll(format!(
                "{reason}; check `url`, and that the collector has a `profiles` pipeline"
            )),
            _ => Failure::RefusedAll(reason),
        })
    }
}

/// The server has kept the rest, so the request must not be sent again.
fn check_partial_success(body: &[u8]) -> Result<(), Failure> {
    let response = ExportProfilesServiceResponse::decode(body).unwrap_or_default();
    let partial = response.partial_success.unwrap_or_default();
    let message = excerpt(partial.error_message.as_bytes());
    if partial.rejected_profiles > 0 {
        let profiles = counted(partial.rejected_profiles as usize, "profile");
        return Err(Failure::Refused(format!("the server has rejected {profiles}: {message}")));
    }
    if !message.is_empty() {
        log::warn!("the OTLP server warns: {message}");
    }
    Ok(())
}
