//! An HTTP server on loopback for the stand-ins. It serves any number of connections at once.

use std::net::SocketAddr;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

/// An HTTP server that stops when it is dropped.
pub struct Server {
    pub address: SocketAddr,
    _runtime: Runtime,
}

impl Server {
    pub fn start(routes: Router) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime
            .spawn(axum::serve(listener, routes.layer(DefaultBodyLimit::disable())).into_future());
        Self { address, _runtime: runtime }
    }
}
