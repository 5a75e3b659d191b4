//! Serves `/metrics` and `/healthz`, and nothing else.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode, header, http};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::metrics::Metrics;

/// With these, slow or idle clients cannot take the descriptors that mapped files need.
const MAX_CONNECTIONS: usize = 32;
const CONNECTION_TIME: Duration = Duration::from_secs(5);
const MAX_REQUEST_BYTES: usize = 16 << 10;

pub async fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        anyhow!("cannot listen on {address}: {}; set `listen` to another address", error.kind())
    })
}

pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>) {
    let mut connections = JoinSet::new();
    loop {
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely there is no descriptor to spare.
            sleep(Duration::from_secs(1)).await;
            continue;
        };
        let metrics = metrics.clone();
        let service = service_fn(move |request| {
            std::future::ready(answer(request.method(), request.uri().path(), &metrics))
        });
        let connection = (http1::Builder::new().keep_alive(false).max_buf_size(MAX_REQUEST_BYTES))
            .serve_connection(TokioIo::new(stream), service);
        connections.spawn(timeout(CONNECTION_TIME, connection));
    }
}

fn answer(method: &Method, path: &str, metrics: &Metrics) -> http::Result<Response<String>> {
    let (status, text) = match path {
        _ if !matches!(*method, Method::GET | Method::HEAD) => {
            (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into())
        }
        "/metrics" => match metrics.text() {
            Ok(text) => (StatusCode::OK, text),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
        },
        "/healthz" => {
            let health = metrics.health();
            let stall = health.is_stalled().then(|| "no window has been finished in time".into());
            match stall.or_else(|| health.store_problem.clone()) {
                Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem + "\n"),
                None => (StatusCode::OK, "ok\n".into()),
            }
        }
        _ => (StatusCode::NOT_FOUND, "there are only /metrics and /healthz\n".into()),
    };
    let plain_text = "text/plain; version=0.0.4; charset=utf-8";
    Response::builder().status(status).header(header::CONTENT_TYPE, plain_text).body(text)
}
