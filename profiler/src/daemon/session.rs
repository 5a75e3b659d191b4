//! Profiles under one config and for one set of cgroups, until either changes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;
use tokio::time::sleep_until;

use super::config::Config;
use super::http;
use super::keeper::Keeper;
use super::metrics::Metrics;
use super::push::{Client, Pusher};
use super::selection::Selection;
use super::windows::Schedule;
use crate::pipeline::{self, Pipeline};
use crate::store::{Ends, Limits, Writer};
use crate::text::printable_path;
use crate::{sampler, symbolize};

/// Each wake-up costs more than the samples that it collects, and nobody is watching.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct Session<'a> {
    selection: &'a Selection,
    pipeline: Pipeline<'a>,
    schedule: Schedule,
    keeper: Keeper,
    server: JoinSet<()>,
    metrics: Arc<Metrics>,
}

impl<'a> Session<'a> {
    pub async fn start(
        config: &Config,
        selection: &'a Selection,
        metrics: &Arc<Metrics>,
        pusher: &Pusher,
        ends: &Ends,
    ) -> Result<Self> {
        let client =
            config.push.as_ref().map(|push| Client::new(push, &config.labels)).transpose()?;
        let limits = Limits { age: config.retention, bytes: config.max_store_size };
        let writer = Writer::open(&config.store, limits, ends)?;
        let listener = match config.listen {
            Some(address) => Some(http::listen(address).await?),
            None => None,
        };
        let pipeline = Pipeline::start(&selection.target, options(config))?;
        pipeline.reductions().into_iter().for_each(|note| log::warn!("{note}"));
        pusher.configure(client, writer.store());
        let keeper = Keeper::start(writer, config.window, metrics.clone(), pusher.clone())?;
        let mut server = JoinSet::new();
        if let Some(listener) = listener {
            log::info!("listening on {}", listener.local_addr()?);
            server.spawn(http::serve(listener, metrics.clone()));
        }
        log::info!(
            "sampling started at {} Hz, on {}, into {}",
            config.frequency,
            config.scope(),
            printable_path(&config.store)
        );
        let schedule = Schedule::new(config.window);
        Ok(Self { selection, pipeline, schedule, keeper, server, metrics: metrics.clone() })
    }

    /// Works for a moment. Says whether the session must make way for a new cgroup.
    pub async fn advance(&mut self) -> Result<bool> {
        let mut ends_window = tokio::select! {
            biased;
            () = sleep_until(self.schedule.window_end) => true,
            advanced = self.pipeline.advance() => advanced.map(|()| false)?,
        };
        if let Some(seconds) = self.schedule.clock_step() {
            log::warn!(
                "the clock has jumped by {seconds:+.0} s; new windows follow it, and old ones stay"
            );
            self.metrics.clock_steps.inc();
            ends_window = true;
        }
        if ends_window {
            self.keeper.keep(self.pipeline.cut()?)?;
            self.schedule.begin_window();
        }
        Ok(self.selection.is_stale())
    }

    /// Stores the open window. Returns the pids that are still running.
    pub async fn stop(mut self, ends: &mut Ends) -> Result<Vec<u32>> {
        let running = self.pipeline.running_pids();
        let kept = self.pipeline.stop().and_then(|stopped| self.keeper.keep(stopped.finish()?));
        *ends = self.keeper.finish()?;
        self.server.shutdown().await;
        kept.map(|()| running)
    }
}

fn options(config: &Config) -> pipeline::Options {
    pipeline::Options {
        sampling: sampler::Options {
            frequency_hz: config.frequency,
            kernel_stacks: true,
            python: config.python,
            python_lines: config.debug_info,
            repair: config.repair,
            ..sampler::Options::default()
        },
        names: symbolize::Options {
            inlined: config.debug_info,
            lines: config.debug_info,
            ..symbolize::Options::default()
        },
        by_thread: false,
        interpreter_frames: false,
        poll_interval: POLL_INTERVAL,
    }
}
