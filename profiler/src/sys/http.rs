//! An HTTP server that slow or idle clients cannot take descriptors or memory from.

use std::collections::VecDeque;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, yield_now};
use tokio::time::{sleep, timeout};

const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_BYTES: usize = 16 << 10;

/// Serves `routes`, with limits that `axum::serve` lacks: it accepts any number of connections, and
/// keeps idle ones open.
pub async fn serve(listener: TcpListener, routes: Router, connection_time: Duration) {
    let mut connections = VecDeque::<AbortHandle>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely there is no descriptor to spare.
            sleep(Duration::from_secs(1)).await;
            continue;
        };
        // Answers are few and quick, so the oldest connection is an idle one.
        connections.retain(|connection| !connection.is_finished());
        if connections.len() >= MAX_CONNECTIONS {
            connections.pop_front().iter().for_each(AbortHandle::abort);
        }
        let service = TowerToHyperService::new(routes.clone());
        let connection = (http1::Builder::new().keep_alive(false).max_buf_size(MAX_REQUEST_BYTES))
            .serve_connection(TokioIo::new(stream), service);
        connections.push_back(tokio::spawn(timeout(connection_time, connection)).abort_handle());
        // A request that has arrived is answered before later connections can push it out.
        yield_now().await;
    }
}
