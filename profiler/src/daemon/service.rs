//! The running service. Neither a reload nor a cgroup that comes or goes interrupts its sampling.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use tokio::time::sleep_until;

use super::config::Config;
use super::http::MonitoringServer;
use super::metrics::Metrics;
use super::schedule::Schedule;
use super::selection::Selector;
use super::window_writer::{WindowWriter, WriterSettings};
use crate::pipeline::Pipeline;
use crate::push::{Destination, Protocol, Pushers};
use crate::store::{Store, Writer};
use crate::text::printable_path;

pub struct Service {
    config: Config,
    selector: Selector,
    pipeline: Pipeline,
    schedule: Schedule,
    store: Store,
    windows: WindowWriter,
    pushers: Pushers,
    server: Option<MonitoringServer>,
    metrics: Arc<Metrics>,
}

impl Service {
    pub fn start(config: Config) -> Result<Self> {
        let metrics = Arc::new(Metrics::new()?);
        let clients = config.push_clients()?;
        let writer = Writer::open(&config.store, config.store_limits())?;
        let store = writer.store().clone();
        let settings = settings(&config, clients, &store)?;
        let server =
            config.listen.map(|it| MonitoringServer::start(it, metrics.clone())).transpose()?;
        let (selector, target) = Selector::new(&config, None);
        let pipeline = Pipeline::start(target, config.sampling())?;
        let pushers = Pushers::start(|backend| metrics.of_pushing(backend))?;
        let windows = WindowWriter::start(writer, settings, metrics.clone(), pushers.clone())?;
        log::info!("sampling started {}", description(&config));
        let schedule = Schedule::new(config.window);
        Ok(Self { config, selector, pipeline, schedule, store, windows, pushers, server, metrics })
    }

    /// Handles the next batch of samples, or the end of a window. Cancelling the future loses nothing.
    pub async fn advance(&mut self) -> Result<()> {
        let mut ends_window = tokio::select! {
            biased;
            () = sleep_until(self.schedule.window_end) => true,
            advanced = self.pipeline.advance(|pid| self.selector.is_in_new_cgroup(pid)) => advanced.map(|()| false)?,
        };
        if let Some(seconds) = self.schedule.clock_step() {
            log::warn!(
                "the clock has jumped by {seconds:+.0} s; new windows follow it, and old ones stay"
            );
            self.metrics.clock_steps.inc();
            ends_window = true;
        }
        if ends_window {
            self.windows.write(self.pipeline.close_window()?)?;
            self.schedule.begin_window();
        }
        if let Some(target) = self.selector.with_new_cgroups(self.pipeline.target()) {
            self.pipeline.retarget(target)?;
        }
        Ok(())
    }

    /// What is wrong that a restart would cure.
    pub fn fault(&self) -> Option<String> {
        self.metrics.health().fault()
    }

    pub fn reload(&mut self, config: Result<Config>) {
        let address = self.server.as_ref().map(MonitoringServer::address);
        match config.and_then(|config| self.apply(config)) {
            Ok(()) => log::info!("reloaded, and sampling {}", description(&self.config)),
            Err(error) => {
                if self.server.as_ref().map(MonitoringServer::address) != address {
                    self.listen(address).unwrap_or_else(|error| log::error!("{error:#}"));
                }
                log::error!("the old config stays in force: {error:#}");
                self.metrics.failed_reloads.inc();
            }
        }
    }

    /// Stores the open window.
    pub fn stop(self) -> Result<()> {
        let written = self.pipeline.stop().and_then(|last| self.windows.write(last.finish()?));
        let finished = self.windows.finish();
        self.pushers.stop();
        written.and(finished)
    }

    /// Every step that can refuse a config comes before the pipeline or the store changes.
    fn apply(&mut self, config: Config) -> Result<()> {
        let clients = config.push_clients()?;
        let open = || Writer::open(&config.store, config.store_limits());
        let writer = (!self.store.is_at(&config.store)).then(open).transpose()?;
        let store = writer.as_ref().map_or(&self.store, Writer::store).clone();
        let settings = settings(&config, clients, &store)?;
        if config.listen != self.config.listen {
            self.listen(config.listen)?;
        }
        let (selector, target) =
            Selector::new(&config, Some((&self.selector, self.pipeline.target())));
        if self.pipeline.can_sample(&target, &config.sampling()) {
            self.windows.write(self.pipeline.close_window()?)?;
            self.pipeline.retarget(target)?;
        } else {
            let old = self.pipeline.replace(target, config.sampling())?;
            self.windows.write(old.stop()?.finish()?)?;
        }
        if !config.covers(&self.config) {
            self.pipeline.untrack_non_members();
        }
        self.windows.configure(writer, settings)?;
        self.schedule = Schedule::new(config.window);
        (self.config, self.selector, self.store) = (config, selector, store);
        Ok(())
    }

    fn listen(&mut self, address: Option<SocketAddr>) -> Result<()> {
        // The old one goes first, as the two may share a port.
        self.server = None;
        self.server =
            address.map(|it| MonitoringServer::start(it, self.metrics.clone())).transpose()?;
        Ok(())
    }
}

fn settings(
    config: &Config,
    clients: Vec<Box<dyn Protocol>>,
    store: &Store,
) -> Result<WriterSettings> {
    let destination = |client: Box<dyn Protocol>| {
        let progress = store.push_progress(client.backend())?;
        Ok(Destination { client, store: store.clone(), progress })
    };
    Ok(WriterSettings {
        window: config.window,
        limits: config.store_limits(),
        destinations: clients.into_iter().map(destination).collect::<Result<_>>()?,
    })
}

fn description(config: &Config) -> String {
    let store = printable_path(&config.store);
    format!("at {} Hz, on {}, into {store}", config.frequency, config.scope())
}
