//! Pyroscope's push API.

mod request;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use ureq::http::{HeaderMap, HeaderValue, StatusCode, header};

use super::endpoint::{Endpoint, Reply, ServerAccess, Url, reason};
use super::labels::ConfiguredLabels;
use super::protocol::{Failure, Part, Protocol};
use crate::profile::Profile;
use crate::store::Backend;

const PATH: &str = "/push.v1.PusherService/Push";

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a section [push] with a `url`")]
pub struct PyroscopeSettings {
    url: Url,
    credentials_file: Option<PathBuf>,
    bearer_token_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    tenant: Option<Tenant>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct Tenant(HeaderValue);

impl TryFrom<String> for Tenant {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.try_into().map(Self).map_err(|_| "`tenant` must be one line of plain text")
    }
}

struct PyroscopeClient {
    endpoint: Endpoint,
    labels: ConfiguredLabels,
}

impl PyroscopeSettings {
    /// Fails if a file that the settings name is unusable.
    pub fn client(self, labels: ConfiguredLabels) -> Result<Box<dyn Protocol>> {
        let Self { url, credentials_file, bearer_token_file, ca_file, tenant } = self;
        let mut headers = HeaderMap::new();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(Tenant(tenant)) = tenant {
            headers.insert("x-scope-orgid", tenant);
        }
        let access = ServerAccess { credentials_file, bearer_token_file, ca_file, headers };
        Ok(Box::new(PyroscopeClient {
            endpoint: Endpoint::new("[push]", &url, PATH, access)?,
            labels,
        }))
    }
}

impl Protocol for PyroscopeClient {
    fn backend(&self) -> Backend {
        Backend::Pyroscope
    }

    /// Pyroscope refuses a profile that is over an hour old.
    fn max_age(&self) -> Duration {
        Duration::from_mins(59)
    }

    fn parts(&self, window: &Profile) -> io::Result<Vec<Part>> {
        let labels = self.labels.with_host().into_iter();
        request::parts(window, &labels.map(|(name, it)| (name.replace('.', "_"), it)).collect())
    }

    fn send(&self, body: &[u8]) -> Result<(), Failure> {
        let Reply { status, retry_after, body } = self.endpoint.post(body)?;
        let reason = reason(status, &body);
        // While it starts or stops, it wraps this gRPC code in a 500.
        let is_unavailable = reason.contains("code = Unavailable");
        match status {
            _ if status.is_success() => Ok(()),
            StatusCode::BAD_REQUEST
            | StatusCode::PAYLOAD_TOO_LARGE
            | StatusCode::UNPROCESSABLE_ENTITY => Err(Failure::Refused(reason)),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::INTERNAL_SERVER_ERROR
                if !is_unavailable =>
            {
                Err(Failure::Deferred { reason, retry_after })
            }
            _ => Err(Failure::Outage { reason, retry_after }),
        }
    }
}
