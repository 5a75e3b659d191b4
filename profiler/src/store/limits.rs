//! What bounds a store.

use std::time::Duration;

use super::progress::Backend;

#[derive(Clone)]
pub struct Limits {
    pub age: Duration,
    pub bytes: u64,
    /// The back ends that are pushed to. Only a recorded window can be pushed.
    pub backends: Vec<Backend>,
}
