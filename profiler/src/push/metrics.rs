//! What pushing counts. The daemon names these series and serves them.

use prometheus::{IntCounter, IntCounterVec, IntGauge};

#[derive(Clone)]
pub struct PushMetrics {
    /// The windows that are done with, by their outcome.
    pub windows: IntCounterVec,
    pub failures: IntCounter,
    pub backlog: IntGauge,
}
