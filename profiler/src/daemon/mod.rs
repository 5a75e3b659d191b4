//! The service: the pipeline without an end, cut into windows that go into a store.

mod config;
mod http;
mod keeper;
mod metrics;
mod push;
mod selection;
mod session;
mod windows;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use self::config::Config;
pub use self::config::DEFAULT_PATH as DEFAULT_CONFIG;
use self::metrics::Metrics;
use self::push::{Client, Pusher};
use self::selection::Selection;
use self::session::Session;
use crate::host::{checks, limits};
use crate::store::Ends;

/// Reads the config and the files that it names, and changes nothing. Says what it profiles.
pub fn check(path: Option<&Path>) -> Result<&'static str> {
    Ok(load(path)?.scope())
}

/// Returns on SIGTERM or SIGINT, with every sample stored.
pub async fn run(path: Option<&Path>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let mut config = load(path)?;
    if let Some(problem) = checks::first_obstacle(checks::settings()) {
        bail!("{}; {}", problem.cause, problem.remedy);
    }
    limits::raise();
    limits::return_freed_memory();
    let metrics = Arc::new(Metrics::new()?);
    let pusher = Pusher::start(metrics.clone())?;
    let mut watchdog = Watchdog::from_environment();
    let keep_old = |error: anyhow::Error| {
        log::error!("the old config stays in force: {error:#}");
        metrics.failed_reloads.inc();
    };
    let (mut pids, mut ends) = (config.pids(), Ends::default());
    // What to go back to, should a new config fail to start.
    let mut previous = None;
    loop {
        let selection = Selection::new(&config, &mut pids);
        let started = Session::start(&config, &selection, &metrics, &pusher, &ends).await;
        let mut session = match (started, previous.take()) {
            (Ok(session), _) => session,
            (Err(error), None) => return Err(error),
            (Err(error), Some(old)) => {
                keep_old(error);
                (config, pids) = old;
                continue;
            }
        };
        notify(NotifyState::Ready);
        let next = loop {
            tokio::select! {
                advanced = session.advance() => match advanced {
                    Ok(false) => watchdog.feed(&metrics),
                    Ok(true) => break Ok(Some(config.clone())),
                    Err(error) => break Err(error),
                },
                _ = terminate.recv() => break Ok(None),
                _ = interrupt.recv() => break Ok(None),
                _ = hang_up.recv() => match load(path) {
                    Ok(new) => {
                        log::info!("reloading the config");
                        break Ok(Some(new));
                    }
                    Err(error) => keep_old(error),
                },
            }
        };
        if matches!(next, Ok(None)) {
            notify(NotifyState::Stopping);
        }
        let running = session.stop(&mut ends).await;
        let Some(next) = next? else {
            log::info!("stopped");
            return running.map(drop);
        };
        pids = running?;
        if next != config {
            // A pid that has exited may be another process's by now.
            let is_kept = |pid: &u32| pids.contains(pid) || !config.pids().contains(pid);
            let next_pids = next.pids().into_iter().filter(is_kept).collect();
            previous = Some((
                std::mem::replace(&mut config, next),
                std::mem::replace(&mut pids, next_pids),
            ));
        }
    }
}

fn load(path: Option<&Path>) -> Result<Config> {
    let config = Config::load(path)?;
    config.push.as_ref().map(|push| Client::new(push, &config.labels)).transpose()?;
    Ok(config)
}

fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        log::warn!("cannot notify systemd: {error}");
    }
}

/// systemd restarts us unless both sampling and the naming of windows go on.
struct Watchdog {
    interval: Option<Duration>,
    fed: Instant,
}

impl Watchdog {
    fn from_environment() -> Self {
        Self { interval: sd_notify::watchdog_enabled().map(|limit| limit / 4), fed: Instant::now() }
    }

    fn feed(&mut self, metrics: &Metrics) {
        let is_due = self.interval.is_some_and(|interval| self.fed.elapsed() >= interval);
        if is_due && !metrics.health().is_stalled() {
            notify(NotifyState::Watchdog);
            self.fed = Instant::now();
        }
    }
}
