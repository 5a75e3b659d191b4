//! Asks all servers at once, so that one that hangs holds up no other.

use std::io::{self, Read, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use ureq::Agent;
use ureq::http::{HeaderMap, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};

/// A server must deliver this much in each [`Limits::timeout`].
const CHUNK_BYTES: u64 = 100 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    pub timeout: Duration,
    pub max_time: Duration,
    pub max_bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the server does not have it")]
    NotFound,
    #[error("a server is too slow, and is not asked again; see DEBUGINFOD_TIMEOUT")]
    TimedOut,
    #[error("the download takes too long; see DEBUGINFOD_MAXTIME")]
    TooSlow,
    #[error("the file is over {0} bytes; see DEBUGINFOD_MAXSIZE")]
    TooLarge(u64),
    #[error("the file is of another build, or of no use")]
    OtherBuild,
    #[error(transparent)]
    Http(ureq::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A file that a server has begun to send. The download ends when the body is dropped.
pub struct Body {
    reader: Box<dyn Read + Send>,
    limits: Limits,
}

/// Each server with its answer, in the order in which they come.
pub fn ask_all(
    servers: &[String],
    path: &str,
    headers: &HeaderMap,
    limits: Limits,
) -> impl Iterator<Item = (String, Result<Body, Failure>)> + use<> {
    let (sender, answers) = mpsc::channel();
    for server in servers {
        let (sender, server, headers) = (sender.clone(), server.clone(), headers.clone());
        let url = format!("{server}{path}");
        thread::spawn(move || sender.send((server, ask(&url, headers, limits))));
    }
    answers.into_iter()
}

fn ask(url: &str, headers: HeaderMap, limits: Limits) -> Result<Body, Failure> {
    let timeout = Some(limits.timeout.min(limits.max_time));
    let agent: Agent = Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_resolve(timeout)
        .timeout_connect(timeout)
        .timeout_recv_response(timeout)
        .build()
        .into();
    let mut request = agent.get(url);
    request.headers_mut().into_iter().for_each(|all| all.extend(headers.clone()));
    let body = match request.call() {
        Ok(response) => response.into_body(),
        Err(ureq::Error::StatusCode(code)) if code == StatusCode::NOT_FOUND => {
            return Err(Failure::NotFound);
        }
        Err(ureq::Error::Timeout(_)) => return Err(Failure::TimedOut),
        Err(error) => return Err(Failure::Http(error)),
    };
    match body.content_length() {
        Some(bytes) if bytes > limits.max_bytes => Err(Failure::TooLarge(limits.max_bytes)),
        _ => Ok(Body { reader: Box::new(body.into_reader()), limits }),
    }
}

impl Body {
    pub fn save_to(self, mut file: impl Write) -> Result<(), Failure> {
        let Limits { timeout, max_time, max_bytes } = self.limits;
        let (chunks, started, mut bytes) = (in_chunks(self.reader), Instant::now(), 0);
        loop {
            let time_left = max_time.saturating_sub(started.elapsed());
            let chunk = match chunks.recv_timeout(timeout.min(time_left)) {
                Ok(chunk) if !time_left.is_zero() => chunk?,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                _ if time_left < timeout => return Err(Failure::TooSlow),
                _ => return Err(Failure::TimedOut),
            };
            bytes += chunk.len() as u64;
            if bytes > max_bytes {
                return Err(Failure::TooLarge(max_bytes));
            }
            file.write_all(&chunk)?;
        }
    }
}

/// Reads on a thread of its own, as the client can only limit the time of the whole body.
fn in_chunks(mut reader: Box<dyn Read + Send>) -> Receiver<io::Result<Vec<u8>>> {
    let (sender, chunks) = mpsc::sync_channel(1);
    thread::spawn(move || {
        loop {
            let mut chunk = Vec::new();
            let read = reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk);
            if matches!(read, Ok(0)) || sender.send(read.map(|_| chunk)).is_err() {
                return;
            }
        }
    });
    chunks
}
