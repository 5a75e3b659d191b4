//! What the queue needs from a protocol.

use std::io;
use std::time::Duration;

use crate::profile::{Entry, Profile};
use crate::store::Backend;

/// The largest request, before compression. One over Pyroscope's burst limit of 2 MiB would never
/// pass.
const MAX_BYTES: usize = 1 << 20;
/// The most stacks in a request: Pyroscope's default limit, which applies over OTLP too.
const MAX_STACKS: usize = 16_000;

pub trait Protocol: Send + Sync {
    fn backend(&self) -> Backend;

    /// Older windows are not sent.
    fn max_age(&self) -> Duration;

    /// The store notes progress by index, so the same window must always be divided in the same
    /// way, whatever the settings. Parts of one series follow each other.
    fn parts(&self, window: &Profile) -> io::Result<Vec<Part>>;

    fn send(&self, body: &[u8]) -> Result<(), Failure>;
}

/// What one request carries.
pub struct Part {
    pub series: Series,
    pub body: Vec<u8>,
}

/// What a server takes or defers as a whole.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series {
    pub service: String,
    /// Tells the service's series apart.
    pub key: String,
}

/// Why a request failed, which decides what is tried next.
pub enum Failure {
    /// The server will never take this request.
    Refused(String),
    /// This request must not be sent again, and the next is likely to fail too.
    RefusedAll(String),
    /// The server does not take this series for now, though it may take others.
    Deferred { reason: String, retry_after: Duration },
    /// No request gets through for now.
    Outage { reason: String, retry_after: Duration },
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let reason = crate::text::printable(format!("{error:#}"));
        Self::Outage { reason, retry_after: Duration::ZERO }
    }
}

/// Halves `stacks` until each piece fits a request. `encode` is told how many pieces there are so
/// far, and returns a piece with its size in bytes.
pub(super) fn split<'a, T>(
    stacks: &[Entry<'a>],
    pieces: &mut Vec<T>,
    encode: &impl Fn(&[Entry<'a>], usize) -> (T, usize),
) {
    if stacks.len() <= MAX_STACKS {
        let (piece, bytes) = encode(stacks, pieces.len());
        if bytes <= MAX_BYTES || stacks.len() == 1 {
            return pieces.push(piece);
        }
    }
    let (first, second) = stacks.split_at(stacks.len() / 2);
    split(first, pieces, encode);
    split(second, pieces, encode);
}
