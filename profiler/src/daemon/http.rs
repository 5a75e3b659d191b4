//! Serves `/metrics`, `/healthz` and `/livez`, and nothing else, on a thread of its own.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use rustix::io::Errno;
use rustix::net::sockopt::set_ipv6_v6only;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::oneshot;

use super::metrics::Metrics;
use crate::sys::http;

const CONNECTION_TIME: Duration = Duration::from_secs(5);
const MAX_WAITING_CONNECTIONS: u32 = 1024;

/// Serves metrics and health checks. The port is free again once the server has been dropped.
pub struct MonitoringServer {
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl MonitoringServer {
    pub fn start(address: SocketAddr, metrics: Arc<Metrics>) -> Result<Self> {
        let listener = bind(address).map_err(|error| {
            anyhow!("cannot listen on {address}: {}; set `listen` to another address", error.kind())
        })?;
        let address = listener.local_addr()?;
        let (stop, stopped) = oneshot::channel();
        let run = move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                let listener = TcpListener::from_std(listener)?;
                tokio::select! {
                    () = http::serve(listener, routes(metrics), CONNECTION_TIME) => anyhow::Ok(()),
                    _ = stopped => Ok(()),
                }
            })
        };
        let run = || run().unwrap_or_else(|error| log::error!("cannot serve metrics: {error:#}"));
        let thread = thread::Builder::new().name("http".into()).spawn(run)?;
        log::info!("listening on {address}");
        Ok(Self { address, running: Some((stop, thread)) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for MonitoringServer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic has been printed already.
            let _ = thread.join();
        }
    }
}

/// `[::]` means every address that the host has, whether it has IPv4, IPv6 or both.
fn bind(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let is_any = address.ip() == Ipv6Addr::UNSPECIFIED;
    let socket = match if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() } {
        Err(error) if is_any && Errno::from_io_error(&error) == Some(Errno::AFNOSUPPORT) => {
            return bind((Ipv4Addr::UNSPECIFIED, address.port()).into());
        }
        socket => socket?,
    };
    if is_any {
        set_ipv6_v6only(&socket, false)?;
    }
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(MAX_WAITING_CONNECTIONS)?.into_std()
}

fn routes(metrics: Arc<Metrics>) -> Router {
    Router::new()
        .route("/metrics", get(metrics_page))
        .route("/healthz", get(health_page))
        .route("/livez", get(liveness_page))
        .fallback((StatusCode::NOT_FOUND, "there are only /metrics, /healthz and /livez\n"))
        .method_not_allowed_fallback((StatusCode::METHOD_NOT_ALLOWED, "use GET\n"))
        .with_state(metrics)
}

async fn metrics_page(State(metrics): State<Arc<Metrics>>) -> impl IntoResponse {
    let content_type = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    let failure = |error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n"));
    (content_type, metrics.text().map_err(failure))
}

async fn health_page(State(metrics): State<Arc<Metrics>>) -> (StatusCode, String) {
    let health = metrics.health();
    answer(health.fault().or_else(|| health.store_problem.clone()))
}

/// A full disk is no reason for a restart, which would lose the windows that wait in memory.
async fn liveness_page(State(metrics): State<Arc<Metrics>>) -> (StatusCode, String) {
    answer(metrics.health().fault())
}

fn answer(problem: Option<String>) -> (StatusCode, String) {
    match problem {
        Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem + "\n"),
        None => (StatusCode::OK, "ok\n".into()),
    }
}
