//! The windows that wait to be pushed, oldest first. One that cannot be sent yet blocks no other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{io, thread};

use jiff::Timestamp;

use super::endpoint::MAX_REQUESTS_AT_ONCE;
use super::metrics::PushMetrics;
use super::protocol::{Failure, Part, Protocol, Series};
use crate::profile::Window;
use crate::query::history::Archive;
use crate::store::{Backend, MAX_NUMBER, PushProgress, Store};
use crate::sys::backoff::Backoff;
use crate::text::counted;

const LONGEST_WAIT: Duration = Duration::from_mins(1);

/// Where a store's windows go.
pub struct Destination {
    pub client: Box<dyn Protocol>,
    pub store: Store,
    pub progress: PushProgress,
}

pub struct Backlog {
    client: Box<dyn Protocol>,
    store: Store,
    /// The windows that are not fully sent, by their number.
    waiting: BTreeMap<u64, PendingWindow>,
    progress: PushProgress,
    saved: PushProgress,
    server: Backoff,
    /// The series that the server does not take for now.
    deferred: BTreeMap<Series, Backoff>,
}

struct PendingWindow {
    window: Window,
    /// The series with parts that are not sent yet. Empty until the window has been read.
    series: BTreeSet<Series>,
    reading: Backoff,
    is_refused: bool,
}

impl Backlog {
    /// `before` knows more than the files do, if its last attempt to save has failed.
    pub fn new(destination: Destination, windows: Vec<Window>, before: Option<Self>) -> Self {
        let Destination { client, store, progress } = destination;
        if let Some(old) = before.as_ref().filter(|old| old.store != store && old.len() > 0) {
            log::warn!(
                "the old store keeps {} that will not be pushed to {}",
                counted(old.len(), "window"),
                client.backend()
            );
        }
        let (mut progress, saved) = match before.filter(|before| before.store == store) {
            Some(before) => (before.progress, before.saved),
            None => (progress.clone(), progress),
        };
        let windows = Vec::from_iter(windows.into_iter().filter(|it| it.number <= MAX_NUMBER));
        if progress.done_up_to > MAX_NUMBER {
            progress.done_up_to = windows.iter().map(|window| window.number).max().unwrap_or(0);
        }
        let (waiting, deferred, server) = Default::default();
        let mut backlog = Self { client, store, waiting, progress, saved, server, deferred };
        windows.into_iter().for_each(|window| backlog.add(window));
        backlog
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn add(&mut self, window: Window) {
        let is_done = window.number <= self.progress.done_up_to
            || self.progress.parts_left.get(&window.number).is_some_and(BTreeSet::is_empty);
        if !is_done {
            let (series, reading) = Default::default();
            self.waiting.insert(
                window.number,
                PendingWindow { window, series, reading, is_refused: false },
            );
        }
    }

    pub fn time_to_next_try(&self) -> Duration {
        let mut soonest = Duration::MAX;
        for waiting in self.waiting.values() {
            soonest = soonest.min(self.time_left(waiting));
            if soonest.is_zero() {
                break;
            }
        }
        soonest.max(self.server.time_left())
    }

    /// Sends as much as possible of the oldest window that is due.
    pub fn push_next(&mut self, metrics: &PushMetrics, is_stopping: &AtomicBool) {
        let oldest_allowed = Timestamp::now() - self.client.max_age();
        let too_old = self.waiting.values().filter(|it| it.window.start < oldest_allowed);
        let too_old = Vec::from_iter(too_old.map(|waiting| waiting.window.number));
        if !too_old.is_empty() {
            log::warn!(
                "not pushing {} to {}, for being over {} old",
                counted(too_old.len(), "window"),
                self.client.backend(),
                humantime::format_duration(self.client.max_age())
            );
        }
        for number in too_old {
            self.finish(number, "too_old", metrics);
        }
        let due = self.waiting.values().find(|waiting| self.time_left(waiting).is_zero());
        let due = due.map(|waiting| waiting.window.number);
        if let Some(mut waiting) = due.and_then(|number| self.waiting.remove(&number)) {
            let number = waiting.window.number;
            if !self.push(&mut waiting, metrics, is_stopping) {
                self.waiting.insert(number, waiting);
            } else {
                self.finish(
                    number,
                    if waiting.is_refused { "refused" } else { "accepted" },
                    metrics,
                );
            }
        }
        self.save();
    }

    fn time_left(&self, waiting: &PendingWindow) -> Duration {
        let of_series =
            |series| self.deferred.get(series).map_or(Duration::ZERO, Backoff::time_left);
        let soonest = waiting.series.iter().map(of_series).min().unwrap_or_default();
        soonest.max(waiting.reading.time_left())
    }

    /// Returns whether nothing of the window is left to send.
    fn push(
        &mut self,
        waiting: &mut PendingWindow,
        metrics: &PushMetrics,
        is_stopping: &AtomicBool,
    ) -> bool {
        let (number, backend) = (waiting.window.number, self.client.backend());
        let divide =
            |profile: Option<_>| Ok(profile.map(|it| self.client.parts(&it)).transpose()?);
        let parts = match self.store.read(&waiting.window).and_then(divide) {
            Ok(Some(parts)) => parts,
            // The store says why, once for all such windows.
            Ok(None) if self.store.has_merged(&waiting.window) => {
                waiting.is_refused = true;
                return true;
            }
            Ok(None) => return waiting.refuse(backend, "it has been removed"),
            Err(error) if error.is::<io::Error>() => {
                metrics.failures.inc();
                back_off(&mut waiting.reading, "read a window to push it", &format!("{error:#}"));
                return false;
            }
            Err(error) => return waiting.refuse(backend, &format!("{error:#}")),
        };
        let all = || (0..parts.len()).collect();
        let mut left = self.progress.parts_left.remove(&number).unwrap_or_else(all);
        left.retain(|&index| index < parts.len());
        let is_due =
            |(_, part): &(_, &Part)| self.deferred.get(&part.series).is_none_or(Backoff::is_due);
        let due = Vec::from_iter(left.iter().map(|&index| (index, &parts[index])).filter(is_due));

        let mut outage = None;
        for (index, result) in send_all(&*self.client, &due, self.server.has_failed(), is_stopping)
        {
            let series = &parts[index].series;
            match result {
                Err(Failure::Outage { reason, retry_after }) => {
                    outage = Some((reason, retry_after))
                }
                Err(Failure::Deferred { reason, retry_after }) => {
                    metrics.failures.inc();
                    let what = format!("push the service {}", series.service);
                    let backoff = self.deferred.entry(series.clone()).or_default();
                    back_off(backoff, &what, &reason);
                    backoff.postpone(with_jitter(retry_after));
                }
                Err(Failure::Refused(reason)) => {
                    waiting.refuse(backend, &reason);
                    left.remove(&index);
                }
                // The pause saves the rest of the backlog for when the cause has been fixed.
                Err(Failure::RefusedAll(reason)) => {
                    waiting.refuse(backend, &reason);
                    left.remove(&index);
                    outage = Some((reason, Duration::ZERO));
                }
                Ok(()) => {
                    self.deferred.remove(series);
                    left.remove(&index);
                }
            }
        }
        if let Some((reason, retry_after)) = outage {
            metrics.failures.inc();
            back_off(&mut self.server, &format!("push to {backend}"), &reason);
            self.server.postpone(with_jitter(retry_after));
        } else if !due.is_empty() && std::mem::take(&mut self.server).has_failed() {
            log::info!("pushing works again for {backend}");
        }
        waiting.series = left.iter().map(|&index| parts[index].series.clone()).collect();
        self.progress.parts_left.insert(number, left);
        waiting.series.is_empty()
    }

    fn finish(&mut self, number: u64, outcome: &str, metrics: &PushMetrics) {
        self.waiting.remove(&number);
        self.progress.parts_left.insert(number, BTreeSet::new());
        metrics.windows.with_label_values(&[outcome]).inc();
    }

    fn save(&mut self) {
        let PushProgress { done_up_to, parts_left } = &mut self.progress;
        let first_waiting = self.waiting.keys().next().copied().unwrap_or(u64::MAX);
        let done = parts_left.extract_if(..first_waiting, |_, _| true);
        *done_up_to = done.map(|(number, _)| number).fold(*done_up_to, u64::max);
        self.deferred
            .retain(|series, _| self.waiting.values().any(|it| it.series.contains(series)));
        match self.store.save_push_progress(self.client.backend(), &self.progress, &self.saved) {
            Ok(()) => self.saved = self.progress.clone(),
            Err(error) => log::debug!("cannot note what has been pushed: {error}"),
        }
    }
}

impl PendingWindow {
    /// Logs only the first reason. Returns true, as what is refused is never sent again.
    fn refuse(&mut self, backend: Backend, reason: &str) -> bool {
        if !std::mem::replace(&mut self.is_refused, true) {
            log::warn!("window {} will not be pushed to {backend}: {reason}", self.window.number);
        }
        true
    }
}

fn back_off(backoff: &mut Backoff, what: &str, reason: &str) {
    if !backoff.has_failed() {
        log::warn!("cannot {what}, and will keep trying: {reason}");
    }
    backoff.fail(LONGEST_WAIT);
}

/// A server that tells a whole fleet when to come back must not get all of it at that moment.
fn with_jitter(retry_after: Duration) -> Duration {
    retry_after.mul_f64(1.0 + fastrand::f64() / 4.0)
}

/// The results of the parts that were sent, by index. A series stops at a deferral, and all stop at
/// an outage.
fn send_all(
    client: &dyn Protocol,
    parts: &[(usize, &Part)],
    was_down: bool,
    is_stopping: &AtomicBool,
) -> Vec<(usize, Result<(), Failure>)> {
    let series = parts.chunk_by(|(_, one), (_, other)| one.series == other.series);
    let (threads, series) = (series.clone().count().min(MAX_REQUESTS_AT_ONCE), Mutex::new(series));
    let (results, is_down) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let send_series = || {
        let parts = series.lock().unwrap_or_else(PoisonError::into_inner).next()?;
        for &(index, part) in
            parts.iter().take_while(|_| !is_down.load(Relaxed) && !is_stopping.load(Relaxed))
        {
            let result = client.send(&part.body);
            let is_deferred = matches!(result, Err(Failure::Deferred { .. }));
            is_down.fetch_or(
                matches!(result, Err(Failure::Outage { .. } | Failure::RefusedAll(_))),
                Relaxed,
            );
            results.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
            if is_deferred {
                break;
            }
        }
        Some(())
    };
    // The first goes alone, so that a server that is still down gets one request.
    if was_down {
        send_series();
    }
    thread::scope(|scope| {
        let send_rest = || while send_series().is_some() {};
        for _ in (1..threads).take_while(|_| !is_down.load(Relaxed)) {
            // With fewer threads it only takes longer.
            let _ = thread::Builder::new().name("push".into()).spawn_scoped(scope, send_rest);
        }
        send_rest();
    });
    results.into_inner().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleet_comes_back_spread_out_and_no_sooner_than_asked() {
        let waits = (0..1000).map(|_| with_jitter(Duration::from_secs(40)).as_secs());
        assert_eq!(BTreeSet::from_iter(waits), BTreeSet::from_iter(40..50));
    }
}
