//! The arguments, and everything that is printed.

mod annotate;
mod args;
mod audit;
mod audit_table;
mod daemon;
mod diff;
mod diff_gate;
mod diff_table;
mod doctor;
mod dump;
mod generate;
mod no_samples;
mod output;
mod record;
mod report;
mod results;
mod session;
mod status;
mod style;
mod summary;
mod targets;
mod timeline;
mod title;
mod top;
mod unused_options;
mod view;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use self::args::{Action, Arguments, with_tip};
use self::status::{Status, report_error};
use crate::sampler::KERNEL_LOG_TARGET;
use crate::symbolize;
use crate::sys::panics;

/// Runs the `fp-profile` command line, with this process's arguments.
pub fn run() -> ExitCode {
    panics::watch();
    let arguments = Arguments::try_parse().unwrap_or_else(|error| with_tip(error).exit());
    let action = arguments.action.unwrap_or_else(|| Action::Record(Box::new(arguments.record)));
    match perform(action).unwrap_or_else(|error| report_error(&error)) {
        Status::Done => ExitCode::SUCCESS,
        Status::Failed => ExitCode::FAILURE,
        Status::CheckFailed => ExitCode::from(3),
    }
}

fn perform(action: Action) -> Result<Status> {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match action {
        Action::Record(arguments) => {
            log_if(arguments.verbose);
            runtime()?.block_on(record::run(&arguments))
        }
        Action::Audit(arguments) => audit::run(&arguments),
        Action::Report(arguments) => report::run(&arguments),
        Action::Top(arguments) => {
            log_if(arguments.verbose);
            runtime()?.block_on(top::run(&arguments))
        }
        Action::Dump(arguments) => {
            log_if(arguments.verbose);
            runtime()?.block_on(async { dump::run(&arguments) })
        }
        Action::View(arguments) => {
            let runtime = runtime()?;
            let status = runtime.block_on(view::run(&arguments));
            // A query may still be at work.
            runtime.shutdown_background();
            status
        }
        Action::Annotate(arguments) => annotate::run(&arguments),
        Action::Diff(arguments) => diff::run(&arguments),
        Action::Daemon(arguments) => runtime()?.block_on(daemon::run(&arguments)),
        Action::Generate { what } => generate::run(what),
        Action::Doctor { verbose } => {
            log_if(verbose);
            runtime()?.block_on(async { doctor::run() })
        }
        Action::SymbolizeWorker => symbolize::serve().map(|()| Status::Done),
    }
}

fn log_if(is_verbose: bool) {
    if !is_verbose {
        return;
    }
    env_logger::Builder::new()
        .filter_module("fp_profile", log::LevelFilter::Debug)
        .filter_module(KERNEL_LOG_TARGET, log::LevelFilter::Debug)
        .format(|out, record| writeln!(out, "[{}] {}", record.target(), record.args()))
        .init();
}
