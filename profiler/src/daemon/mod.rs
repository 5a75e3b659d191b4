//! The service: samples continuously, and stores a profile for each window of time.

mod config;
mod http;
mod metrics;
mod note_log;
mod schedule;
mod selection;
mod service;
mod store_upkeep;
mod systemd;
mod window_writer;

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use tokio::signal::unix::{SignalKind, signal};

use self::config::Config;
pub use self::config::DEFAULT_PATH as DEFAULT_CONFIG;
use self::service::Service;
use self::systemd::Watchdog;
use crate::host::{checks, limits};
use crate::sys::{allocator, panics};
use crate::target::set_memory_budget;

/// The memory limit of the systemd unit, which the daemon keeps to if its cgroup has none.
const MEMORY_WITHOUT_LIMIT: u64 = 512 << 20;

/// Validates the config and the files that it names, and changes nothing. Returns the target, in words.
pub fn check(path: Option<&Path>) -> Result<&'static str> {
    let config = Config::load(path)?;
    config.push_clients()?;
    Ok(config.scope())
}

/// Returns on SIGTERM or SIGINT, with every sample stored.
pub async fn run(path: Option<&Path>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let config = Config::load(path)?;
    if let Some(problem) = checks::first_blocking_problem(checks::settings()) {
        bail!("{}; {}", problem.cause, problem.remedy);
    }
    checks::pod_problems().iter().for_each(|it| log::warn!("{}; {}", it.cause, it.remedy));
    limits::raise();
    set_memory_budget(MEMORY_WITHOUT_LIMIT);
    allocator::return_freed_memory();
    let mut service = Service::start(config)?;
    systemd::notify("READY=1");
    let mut watchdog = Watchdog::from_environment();
    let ending = loop {
        tokio::select! {
            advanced = service.advance() => match advanced {
                // Unlike the watchdog's SIGABRT, this way to a restart stores the open window.
                Ok(()) if watchdog.is_on() && panics::failed_thread().is_some() => {
                    break Err(anyhow!("a thread has failed; ending, for systemd to start again"));
                }
                Ok(()) if service.fault().is_some() => {}
                Ok(()) => watchdog.feed(),
                Err(error) => break Err(error),
            },
            _ = terminate.recv() => break Ok(()),
            _ = interrupt.recv() => break Ok(()),
            _ = hang_up.recv() => service.reload(Config::load(path)),
        }
    };
    systemd::notify("STOPPING=1");
    let stopped = service.stop();
    log::info!("stopped");
    ending.and(stopped)
}
