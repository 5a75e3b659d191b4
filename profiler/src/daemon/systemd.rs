//! Tells systemd how the service is, by the protocol of `sd_notify(3)`.
//!
//! The `sd-notify` crate cannot reach an abstract socket, which container managers use.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};
use std::{env, process};

pub fn notify(state: &str) {
    let Some(socket) = env::var_os("NOTIFY_SOCKET") else { return };
    let address = match socket.as_encoded_bytes() {
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name),
        _ => SocketAddr::from_pathname(&socket),
    };
    let send = |address| UnixDatagram::unbound()?.send_to_addr(state.as_bytes(), &address);
    if let Err(error) = address.and_then(send) {
        log::warn!("cannot notify systemd: {error}");
    }
}

/// systemd restarts the service unless this is fed.
pub struct Watchdog {
    interval: Option<Duration>,
    fed: Instant,
}

impl Watchdog {
    pub fn from_environment() -> Self {
        let number = |name| env::var(name).ok()?.parse::<u64>().ok();
        let is_ours = number("WATCHDOG_PID").is_none_or(|pid| pid == u64::from(process::id()));
        let limit = number("WATCHDOG_USEC").filter(|_| is_ours).map(Duration::from_micros);
        Self { interval: limit.map(|limit| limit / 4), fed: Instant::now() }
    }

    pub fn is_on(&self) -> bool {
        self.interval.is_some()
    }

    pub fn feed(&mut self) {
        if self.interval.is_some_and(|interval| self.fed.elapsed() >= interval) {
            notify("WATCHDOG=1");
            self.fed = Instant::now();
        }
    }
}
