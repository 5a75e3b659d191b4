//! A table that is read on first use, and can be dropped and read again when memory is short.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::sys::clock::Time;

/// Holds the table with the time of its last use.
pub struct Reloadable<T>(Mutex<Option<(Arc<T>, Time)>>);

impl<T> Default for Reloadable<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Reloadable<T> {
    pub fn get(&self, read: impl FnOnce() -> T) -> Arc<T> {
        let mut held = self.lock();
        let table = held.take().map_or_else(|| Arc::new(read()), |(table, _)| table);
        held.insert((table, Time::now())).0.clone()
    }

    pub fn drop_if_idle_for(&self, time: Duration) {
        self.lock().take_if(|(_, used)| Time::now().since(*used) >= time);
    }

    fn lock(&self) -> MutexGuard<'_, Option<(Arc<T>, Time)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
