//! Measures fp-profile beside the tools that it replaces, in the same run.

mod audit;
mod bounds;
mod daemon;
mod dump;
mod figures;
mod gate;
mod history;
mod memory;
mod opentelemetry;
mod peers;
mod profilers;
mod real_programs;
mod rig;
mod runtime_truth;
mod runtimes;
mod slowdown;
mod truth;
mod viewer;
mod waiting;

use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;

use self::rig::Rig;

/// One table of `docs/performance.md`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Part {
    Service,
    Wide,
    Redis,
    Storm,
    /// How much each profiler slows its target
    Slowdown,
    Truth,
    /// The second half of `truth`: Node, the JVM, Go, Python, PHP and Ruby
    RuntimeTruth,
    Waiting,
    Dump,
    Memory,
    Runtimes,
    Agreement,
    Daemon,
    /// The daemon beside OpenTelemetry's profiler, in a guest. Needs `--opentelemetry`
    Opentelemetry,
    /// A simulated week of a busy host, which takes most of an hour to make
    History,
    Viewer,
    Bounds,
    Audit,
    /// How often `diff --fail-above` is right
    Gate,
}

/// Prints the figures of `parts`, or of all if there are none.
pub fn run(parts: &[Part], runtime: Option<&str>, opentelemetry: Option<&Path>) -> Result<()> {
    let beside_opentelemetry =
        || {
            opentelemetry::run(opentelemetry.context(
                "build OpenTelemetry's profiler, and pass its path with --opentelemetry",
            )?)
        };
    if parts == [Part::Opentelemetry] {
        return beside_opentelemetry();
    }
    if parts == [Part::RuntimeTruth] {
        return runtime_truth::run(runtime);
    }
    if parts == [Part::Gate] {
        return gate::run();
    }
    let rig = Rig::set_up()?;
    let (is_all, all) = (parts.is_empty(), Part::value_variants());
    let parts = if is_all { all } else { parts };
    for part in parts {
        match part {
            Part::Service => peers::on_service(&rig)?,
            Part::Wide => peers::on_native(&rig, "wide.c", &rig.start("exec ./wide 3600")?)?,
            Part::Redis => {
                let (server, _client) = rig.redis_under_load()?;
                peers::on_native(&rig, "Redis", &server)?;
            }
            Part::Storm => {
                let storm = rig.start("while :; do ./shapes inlined 0.01; done")?;
                peers::on_native(&rig, "10 ms processes", &storm)?;
            }
            Part::Slowdown => slowdown::run(&rig)?,
            Part::Truth => truth::run(&rig).and_then(|()| runtime_truth::run(runtime))?,
            Part::RuntimeTruth if parts.contains(&Part::Truth) => {}
            Part::RuntimeTruth => runtime_truth::run(runtime)?,
            Part::Waiting => waiting::run(&rig)?,
            Part::Dump => dump::run(&rig)?,
            Part::Memory => memory::run(&rig)?,
            Part::Runtimes => runtimes::costs(&rig)?,
            Part::Agreement => runtimes::agreement(&rig)?,
            Part::Daemon => daemon::run(&rig)?,
            Part::Opentelemetry if is_all && opentelemetry.is_none() => {
                println!(
                    "\nOpenTelemetry's profiler is left out, as --opentelemetry is not given."
                );
            }
            Part::Opentelemetry => beside_opentelemetry()?,
            Part::History => history::run(&rig)?,
            Part::Viewer => viewer::run(&rig)?,
            Part::Bounds => bounds::run(&rig)?,
            Part::Audit => audit::run(&rig)?,
            Part::Gate => gate::run()?,
        }
    }
    Ok(())
}
