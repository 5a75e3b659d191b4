//! The page and its queries over HTTP, and nothing else.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::access::Access;
use super::source::{Question, ViewSource};
use crate::format::page::PAGE;
use crate::query::own::OwnRule;
use crate::sys::http;

/// A sum over weeks takes minutes.
const CONNECTION_TIME: Duration = Duration::from_mins(10);
/// The page has the rest of its policy itself.
const HEADERS: [(header::HeaderName, &str); 4] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

struct Server {
    access: Access,
    source: ViewSource,
    own: OwnRule,
    /// Sums take turns, as each takes every CPU and much memory.
    turn: Arc<Mutex<()>>,
}

#[derive(Default, Deserialize)]
struct Credentials {
    token: Option<String>,
    code: Option<String>,
}

/// Tells the work that its client has gone.
struct AbandonOnDrop(Arc<AtomicBool>);

impl Drop for AbandonOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Serves requests until the future is dropped.
pub async fn serve(listener: TcpListener, access: Access, source: ViewSource, own: OwnRule) {
    let server = Arc::new(Server { access, source, own, turn: Arc::default() });
    let routes = Router::new()
        .route("/", get(Html(PAGE)))
        .route("/api/overview", get(overview))
        .route("/api/chart", get(chart))
        .route("/api/profile", get(profile))
        .fallback((StatusCode::NOT_FOUND, "there is no such page\n"))
        .layer(middleware::from_fn_with_state(server.clone(), guard))
        .with_state(server);
    http::serve(listener, routes, CONNECTION_TIME).await;
}

async fn guard(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let access = &server.access;
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let Query::<Credentials>(given) = Query::try_from_uri(request.uri()).unwrap_or_default();
    let mut response = if !host.is_some_and(|host| access.is_our_host(host)) {
        (StatusCode::FORBIDDEN, "this host name is refused; use an IP address or localhost\n")
            .into_response()
    } else if given.token.is_some_and(|token| access.is_token(&token)) {
        next.run(request).await
    } else if given.code.is_some_and(|code| access.redeem(&code)) {
        Redirect::to(&access.path()).into_response()
    } else {
        (
            StatusCode::FORBIDDEN,
            "the token is missing or wrong; open the URL that `fp-profile view` has printed\n",
        )
            .into_response()
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn overview(State(server): State<Arc<Server>>) -> Response {
    answer(move || Ok(serde_json::to_vec(&server.source.overview()?)?)).await
}

async fn chart(State(server): State<Arc<Server>>, Query(question): Query<Question>) -> Response {
    let turn = server.turn.clone().lock_owned().await;
    answer(move || {
        let _turn = turn;
        Ok(serde_json::to_vec(&server.source.chart(&question)?)?)
    })
    .await
}

async fn profile(State(server): State<Arc<Server>>, Query(question): Query<Question>) -> Response {
    let (turn, waiting) = (server.turn.clone().lock_owned().await, AbandonOnDrop(Arc::default()));
    let is_abandoned = waiting.0.clone();
    answer(move || {
        let _turn = turn;
        server.source.profile(&question, &server.own, &is_abandoned)
    })
    .await
}

async fn answer(json: impl FnOnce() -> Result<Vec<u8>> + Send + 'static) -> Response {
    match spawn_blocking(json).await {
        Ok(Ok(json)) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
        Ok(Err(error)) => (StatusCode::BAD_REQUEST, format!("{error:#}\n")).into_response(),
        Err(_) => (StatusCode::INTERNAL_SERVER_ERROR, "the query has failed; see the terminal\n")
            .into_response(),
    }
}
