//! Who may ask. Profiles are private, and other users and web pages can reach a port on loopback.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow};
use axum::http::uri::Authority;
use subtle::ConstantTimeEq;

pub struct Access {
    address: SocketAddr,
    token: String,
    /// A secret that stands for the token once. Any user can read a browser's command line.
    code: String,
    is_code_used: AtomicBool,
}

impl Access {
    pub fn new(address: SocketAddr) -> Result<Self> {
        let secret = || {
            let mut bytes = [0; 16];
            getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot make a token: {error}"))?;
            anyhow::Ok(hex::encode(bytes))
        };
        Ok(Self {
            address,
            token: secret()?,
            code: secret()?,
            is_code_used: AtomicBool::new(false),
        })
    }

    pub fn url(&self) -> String {
        format!("{}{}", self.origin(), self.path())
    }

    pub fn one_time_url(&self) -> String {
        format!("{}/?code={}", self.origin(), self.code)
    }

    pub(super) fn path(&self) -> String {
        format!("/?token={}", self.token)
    }

    pub(super) fn is_token(&self, given: &str) -> bool {
        given.as_bytes().ct_eq(self.token.as_bytes()).into()
    }

    pub(super) fn redeem(&self, code: &str) -> bool {
        bool::from(code.as_bytes().ct_eq(self.code.as_bytes()))
            && !self.is_code_used.swap(true, Ordering::Relaxed)
    }

    /// Any other name may be a web site's that has been pointed at us. A tunnel changes the port.
    pub(super) fn is_our_host(&self, header: &str) -> bool {
        header.parse::<Authority>().is_ok_and(|authority| {
            let host = authority.host();
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || host.eq_ignore_ascii_case("localhost")
                || (!self.address.ip().is_loopback() && host.eq_ignore_ascii_case(&host_name()))
        })
    }

    fn origin(&self) -> String {
        match self.address.ip().is_unspecified() {
            true => format!("http://{}:{}", host_name(), self.address.port()),
            false => format!("http://{}", self.address),
        }
    }
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}
